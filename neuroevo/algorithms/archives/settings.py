"""The settings of MAP-Elites and NSGA-II."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from neuroevo.algorithms.genetic.gp_settings import VariationSettings
from neuroevo.errors import UserError
from neuroevo.settings.conditions import NETWORKS, above_zero
from neuroevo.settings.fields import flag, option

NODES = "nodes"  # the measure that every formula has
MOST_AXES = 3  # of a grid


@dataclass(frozen=True)
class ArchiveSettings(VariationSettings):
    SHARES_AN_ARCHIVE = True
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ("max_nodes", "entry_episodes", "reference")
    REFUSES: ClassVar[Mapping[str, str]] = {
        name: f"{flag(name)} cannot be used with an archive, which all islands share and keep"
        for name in ("restart_after", "auto_restart", "race_every")
    }
    RUN_DEFAULTS: ClassVar[Mapping[str, Any]] = {
        "episodes": 1,  # the entries that matter play again
        "eval_every": 25,
        "eval_episodes": 32,
        "generations": 1000,
    }

    population: int = option(256, "members per generation, on each island", low=4)
    sigma: float = option(
        0.1, "size of the noise that makes members differ, at the start", above=0, when=[NETWORKS]
    )
    line_sigma: float = option(
        0.2,
        "deviation of a child's step towards its second parent, as a share of their distance",
        low=0,
        when=[NETWORKS],
    )
    emitter_share: float = option(
        0.7,
        "share of the members that come from evolution strategies",
        low=0,
        high=1,
        when=[NETWORKS],
    )
    emitter_size: int = option(32, "members of each evolution strategy", low=4, when=[NETWORKS])
    retest_share: float = option(
        0.22,
        "share of the members that are entries of the archive, on new episodes",
        low=0,
        high=0.9,
    )
    entry_episodes: int = option(
        8,
        "episodes that a policy must have played before it can displace such another",
        low=1,
        when=[above_zero("retest_share")],
    )
    reference: tuple[float, ...] = option(
        (),
        "the return from which the QD score counts; or the return and each further objective from "
        "which the hypervolume does; by default, from the first generation",
    )

    def measures(self, policy: str) -> tuple[str, ...]:
        """Returns the measures that place a member in the archive."""
        raise NotImplementedError

    @property
    def retests(self) -> int:
        return int(self.retest_share * self.population)

    @property
    def emitters(self) -> int:
        """How many evolution strategies an island has, if the genomes are vectors."""
        room = self.population - self.retests - 1  # one at least is a child
        return min(int(self.emitter_share * self.population), room) // self.emitter_size

    @property
    def emitted_members(self) -> int:
        return self.emitters * self.emitter_size


@dataclass(frozen=True)
class NSGA2Settings(ArchiveSettings):
    SAME_ON_ALL_ISLANDS = (*ArchiveSettings.SAME_ON_ALL_ISLANDS, "minimize", "maximize")

    minimize: tuple[str, ...] = option((), "measures that are objectives to keep low", "MEASURE")
    maximize: tuple[str, ...] = option(
        (), "measures that are objectives to raise, beside the return", "MEASURE"
    )

    def measures(self, policy: str) -> tuple[str, ...]:
        named = (*self.minimize, *self.maximize)
        return named or ((NODES,) if policy == "tree" else ())

    def check_policy(self, policy: str) -> None:
        if not self.measures(policy):
            raise UserError(
                "--algo nsga2 needs an objective beside the return, as in --minimize effort"
            )


@dataclass(frozen=True)
class MapElitesSettings(ArchiveSettings):
    SAME_ON_ALL_ISLANDS = (*ArchiveSettings.SAME_ON_ALL_ISLANDS, "descriptors", "cells", "bounds")

    descriptors: tuple[str, ...] = option((), "measures that tell policies apart", "MEASURE")
    cells: tuple[int, ...] = option(
        (),
        f"cells along each descriptor, or in all for more than {MOST_AXES} descriptors; "
        "by default 20, or 10 for three and 1000 for more",
        low=1,
    )
    bounds: tuple[float, ...] = option(
        (), "low and high of each descriptor, or of all; by default they are found", "X"
    )

    def measures(self, policy: str) -> tuple[str, ...]:
        return self.descriptors

    def check(self) -> None:
        if not self.descriptors:
            raise UserError("--algo map-elites needs measures, as in --descriptors effort")
        lows, highs = self.bounds[::2], self.bounds[1::2]
        if len(lows) != len(highs) or any(map(float.__ge__, lows, highs)):
            raise UserError("--bounds takes pairs of a low and a higher value, as in --bounds 0 1")
