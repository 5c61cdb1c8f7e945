"""What the run needs to know of any algorithm's settings. Each algorithm declares the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from neuroevo.errors import unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option
from neuroevo.system.console import counted


@dataclass(frozen=True)
class AlgorithmSettings(Settings):
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ()
    REFUSES: ClassVar[Mapping[str, str]] = {}  # settings of the run that it cannot take, and why

    population: int = option(64, "members per generation, on each island", low=2)

    @classmethod
    def fitted_preset(cls, preset: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the preset, changed where the user's `given` settings would not fit it."""
        return preset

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
