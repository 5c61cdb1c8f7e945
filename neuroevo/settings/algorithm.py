"""What the run needs to know of any algorithm's settings. Each algorithm declares the rest."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from neuroevo.errors import unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option


@dataclass(frozen=True)
class AlgorithmSettings(Settings):
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ()
    REFUSES: ClassVar[Mapping[str, str]] = {}  # settings of the run that it cannot take, and why

    population: int = option(64, "members per generation, on each island", low=2)

    @classmethod
    def fallbacks(cls, preset: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Other versions of a preset, to be tried in turn if the user's settings do not fit it."""
        return iter(())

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
