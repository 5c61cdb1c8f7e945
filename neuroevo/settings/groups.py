"""The settings of a run, in the groups that --help shows. Each algorithm declares its own."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from neuroevo.errors import UserError
from neuroevo.settings.conditions import (
    BREEDING,
    BUILT_IN,
    DASHBOARD,
    DISTRIBUTION,
    EVOLUTION,
    HAS_MEMBERS,
    HIDDEN_LAYERS,
    ISLANDS,
    MIGRATION,
    NO_FIXED_RESTARTS,
    RANKS,
    REMEMBERS,
    SEPARATE,
    USES_SCALES,
    WANDB,
    above_zero,
)
from neuroevo.settings.fields import Settings, option
from neuroevo.settings.registry import (
    ALGORITHMS,
    CONTROLLERS,
    LOGGERS,
    SIMULATORS,
)

SIMULATOR_CHOICES = ("auto", *SIMULATORS)
TIME_LIMIT_REACHED = "reached the time limit"
MOST_MEMORY = 16  # values that formulas remember; on a GPU they are in shared memory
MOST_STEPS = 2**31 - 1  # the kernels count an episode's steps in 32 bits


def require_device_name(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise UserError(f"--device {device!r} must be auto, cpu, cuda or cuda:N")


@dataclass(frozen=True)
class TaskSettings(Settings):
    env: str = option(
        "", "a Gymnasium id, brax/NAME, playground/NAME, MODULE:ID or FILE.py:FACTORY", "ENV"
    )
    env_args: dict[str, Any] = option(
        {}, "arguments of the env, read as TOML or else as text", "KEY=VALUE"
    )
    max_episode_steps: int | None = option(
        None, "steps after which an episode ends, in place of the task's", low=1, high=MOST_STEPS
    )
    preset: str = option(
        "cpu",
        "which tuned settings to start from: cpu is quick, long aims at the highest return, "
        "gpu widens cpu's to fill a card, and none takes those for a task without a preset",
        choices=("cpu", "long", "gpu", "none"),
    )


@dataclass(frozen=True)
class PolicySettings(Settings):
    policy: str = option(
        "mlp", f"{', '.join(CONTROLLERS)}, or MODULE:FACTORY for a torch module", "KIND"
    )
    hidden: tuple[int, ...] = option(
        (32,), "widths of the hidden layers", low=1, when=[HIDDEN_LAYERS]
    )
    activation: str = option(
        "tanh",
        "function that the hidden layers apply",
        choices=("tanh", "relu"),
        when=[HIDDEN_LAYERS],
    )
    inputs: tuple[str, ...] = option(
        (), "observations that the policy may read; all if none is named", "NAME", when=[BUILT_IN]
    )
    memory: int = option(
        0,
        "values that formulas carry from step to step, each with a formula of its own",
        low=0,
        high=MOST_MEMORY,
        when=[REMEMBERS],
    )
    init: str | None = option(None, "a policy, or a .txt file of formulas, to start from", "POLICY")
    entry: int | None = option(
        None, "which entry of that run's archive to take, and not its best policy", low=0
    )
    normalize: bool = option(
        True,
        "scale a network's observations by their running mean and deviation; with --family-size, "
        "scale the changes to formulas by them",
        when=[USES_SCALES],
    )
    seed: int = option(0, "number from which every random draw of the run follows", low=0)


@dataclass(frozen=True)
class SearchSettings(Settings):
    algo: str = option(
        "pgpe",
        f"{', '.join(ALGORITHMS)}, or FILE.py:CLASS for your own; a task without a preset gets "
        "sep-cmaes",
        "NAME",
    )
    episodes: int = option(
        2, "training episodes per member per generation", low=1, when=[HAS_MEMBERS]
    )
    training_horizon: int = option(
        0, "steps at which training episodes are cut; 0 for never", low=0, high=MOST_STEPS
    )
    survival_scale: float = option(
        1.0,
        "share of the task's reward for staying alive that counts when members are ranked",
        low=0,
        when=[HAS_MEMBERS],
    )
    try_ppo: str = option(
        "never",
        "whether PPO gets a turn after evolution's first generations, and the better goes on; "
        "auto, as for a task without a preset, tries it where it may pay",
        choices=("never", "auto", "always"),
        when=[EVOLUTION],
    )
    eval_every: int = option(5, "generations between validations", low=1)
    eval_early: bool = option(
        False,
        "also evaluate more often in the first generations; on unless you give --eval-every",
    )
    eval_episodes: int = option(20, "episodes per validation", low=1)
    test_episodes: int | None = option(
        None,
        "new episodes that the best policy plays at the end, in the real simulator; 0 for none; "
        "by default 10 to 100, for about 1% of the run's env steps",
        low=0,
        high=10**6,
    )


@dataclass(frozen=True)
class StopRules(Settings):
    generations: int | None = option(None, "stop at this many generations in all", low=1)
    max_env_steps: int | None = option(None, "stop at this many env steps of training", low=1)
    time_limit: float | None = option(
        None, "stop after this much time, apart from compiling", "SECONDS", above=0
    )
    target: float | None = option(None, "stop when the validation return reaches this", "RETURN")

    def stop_reason(self, row: Mapping[str, Any] | None) -> str | None:
        """Which stop rule a row of metrics meets."""
        if row is None:
            return None
        if self.target is not None and row.get("eval_return", -math.inf) >= self.target:
            return f"reached the target of {self.target:g}"
        if self.generations is not None and row["generation"] >= self.generations:
            return "reached the limit of generations"
        if self.max_env_steps is not None and row["env_steps"] >= self.max_env_steps:
            return "reached the limit of env steps"
        if self.time_limit is not None and row["seconds"] >= self.time_limit:
            return TIME_LIMIT_REACHED
        return None


@dataclass(frozen=True)
class SimulatorSettings(Settings):
    sim: str = option(
        "auto",
        "simulator; auto takes the fastest that has this very task",
        choices=SIMULATOR_CHOICES,
    )
    device: str = option("auto", "where to compute: auto, cpu, cuda or cuda:N", "DEVICE")
    threads: int = option(
        0, "CPU threads or worker processes per rank; 0 shares out the cores", low=0, high=4096
    )


@dataclass(frozen=True)
class IslandSettings(Settings):
    islands: int = option(1, "number of searches that run side by side", low=1, high=100_000)
    topology: str = option(
        "ring",
        "which islands send migrants to which",
        choices=("ring", "torus", "full", "random"),
        when=MIGRATION,
    )
    migration_every: int = option(
        20,
        "generations between migrations; 0 for none, as in a race",
        low=0,
        when=[EVOLUTION, SEPARATE, ISLANDS],
    )
    migrants: int = option(
        1,
        "members that an island takes in at a migration, or centers that it tries",
        low=1,
        when=MIGRATION,
    )
    migrant_choice: str = option(
        "best",
        "which members leave an island as migrants",
        choices=("best", "random"),
        when=[*MIGRATION, BREEDING],
    )
    migrant_replacement: str = option(
        "worst",
        "which of an island's children migrants replace",
        choices=("worst", "random"),
        when=[*MIGRATION, BREEDING],
    )
    adoption: str = option(
        "lagging",
        "when an island moves its center to a migrant: if it lags far behind, or whenever the "
        "migrant is better",
        choices=("lagging", "better"),
        when=[*MIGRATION, DISTRIBUTION],
    )
    island_settings: dict[str, Any] = option(
        {},
        "settings that differ between islands, which take each list's values in turn",
        "KEY=[A,B]",
    )
    restart_after: int = option(
        0, "generations without progress until an island starts again; 0 for never", low=0
    )
    restart_gain: float = option(
        0.0,
        "share by which the validation return must rise to put off --restart-after",
        low=0,
        when=[above_zero("restart_after")],
    )
    auto_restart: bool = option(
        False,
        "halve sigma when the validation return stalls, and start again if that does not help; "
        "on for a task without a preset",
        when=[NO_FIXED_RESTARTS],
    )
    race_every: int = option(
        0,
        "generations between a race's rounds, in which the worst islands stop; 0 for none",
        low=0,
        when=[ISLANDS],
    )
    race_share: float = option(
        0.5,
        "share of the running islands that stop in each round of a race",
        above=0,
        high=1,
        when=[ISLANDS, above_zero("race_every")],
    )
    pbt_every: int = option(
        0,
        "generations between rounds of population-based training, in which the worst islands of "
        "ppo copy a leader and perturb its settings; 0 for none",
        low=0,
        when=[ISLANDS],
    )
    pbt_share: float = option(
        0.25,
        "share of the running islands that copy a leader in each round",
        above=0,
        high=0.5,
        when=[ISLANDS, above_zero("pbt_every")],
    )


@dataclass(frozen=True)
class RankSettings(Settings):
    processes: int = option(
        1, "number of processes (ranks) to start on this machine", low=1, high=1024
    )
    rank_timeout: float = option(
        1800.0,
        "longest wait for another process of the run",
        "SECONDS",
        above=0,
        high=10**7,
        when=[RANKS],
    )


@dataclass(frozen=True)
class OutputSettings(Settings):
    logger: tuple[str, ...] = option(
        ("tensorboard",), "dashboards to log to", choices=(*LOGGERS, "none")
    )
    wandb_project: str | None = option(
        None, "W&B project; by default $WANDB_PROJECT, or else neuroevo", "NAME", when=[WANDB]
    )
    wandb_entity: str | None = option(
        None, "W&B entity; by default $WANDB_ENTITY", "NAME", when=[WANDB]
    )
    wandb_group: str | None = option(
        None, "W&B group; by default $WANDB_RUN_GROUP", "NAME", when=[WANDB]
    )
    wandb_name: str | None = option(
        None,
        "W&B run name; by default $WANDB_NAME, or else the folder's name",
        "NAME",
        when=[WANDB],
    )
    wandb_tags: tuple[str, ...] = option(
        (), "W&B tags; by default $WANDB_TAGS", "TAG", when=[WANDB]
    )
    log_every: int = option(
        0,
        "generations between dashboard points; 0 for all, up to ten per second",
        low=0,
        when=[DASHBOARD],
    )
    clip: bool = option(False, "at the end, film the best policy for the dashboards")
    checkpoint_every: float = option(30.0, "time between checkpoints", "SECONDS", low=0)
    out: str | None = option(None, "run folder; by default a new one under runs/", "DIR")


@dataclass(frozen=True)
class VectorEnvSettings(SimulatorSettings, TaskSettings):
    num_envs: int = option(1, "envs that step together", low=1)

    def check(self) -> None:
        if not re.fullmatch(r"cpu|cuda(:\d+)?", self.device):
            raise UserError(f"device {self.device!r} must be cpu, cuda or cuda:N")


GROUPS = {
    "task": TaskSettings,
    "policy": PolicySettings,
    "search": SearchSettings,
    "stopping": StopRules,
    "simulator": SimulatorSettings,
    "islands": IslandSettings,
    "ranks": RankSettings,
    "output": OutputSettings,
}
