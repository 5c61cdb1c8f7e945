"""Genetic programming in which each formula is scored, and tuned, by a family of members.

One episode says little about a formula, and a new formula's constants are never right at first.
So what is bred are the families' centers. A family's members are its center with noise on the
constants. They move the center as in an evolution strategy, and their mean is its fitness.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.es.gaussians import powers
from neuroevo.algorithms.genetic.gp_settings import GPSettings
from neuroevo.algorithms.ranking import RankWeights, log_weights
from neuroevo.algorithms.searches import Parts
from neuroevo.controllers.formulas import ForestPopulation
from neuroevo.controllers.groups import Grouping, Groups
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.kernels import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import defines, island_table
from neuroevo.kernels.transfer import upload
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import BY_NAME, kernel_table
from neuroevo.trees.grammar import Grammar, stacked
from neuroevo.trees.tree import constant

STATES = 32  # made-up observations, on which a term's mean and deviation are found

_USED = (  # the settings that may differ between islands
    "depth",
    "sigma",
    "sigma_decay",
    "min_sigma",
    "learning_rate",
    "regrow_share",
    "constant_range",
)
_SPECIALIZATION = kernel_table() + defines(
    states=STATES,
    add=BY_NAME["add"].kind,
    subtract=BY_NAME["sub"].kind,
    multiply=BY_NAME["mul"].kind,
)


def _standard_states(variables: int, device: torch.device) -> Tensor:
    """Draws [STATES, variables], each column with a mean of 0 and a deviation of 1."""
    half = Key((0, "states"), torch.device("cpu")).normal(STATES // 2, variables).numpy()
    draws = np.concatenate([half, -half]).astype(np.float64)
    return upload((draws / draws.std(0)).astype(np.float32), device)


class Families:
    """The families of all of a rank's islands. `grouping` says which each island has."""

    def __init__(
        self,
        settings: Sequence[GPSettings],
        grammars: Sequence[Grammar],
        grouping: Grouping,
        variables: int,
    ) -> None:
        device = grouping.device
        self.size = settings[0].family_size
        self.capacity = settings[0].max_nodes
        self.grouping = grouping
        self.member_counts = tuple(island.population for island in settings)
        self.columns = {
            name: np.array([getattr(island, name) for island in settings]) for name in _USED
        }
        counts = [[len(grammar.functions), len(grammar.variables)] for grammar in grammars]
        self.grammars = [upload(np.array(counts, np.int32), device), *stacked(grammars)]
        self.states = _standard_states(variables, device)
        self.rows = Grouping.of((self.size,) * grouping.total, device).rows
        weights = log_weights(self.size, self.size / 2 + 1)
        self.weights = RankWeights([weights] * grouping.total, device)

        # Each island's observation scaling. Until it is set, inputs count as standardized.
        identity = Normalizer.identity(variables).scaling
        self.scaling = upload(np.array([identity] * len(settings)), device)
        self._islands = self._island_table(np.zeros(len(settings), np.int64))

    def sigmas(self, generations: np.ndarray) -> np.ndarray:
        """Returns each island's sigma in its given generation."""
        columns = self.columns
        decayed = columns["sigma"] * powers(columns["sigma_decay"], generations)
        return np.maximum(decayed, np.minimum(columns["min_sigma"], columns["sigma"]))

    def _island_table(self, generations: np.ndarray) -> Tensor:
        """Packs the islands. Generation 0 only measures the observations, and moves no center."""
        columns = self.columns
        table = island_table(
            "gp/terms.h",
            first=self.grouping.firsts,
            depth=columns["depth"],
            sigma=self.sigmas(generations),
            learning_rate=np.where(generations > 0, columns["learning_rate"], 0),
            regrow_share=columns["regrow_share"],
            constant_range=columns["constant_range"],
        )
        return upload(table, self.grouping.device)

    def random_centers(self, trees: int, keys: Tensor) -> Forest:
        """Makes each tree a sum of as many random terms as fit, all with a weight of 0."""
        zeros = Forest.from_trees([[constant(0)] * trees], self.capacity).to(self.grouping.device)
        centers = Forest(*(array.repeat(self.grouping.total, 1, 1) for array in zeros.arrays))
        self.regrow(centers.arrays, keys, parent_fitness=None)
        return centers

    def draw(self, centers: Parts, generations: np.ndarray, keys: Tensor) -> Groups:
        self._islands = self._island_table(generations)
        members = ops.family_draw(
            _SPECIALIZATION,
            self._islands,
            keys,
            self.grouping.groups,
            self.scaling,
            self.states,
            list(centers),
            self.size,
        )
        self._drawn = Forest(*members)
        return Groups(ForestPopulation(self._drawn), self.member_counts)

    def tuned(self, centers: Parts, fitness: Tensor) -> tuple[Parts, Tensor]:
        """Returns the moved centers and their float64 scores, given the last draw's fitness."""
        kinds, _, sizes = centers
        values, scores = ops.family_step(
            _SPECIALIZATION,
            self._islands,
            self.grouping.groups,
            list(centers),
            self._drawn.values,
            fitness,
            self.weights.of(fitness, self.rows),
        )
        return (kinds, values, sizes), scores

    def regrow(self, centers: Parts, keys: Tensor, parent_fitness: Tensor | None) -> None:
        """Changes all `centers` but elites in place. Without `parent_fitness`, fills each tree."""
        ops.family_regrow(
            _SPECIALIZATION,
            self._islands,
            self.grammars,
            keys,
            self.grouping.groups,
            self.scaling,
            self.states,
            parent_fitness,
            list(centers),
        )
