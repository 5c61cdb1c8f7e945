"""The tree operators, for users who write their own loop."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.genetic.gp import grammar_for, names_of
from neuroevo.algorithms.genetic.gp_settings import TreeSettings
from neuroevo.algorithms.genetic.selection import select_parents
from neuroevo.errors import UserError, unknown
from neuroevo.kernels.random import Key
from neuroevo.trees.breeding import MUTATIONS, Variation, mutate_every_tree, offspring
from neuroevo.trees.forest import Forest
from neuroevo.trees.grammar import random_forest


class Breeder:
    """Makes and changes forests over `variables`, which is the inputs' count or their names.

    Each call takes the next random stream of `seed`, and leaves its arguments as they are.
    The settings are those of GeneticProgramming, but for its families.
    """

    def __init__(
        self,
        variables: int | Sequence[str],
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        **settings: Any,
    ) -> None:
        self.settings = TreeSettings.from_keywords(settings)
        self.seed = Key((int(seed),), torch.device(device))
        self.calls = 0
        self.grammar = grammar_for(names_of(variables), self.settings, self.seed.device)

    def _key(self) -> Key:
        self.calls += 1
        return self.seed / self.calls

    def random(self, members: int, outputs: int = 1) -> Forest:
        settings = self.settings
        return random_forest(
            self.grammar,
            self._key(),
            members,
            outputs,
            settings.max_nodes,
            settings.depth,
            settings.growth,
        )

    def select(self, fitness: Tensor, count: int | None = None) -> Tensor:
        """Draws the indices of parents. Higher fitness is better, and NaN is worst."""
        scores = fitness.to(self.seed.device).nan_to_num(-torch.inf, -torch.inf, -torch.inf)
        if scores.ndim != 1 or not len(scores):
            raise UserError(f"fitness must be [members], not shape {list(scores.shape)}")
        if count is None:
            count = len(scores)
        if self.settings.selection == "cellular" and count != len(scores):
            raise UserError("cellular selection draws one parent for each member")
        return select_parents(scores, count, self.settings, self._key())

    def cross(self, forest: Forest, parents: Tensor, mates: Tensor) -> Forest:
        """Breeds a child for each parent, with a subtree from its mate."""
        both = torch.stack([parents, mates]).to(forest.device, torch.int64)
        if both.ndim != 2:
            raise UserError("parents and mates must be lists of members")
        if both.numel() and (both.min() < 0 or both.max() >= len(forest)):
            raise UserError(f"parents and mates must be from 0 to {len(forest) - 1}")
        parents, mates = both
        variation = Variation(self.grammar, self.settings.crossover)
        return offspring(forest, parents, mates, variation, self._key())

    def mutate(self, forest: Forest, kind: str) -> Forest:
        """Changes every tree by one kind of mutation."""
        if kind not in MUTATIONS:
            raise unknown("mutation", kind, MUTATIONS)
        return mutate_every_tree(forest, kind, self.grammar, self._key())
