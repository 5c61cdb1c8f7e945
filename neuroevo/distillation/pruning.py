"""CMA-ES on the constants of one member's formulas, which also drops the terms that matter least.

The search starts as wide in each direction as it takes to change the actions by a set amount, and CMA-ES then
adapts it towards the inverse curvature of the return. So conditioning the Gaussian on a weight being zero is
Optimal Brain Surgeon (Hassibi and Stork, 1993): weight^2 / variance is the cost, and the other weights make up for it.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.cmaes import CMAES
from neuroevo.kernels.random import Key
from neuroevo.settings.config import DistillSettings
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.mutations import round_constants
from neuroevo.trees.sums import terms_of, total
from neuroevo.trees.tree import Tree, constants_of, with_constants
from neuroevo.trees.tuning import sensitivities

Pruned = tuple[list[Tree], Tensor, Tensor]  # trees, and the mean and covariance of their constants

WIDEST = 3.0  # times --sigma


def _without_a_term(trees: list[Tree], mean: Tensor, covariance: Tensor, output: int) -> Pruned:
    terms, first = terms_of(trees[output]), sum(len(constants_of(tree)) for tree in trees[:output])
    edges = list(accumulate((len(constants_of(term)) for term in terms), initial=first))
    weights = torch.tensor(edges[:-1])  # a term's first constant is its weight
    nodes = torch.tensor([len(term) + 1 for term in terms])
    term = int((mean[weights].square() / covariance.diagonal()[weights] / nodes).argmin())
    weight = edges[term]
    along = covariance[weight] / covariance[weight, weight]
    mean, covariance = mean - along * mean[weight], covariance - along[:, None] * covariance[weight]
    kept = [index for index in range(len(mean)) if not weight <= index < edges[term + 1]]
    shorter = total(terms[:term] + terms[term + 1 :])
    return [*trees[:output], shorter, *trees[output + 1 :]], mean[kept], covariance[kept][:, kept]


class PruningSearch:
    """`states` [rows, inputs] are where a change of the actions is measured. It runs on the host."""

    def __init__(
        self, settings: DistillSettings, states: np.ndarray, capacity: int, key: Key
    ) -> None:
        self.settings, self.states, self.capacity = settings, states, capacity
        self.search = CMAES(torch.zeros(1), seed=key, population=settings.probes, sigma=1.0)

    def _set_shape(self, trees: Sequence[Tree]) -> None:
        self.shape, self.template = list(trees), Forest.from_trees([trees], self.capacity)
        self.places = (self.template.kinds == CONSTANT).flatten().nonzero()[:, 0]

    def start(self, trees: Sequence[Tree], covariance: Tensor | None = None) -> None:
        self._set_shape(trees)
        slopes = [
            torch.from_numpy(sensitivities(tree, self.states)).nan_to_num(0, 0, 0) for tree in trees
        ]
        blocks = [part @ part.T / len(self.states) / len(trees) for part in slopes]
        center = self.template.values.flatten()[self.places]
        if not len(center):  # CMA-ES needs something to move
            center, blocks = torch.zeros(1), [torch.ones(1, 1, dtype=torch.float64)]
        self.metric = torch.block_diag(
            *blocks
        )  # d' metric d is the mean square change of the actions
        if covariance is None:
            damping = 0.02 * self.metric.diagonal() + 1e-4 / (center.abs() + 1).square()
            covariance = (
                torch.linalg.inv(self.metric + damping.diag())
                * self.settings.sigma**2
                / len(center)
            )
        self.search.move_to(center)
        self.search.set_covariance(covariance)

    def _filled(self, trees: Sequence[Tree], constants: Tensor) -> list[Tree]:
        parts = (
            constants.split([len(constants_of(tree)) for tree in trees]) if len(self.places) else ()
        )
        return [
            with_constants(tree, part.tolist()) for tree, part in zip(trees, parts, strict=False)
        ] or list(trees)

    def _pruned(self, limit: int, most: int) -> Pruned:
        search = self.search
        result = self.shape, search.center.double(), search.covariance * search.sigma**2
        for output in range(len(self.shape)):
            for _ in range(most):
                if len(result[0][output]) <= limit:
                    break
                result = _without_a_term(*result, output)
        return result

    def fits(self, limit: int) -> bool:
        return max(map(len, self.shape)) <= limit

    def within(self, limit: int) -> list[Tree]:
        """The center, pruned at once to the limit, with short constants."""
        trees, mean, _ = self._pruned(limit, self.capacity)
        return self._filled(trees, round_constants(mean))

    def prune(self, limit: int, terms: int) -> None:
        """Drops up to this many terms from each tree that is over the limit, and searches on."""
        trees, mean, covariance = self._pruned(limit, terms)
        self.start(self._filled(trees, mean), covariance)

    def ask(self) -> Forest:
        probes = self.template[torch.zeros(self.settings.probes, dtype=torch.int64)]
        probes.values.view(len(probes), -1)[:, self.places] = self.search.ask()[
            :, : len(self.places)
        ]
        return probes

    def tell(self, fitness: Tensor) -> None:
        """Noise would shrink the search onto a narrow ridge, and a plateau would let it wander, so it is bounded."""
        search, settings = self.search, self.settings
        search.tell(fitness)
        change = search.sigma * (self.metric * search.covariance).sum().sqrt()
        if change > 0:
            search.sigma = (
                search.sigma * change.clamp(settings.min_sigma, WIDEST * settings.sigma) / change
            )

    def state_dict(self) -> dict[str, Tensor]:
        shape = dict(zip(("kinds", "values", "sizes"), self.template.arrays, strict=True))
        return self.search.state_dict() | shape | {"metric": self.metric}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        shape = Forest.from_arrays(
            state["kinds"], state["values"], state["sizes"], self.states.shape[1]
        )
        self._set_shape(shape.trees(0))
        self.metric = state["metric"].cpu()
        self.search.move_to(torch.zeros(max(1, len(self.places))))
        self.search.load_state_dict(state)
