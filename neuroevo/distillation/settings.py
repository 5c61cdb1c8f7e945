"""The settings of a distillation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from neuroevo.algorithms.genetic.gp_settings import TreeSettings
from neuroevo.settings.fields import Condition, option
from neuroevo.trees.functions import allows_sums
from neuroevo.trees.tree import MAX_NODES

SUMS = Condition(lambda values: allows_sums(values["functions"]), "without add and mul")


@dataclass(frozen=True)
class DistillSettings(TreeSettings):
    SAME_ON_ALL_ISLANDS = ("max_nodes", "teacher", "scale_actions")
    REFUSES: ClassVar[Mapping[str, str]] = {
        "init": "a distillation starts from its teacher, and takes no --init",
        "memory": "distilled formulas have no --memory; evolve some with --algo gp",
    }

    teacher: str | None = option(None, "the policy or function to imitate", "POLICY")
    scale_actions: bool = option(
        False, "the teacher gives -1 to 1, which is scaled onto the range of the task's actions"
    )
    population: int = option(256, "members per generation, on each island", low=8)
    max_nodes: int = option(25, "most nodes per tree", low=1, high=MAX_NODES)
    imitation_rounds: int = option(
        3, "times that states are collected and formulas fitted to them", low=1, high=1000
    )
    imitation_steps: int = option(
        3000, "states collected per round of imitation", low=10, high=10**7
    )
    tuning_share: float = option(
        0.6, "share of the members that tune the leader's constants", low=0, high=0.9
    )
    sigma: float = option(0.1, "how much tuning changes the actions at first", above=0)
    min_sigma: float = option(0.02, "smallest change of the actions that tuning tries", low=0)
    prune_every: int = option(8, "generations between prunings, of which there are about 10", low=1)
    regrow_every: int = option(
        0,
        "generations between times that the pruned leader gets new terms, and is pruned again; "
        "0 for never",
        low=0,
        when=[SUMS],
    )

    @property
    def probes(self) -> int:
        """The members that tune the leader. At least four do, and at least four are left."""
        return min(max(4, round(self.tuning_share * self.population)), self.population - 4)

    @property
    def bred(self) -> int:
        return self.population - self.probes

    def search_capacity(self, limit: int) -> int:
        """Returns the size at which a formula starts, before it is pruned to the limit."""
        return min(int(2.5 * limit), MAX_NODES)
