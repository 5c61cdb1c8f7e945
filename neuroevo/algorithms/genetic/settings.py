"""The settings that the genetic algorithm and genetic programming share."""

from dataclasses import dataclass

from neuroevo.errors import UserError
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.conditions import chosen
from neuroevo.settings.fields import option

SELECTIONS = ("tournament", "truncation", "roulette", "rank", "cellular")  # in the kernel's order


@dataclass(frozen=True)
class GeneticSettings(AlgorithmSettings):
    population: int = option(256, "members per generation, on each island", low=2)
    selection: str = option("tournament", "how parents are chosen", choices=SELECTIONS)
    tournament_size: int = option(
        4,
        "members that compete to be a parent",
        low=1,
        high=1024,
        when=[chosen("selection", "tournament")],
    )
    truncation_share: float = option(
        0.2,
        "share of the members that may be parents under truncation",
        above=0,
        high=1,
        when=[chosen("selection", "truncation")],
    )
    elite_share: float = option(
        0.02,
        "share of the members that is copied unchanged; above 0, at least one",
        low=0,
        high=1,
        when=[chosen("replacement", "generational")],
    )
    crossover_rate: float = option(0.5, "share of children that have two parents", low=0, high=1)
    replacement: str = option(
        "generational",
        "generational keeps elites; aging keeps none, and lets a member be a parent for "
        "--lifetime generations",
        choices=("generational", "aging"),
    )
    lifetime: int = option(
        4,
        "generations in which a member may be a parent under aging",
        low=1,
        high=1000,
        when=[chosen("replacement", "aging")],
    )

    @property
    def aging(self) -> bool:
        return self.replacement == "aging"

    @property
    def elder_generations(self) -> int:
        """The number of earlier generations whose members may still be parents."""
        return self.lifetime - 1 if self.aging else 0

    @property
    def bred(self) -> int:
        """The number of members that selection and variation make."""
        return self.population

    @property
    def elites(self) -> int:
        if self.aging or not self.elite_share:
            return 0
        return max(round(self.elite_share * self.bred), 1)

    @property
    def room_for_migrants(self) -> int:
        return self.bred - self.elites

    def extra_bytes(self, genes: int, members: int, islands: int) -> int:
        return 8 * genes * members * self.lifetime if self.aging else 0

    def check(self) -> None:
        if self.elites >= self.bred:
            most = int((self.bred - 1) / self.bred * 1000) / 1000
            raise UserError(
                f"--elite-share {self.elite_share} leaves no room for children; use {most} or less"
            )
