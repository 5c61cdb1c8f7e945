"""The tree operators, for users who write their own loop."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms.selection import select_parents
from neuroevo.errors import UserError, unknown
from neuroevo.kernels.random import Key
from neuroevo.settings.config import GPSettings
from neuroevo.trees.crossover import cross
from neuroevo.trees.forest import Forest
from neuroevo.trees.grammar import grammar_for, random_forest
from neuroevo.trees.mutations import MUTATIONS
from neuroevo.trees.text import variable_names


class Breeder:
    """Makes and changes forests over `variables`, a count or their names. `settings` are those of --algo gp.

    Each call takes the next random stream of `seed`, and leaves its arguments as they are.
    """

    def __init__(
        self,
        variables: int | Sequence[str],
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        **settings: Any,
    ) -> None:
        self.settings, self.seed, self.calls = (
            GPSettings.from_keywords(settings),
            Key((int(seed),), torch.device(device)),
            0,
        )
        names = variable_names(None, variables) if isinstance(variables, int) else tuple(variables)
        self.grammar = grammar_for(names, self.settings, self.seed.device)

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
        """Indices of parents. Higher fitness is better, and NaN is worst."""
        scores = fitness.to(self.seed.device).nan_to_num(-torch.inf, -torch.inf, -torch.inf)
        if self.settings.selection == "cellular" and count not in (None, len(scores)):
            raise UserError("cellular selection draws one parent for each member")
        return select_parents(
            scores, len(scores) if count is None else count, self.settings, self._key()
        )

    def cross(self, forest: Forest, parents: Tensor, mates: Tensor) -> Forest:
        """A child for each parent, with a subtree from its mate."""
        both = torch.stack([parents, mates]).to(forest.device, torch.int64)
        if both.numel() and (both.min() < 0 or both.max() >= len(forest)):
            raise UserError(f"parents and mates must be from 0 to {len(forest) - 1}")
        crossed = torch.ones_like(both[0], dtype=torch.bool)
        return cross(
            forest, both[0], both[1], crossed, self.settings.crossover, self.grammar, self._key()
        )

    def mutate(self, forest: Forest, kind: str) -> Forest:
        """Changes every tree by one kind of mutation."""
        if kind not in MUTATIONS:
            raise unknown("mutation", kind, MUTATIONS)
        return MUTATIONS[kind](forest, self.grammar, self._key())
