"""The settings of genetic programming, which the Breeder and distillation share."""

from dataclasses import dataclass
from typing import ClassVar

from neuroevo.algorithms.genetic_settings import GeneticSettings
from neuroevo.settings.conditions import above_zero
from neuroevo.settings.fields import option
from neuroevo.trees.tree import MAX_NODES


@dataclass(frozen=True)
class GPSettings(GeneticSettings):
    SAME_ON_ALL_ISLANDS: ClassVar[tuple[str, ...]] = ("max_nodes",)

    max_nodes: int = option(31, "most nodes per tree", low=1, high=MAX_NODES)
    functions: tuple[str, ...] = option(
        ("add", "sub", "mul", "div", "sin", "cos", "tanh"),
        "functions that formulas may use, as NAME or NAME:WEIGHT",
        "NAME",
    )
    inputs: tuple[str, ...] = option(
        (), "observations that formulas may read; all if none is named", "NAME"
    )
    growth: str = option("ramped", "shape of the first trees", choices=("ramped", "grow", "full"))
    depth: int = option(4, "depth of the deepest first trees", low=0, high=30)
    constant_range: float = option(2.0, "new constants lie within plus and minus this", above=0)
    crossover: str = option(
        "one-point",
        "kind of crossover",
        choices=("one-point", "leaf-biased", "diversity"),
        when=[above_zero("crossover_rate")],
    )
    mutations: tuple[str, ...] = option(
        ("subtree:0.15", "point:0.1", "constant:0.4", "insert:0.1", "delete:0.1"),
        "mutations, each with the share of children that it changes",
        "NAME:SHARE",
    )
    constant_sigma: float = option(0.3, "relative size of a constant's mutation", above=0)
    tuning_share: float = option(
        0.0, "share of the members that tune the champion's constants", low=0, high=0.9
    )
    size_penalty: float = option(0.0, "fitness lost per node; reported returns stay raw", low=0)

    def room_for(self, limit: int) -> int:
        """The nodes that a tree may have during the search, if it may end with `limit`."""
        return limit
