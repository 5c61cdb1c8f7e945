"""A run's settings, with their checks and schedules. Flags, TOML files and the API all fill it."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from neuroevo.errors import UserError
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import canonical_key, fields_of
from neuroevo.settings.groups import (
    IslandSettings,
    OutputSettings,
    PolicySettings,
    RankSettings,
    SearchSettings,
    SimulatorSettings,
    StopRules,
    TaskSettings,
    require_device_name,
)
from neuroevo.settings.registry import (
    can_evolve,
    controller_row,
)

MAX_HIDDEN_LAYERS = 1000


class IslandConfig(NamedTuple):
    """The settings that may differ between islands."""

    algorithm: AlgorithmSettings
    survival_scale: float


@dataclass(frozen=True)
class Config(  # a dataclass lists the fields of its last base first
    OutputSettings,
    RankSettings,
    IslandSettings,
    SimulatorSettings,
    StopRules,
    SearchSettings,
    PolicySettings,
    TaskSettings,
):
    """One run. `algorithm` holds the settings of `algo`, which users give beside these."""

    algorithm: AlgorithmSettings = field(default_factory=AlgorithmSettings)

    def check(self) -> None:
        if not self.env:
            raise UserError(
                "name a task, as in `neuroevo train CartPole-v1`; `neuroevo list` shows some"
            )
        require_device_name(self.device)
        self.algorithm.check_policy(self.policy)
        if self.pbt_every and not self.algorithm.PERTURBED:
            raise UserError(
                f"--pbt-every needs --algo ppo; islands of {self.algo} share their progress "
                "through --migration-every"
            )
        if self.pbt_every and self.algorithm.values().get("refine_after"):
            raise UserError("--pbt-every and --refine-after do not go together; use --race-every")
        controller = controller_row(self.policy)
        if not can_evolve(self.algo, self.policy):
            raise UserError(
                f"--algo {self.algo} cannot evolve --policy {self.policy}: "
                "trees and --algo gp, distill, map-elites or nsga2 go together"
            )
        for name, reason in self.algorithm.REFUSES.items():
            if getattr(self, name):
                raise UserError(reason)
        if self.entry is not None and not self.init and self.algo != "distill":
            raise UserError("--entry picks from the archive of the run that --init names")
        if controller.uses_hidden and not self.hidden:
            raise UserError(f"--policy {self.policy} needs at least one --hidden width")
        if len(self.hidden) > MAX_HIDDEN_LAYERS:
            raise UserError(f"--hidden takes at most {MAX_HIDDEN_LAYERS:,} widths")
        if self.islands > 1:
            self._check_islands()

    def _check_islands(self) -> None:
        lengths = [len(each) for each in self.island_settings.values() if isinstance(each, list)]
        for index in range(min(self.islands, math.lcm(*filter(None, lengths)))):
            room = self.of_island(index).algorithm.room_for_migrants
            if self.migrants > room:
                raise UserError(
                    f"--migrants {self.migrants} is more than an island has room for; "
                    f"use {room} or fewer"
                )

    @property
    def searches(self) -> int:
        """The islands that the trainer keeps apart. Those that share an archive count as one."""
        return 1 if self.algorithm.SHARES_AN_ARCHIVE else self.islands

    def migrates_after(self, generation: int, running_islands: int) -> bool:
        every = self.migration_every
        return running_islands > 1 and every > 0 and generation % every == 0

    def races_after(self, generation: int) -> bool:
        return self.islands > 1 and self.race_every > 0 and generation % self.race_every == 0

    def runs_pbt_after(self, generation: int) -> bool:
        return self.islands > 1 and self.pbt_every > 0 and generation % self.pbt_every == 0

    def validates_after(self, generation: int) -> bool:
        """Whether validation episodes follow this generation. Races and PBT need them too."""
        if self.eval_early:
            # 1, 2, ..., 8, 10, 12, 14, 16, 20, ...: four in each doubling of the generation.
            gap = 2 ** max(generation.bit_length() - 3, 0)
            if 2 * gap <= self.eval_every and generation % gap == 0:
                return True
        is_round = self.races_after(generation) or self.runs_pbt_after(generation)
        return generation % self.eval_every == 0 or is_round

    def of_island(self, index: int) -> IslandConfig:
        """With this island's turn of each list in --island-settings."""
        survival_scale = self.survival_scale
        changes = {}
        for key, values in self.island_settings.items():
            if not isinstance(values, list) or not values:
                raise UserError(f"--island-settings {key} must be a list, as in 'sigma=[0.1, 0.3]'")
            value = values[index % len(values)]
            if canonical_key(key) == "survival_scale":
                survival_scale = fields_of(Config)["survival_scale"].read(value)
            else:
                changes[key] = value
        if not changes:
            return IslandConfig(self.algorithm, survival_scale)
        return IslandConfig(self.algorithm.varied(changes, self.algo), survival_scale)

    def flat(self) -> dict[str, Any]:
        """Every setting that is set, as config.toml holds them."""
        return self.values() | self.algorithm.values()
