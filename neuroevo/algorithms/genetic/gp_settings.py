"""The settings of genetic programming, and those that the Breeder and distillation share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from neuroevo.algorithms.genetic.settings import GeneticSettings
from neuroevo.errors import UserError
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.conditions import FORMULAS, above_zero, below_one
from neuroevo.settings.fields import Condition, fields_of, option
from neuroevo.trees.functions import allows_sums
from neuroevo.trees.tree import MAX_NODES

FAMILIES = Condition(lambda values: values["family_size"] > 1, "without --family-size N")
NO_FAMILIES = Condition(lambda values: values.get("family_size", 1) == 1, "with --family-size")


@dataclass(frozen=True)
class VariationSettings(AlgorithmSettings):
    """How trees are grown and changed."""

    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ("max_nodes",)

    max_nodes: int = option(31, "most nodes per tree", low=1, high=MAX_NODES, when=[FORMULAS])
    functions: tuple[str, ...] = option(
        ("add", "sub", "mul", "div", "sin", "cos", "tanh"),
        "functions that formulas may use, as NAME or NAME:WEIGHT",
        "NAME",
        when=[FORMULAS],
    )
    inputs: tuple[str, ...] = option(
        (), "observations that formulas may read; all if none is named", "NAME"
    )
    growth: str = option(
        "ramped",
        "how the first generation's trees are grown",
        choices=("ramped", "grow", "full"),
        when=[FORMULAS, NO_FAMILIES],
    )
    depth: int = option(
        4,
        "depth of the deepest first trees; in families, of the deepest new terms",
        low=0,
        high=30,
        when=[FORMULAS],
    )
    constant_range: float = option(
        2.0, "new constants lie within plus and minus this", above=0, when=[FORMULAS]
    )
    crossover: str = option(
        "one-point",
        "how two parents' trees swap a subtree",
        choices=("one-point", "leaf-biased", "diversity"),
        when=[FORMULAS, above_zero("crossover_rate")],
    )
    mutations: tuple[str, ...] = option(
        ("subtree:0.15", "point:0.1", "constant:0.4", "insert:0.1", "delete:0.1"),
        "mutations, each with the share of children that it changes",
        "NAME:SHARE",
        when=[FORMULAS],
    )
    constant_sigma: float = option(
        0.3, "relative size of a constant's mutation", above=0, when=[FORMULAS]
    )
    crossover_rate: float = option(
        0.5, "share of children that have two parents", low=0, high=1, when=[FORMULAS]
    )

    def search_capacity(self, limit: int) -> int:
        """Returns the nodes that a tree may have in the search, if it may end with `limit`."""
        return limit

    @property
    def needs_input_scales(self) -> bool:
        return False


@dataclass(frozen=True)
class TreeSettings(GeneticSettings, VariationSettings):
    tuning_share: float = option(
        0.0,
        "share of the members that tune the champion's constants",
        low=0,
        high=0.9,
        when=[NO_FAMILIES],
    )
    size_penalty: float = option(0.0, "fitness lost per node; reported returns stay raw", low=0)


@dataclass(frozen=True)
class GPSettings(TreeSettings):
    SAME_ON_ALL_ISLANDS = ("max_nodes", "family_size")

    family_size: int = option(
        1, "members that share one formula's structure and tune its constants", low=1
    )
    breed_every: int = option(
        4, "generations in which families tune before they breed", low=1, when=[FAMILIES]
    )
    regrow_share: float = option(
        0.3,
        "share of a child's trees that get a random new term, in place of their weakest if full",
        low=0,
        high=1,
        when=[FAMILIES],
    )
    sigma: float = option(
        0.1, "how much a family's noise on one term changes the action", above=0, when=[FAMILIES]
    )
    learning_rate: float = option(
        1.0, "share of the way that a family moves to its better members", above=0, when=[FAMILIES]
    )
    sigma_decay: float = option(
        1.0, "factor on sigma per generation", above=0, high=1, when=[FAMILIES]
    )
    min_sigma: float = option(
        0.01, "sigma at which its decay ends", low=0, when=[FAMILIES, below_one("sigma_decay")]
    )

    @classmethod
    def fitted_preset(cls, preset: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Shrinks the preset's families until they divide the population, or else drops them."""
        size = preset.get("family_size", 1)
        if size == 1 or "family_size" in given:
            return preset
        values = {"population": cls.population, "functions": cls.functions, **preset, **given}
        population = values["population"]
        if allows_sums(values["functions"]):
            for smaller in range(size, 3, -2):
                if population % smaller == 0 and population >= 2 * smaller:
                    return preset | {"family_size": smaller}
        # How the preset breeds suits families alone.
        breeding = fields_of(cls).keys() - {"population", "max_nodes", "functions", "inputs"}
        return {name: value for name, value in preset.items() if name not in breeding}

    @property
    def has_families(self) -> bool:
        return self.family_size > 1

    @property
    def needs_input_scales(self) -> bool:
        return self.has_families

    @property
    def bred(self) -> int:
        return self.population // self.family_size

    def check(self) -> None:
        if self.has_families:
            self._check_families()
        super().check()

    def _check_families(self) -> None:
        size = self.family_size
        if size % 2:
            raise UserError(
                f"--family-size {size} must be even for mirrored sampling; use {size + 1}, "
                "or 1 for no families"
            )
        if self.population % size or self.bred < 2:
            raise UserError(
                f"--population {self.population} must hold two or more whole families of "
                f"--family-size {size}; use {max(self.bred, 2) * size}, or change --family-size"
            )
        if not allows_sums(self.functions):
            raise UserError(
                "families tune sums of weighted terms, so --functions needs add and mul; "
                "add them, or use --family-size 1"
            )
