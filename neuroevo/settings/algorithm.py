"""What the run needs to know of any algorithm's settings. Each algorithm declares the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from neuroevo.errors import unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option
from neuroevo.system.console import counted


@dataclass(frozen=True)
class AlgorithmSettings(Settings):
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ()
    SHARES_AN_ARCHIVE: ClassVar[bool] = False  # so that its islands are parts of one search
    REFUSES: ClassVar[Mapping[str, str]] = {}  # settings of the run that it cannot take, and why
    PERTURBED: ClassVar[tuple[str, ...]] = ()  # by population-based training, if it has that
    WIDTHS: ClassVar[tuple[str, ...]] = ("population",)  # which --preset gpu multiplies
    # If it has any, it starts from these settings of the run, and not from those that a preset has
    # for evolution.
    RUN_DEFAULTS: ClassVar[Mapping[str, Any]] = {}

    population: int = option(64, "members per generation, on each island", low=2)

    @classmethod
    def fitted_preset(cls, preset: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the preset, changed where the user's `given` settings would not fit it."""
        return preset

    def check_policy(self, policy: str) -> None:
        """Refuses a kind of policy that it cannot train."""

    def worlds(self, episodes: int) -> int:
        """Returns how many worlds an island runs at once."""
        return self.population * episodes

    def steps_per_world(self, horizon: int) -> int:
        """Returns the most steps that a world takes in a generation."""
        return horizon

    def perturbed(self, draws: Sequence[float]) -> dict[str, Any]:
        """Returns new values of `PERTURBED`, given a number from 0 to 1 for each."""
        return {}

    def describe(self, episodes: int) -> str:
        """Returns what a run's first line says of an island's work in a generation."""
        work = f"{self.population} members x {counted(episodes, 'episode')}"
        return f"{work} with noise of rank {self.factor_rank}" if self.factor_rank else work

    def resolved(self, parameters: int) -> Self:
        """With the settings that depend on the number of parameters filled in."""
        return self

    def varied(self, changes: Mapping[str, Any], algo: str) -> Self:
        """With one island's values of --island-settings."""
        allowed = fields_of(type(self)).keys() - self.SAME_ON_ALL_ISLANDS
        for key in changes:
            if canonical_key(key) not in allowed:
                known = sorted([*allowed, "survival_scale"])
                raise unknown(f"island setting of {algo}:", key, known)
        return replace(self, **{canonical_key(key): value for key, value in changes.items()})

    @property
    def factor_rank(self) -> int:
        """Above 0, members are changes of this rank to one network, and not whole genomes."""
        return 0

    @property
    def room_for_migrants(self) -> int:
        return self.population

    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        """Memory that the search needs beyond a few copies of its population."""
        return 0
