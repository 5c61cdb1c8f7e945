"""CMA-ES on the constants of one member's formulas, which also drops the terms that matter least.

The search starts as wide in each direction as it takes to change the actions by a set amount, and
CMA-ES then adapts it towards the inverse curvature of the return. So conditioning the Gaussian on
a weight being zero is Optimal Brain Surgeon (Hassibi and Stork, 1993): weight^2 / variance is the
cost, and the other weights make up for it.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.es.cmaes import CMAES
from neuroevo.distillation.settings import DistillSettings
from neuroevo.kernels.random import Key
from neuroevo.trees.forest import Forest
from neuroevo.trees.functions import CONSTANT
from neuroevo.trees.sums import feature_weights, terms_of, total
from neuroevo.trees.tree import Tree, apply, constant, constants_of, with_constants
from neuroevo.trees.tuning import sensitivities

WIDEST = 3.0  # times --sigma


def round_constants(values: Tensor) -> Tensor:
    """Rounds to four significant digits, so that formulas print short and read back exactly."""
    wide = values.double().clamp(-1e30, 1e30)
    exponents = wide.abs().clamp(min=1e-30).log10().floor()
    scale = 10.0 ** (3 - exponents)
    return ((wide * scale).round() / scale).float()


class Belief(NamedTuple):
    """Trees, and a Gaussian over their constants."""

    trees: list[Tree]
    mean: Tensor
    covariance: Tensor


def _without_a_term(belief: Belief, output: int) -> Belief:
    trees, mean, covariance = belief
    terms = terms_of(trees[output])
    first = sum(len(constants_of(tree)) for tree in trees[:output])
    edges = list(accumulate((len(constants_of(term)) for term in terms), initial=first))
    weights = torch.tensor(edges[:-1])  # a term's first constant is its weight
    nodes = torch.tensor([len(term) + 1 for term in terms])
    cheapest = int((mean[weights].square() / covariance.diagonal()[weights] / nodes).argmin())

    weight = edges[cheapest]
    along = covariance[weight] / covariance[weight, weight]
    mean = mean - along * mean[weight]
    covariance = covariance - along[:, None] * covariance[weight]
    kept = [index for index in range(len(mean)) if not weight <= index < edges[cheapest + 1]]
    shorter = total(terms[:cheapest] + terms[cheapest + 1 :])
    trees = [*trees[:output], shorter, *trees[output + 1 :]]
    return Belief(trees, mean[kept], covariance[kept][:, kept])


def _with_features(tree: Tree, features: Sequence[Tree], capacity: int, limit: int) -> Tree:
    """Returns the tree as a weighted sum of up to `capacity` nodes, with new terms of weight 0.

    It stays as it is if one of its own terms would exceed the limit, since pruning would drop that.
    """

    def term(feature: Tree, weight: float) -> Tree:
        return apply("mul", constant(weight), feature) if feature else constant(weight)

    weights: dict[Tree, float] = {(): 0.0, **feature_weights(tree)}
    terms = [term(feature, weight) for feature, weight in weights.items()]
    if max(map(len, terms)) > limit:
        return tree
    terms += [term(feature, 0.0) for feature in dict.fromkeys(features) if feature not in weights]
    while len(total(terms)) > capacity and len(terms) > 1:
        terms.pop()
    return total(terms)


class PruningSearch:
    """CMA-ES with pruning, on the host. It measures the actions at `states` [rows, inputs]."""

    def __init__(
        self, settings: DistillSettings, states: np.ndarray, capacity: int, key: Key
    ) -> None:
        self.settings = settings
        self.states = states
        self.capacity = capacity
        self.search = CMAES(torch.zeros(1), seed=key, population=settings.probes, sigma=1.0)

    def _set_shape(self, trees: Sequence[Tree]) -> None:
        self.shape = list(trees)
        self.template = Forest.from_trees([trees], self.capacity)
        self.places = (self.template.kinds == CONSTANT).flatten().nonzero()[:, 0]

    def start(
        self, trees: Sequence[Tree], covariance: Tensor | None = None, least_change: float = 0.0
    ) -> None:
        self._set_shape(trees)
        center = self.template.values.flatten()[self.places]
        blocks = []
        for tree in trees:
            slopes = torch.from_numpy(sensitivities(tree, self.states)).nan_to_num(0, 0, 0)
            blocks.append(slopes @ slopes.T / len(self.states) / len(trees))
        if not len(center):  # CMA-ES needs something to move
            center = torch.zeros(1)
            blocks = [torch.ones(1, 1, dtype=torch.float64)]
        # d' metric d is the mean square change of the actions when the constants change by d.
        self.metric = torch.block_diag(*blocks)
        if covariance is None:
            damping = 0.02 * self.metric.diagonal() + 1e-4 / (center.abs() + 1).square()
            inverse = torch.linalg.inv(self.metric + damping.diag())
            covariance = inverse * max(least_change, self.settings.sigma) ** 2 / len(center)
        self.search.move_to(center)
        self.search.set_covariance(covariance)

    @property
    def _change_per_sigma(self) -> Tensor:
        """How much the search's members change the actions, as a root mean square."""
        return (self.metric * self.search.covariance).sum().sqrt()

    def _filled(self, trees: Sequence[Tree], constants: Tensor) -> list[Tree]:
        if not len(self.places):
            return list(trees)
        parts = constants.split([len(constants_of(tree)) for tree in trees])
        return [
            with_constants(tree, part.tolist()) for tree, part in zip(trees, parts, strict=True)
        ]

    def _pruned(self, limit: int, most_terms: int) -> Belief:
        search = self.search
        belief = Belief(self.shape, search.center.double(), search.covariance * search.sigma**2)
        for output in range(len(self.shape)):
            for _ in range(most_terms):
                if len(belief.trees[output]) <= limit:
                    break
                belief = _without_a_term(belief, output)
        return belief

    def fits(self, limit: int) -> bool:
        return max(map(len, self.shape)) <= limit

    def within(self, limit: int) -> list[Tree]:
        """Returns the center, pruned at once to the limit, with short constants."""
        belief = self._pruned(limit, self.capacity)
        return self._filled(belief.trees, round_constants(belief.mean))

    def prune(self, limit: int, terms: int) -> None:
        """Drops up to this many terms from each tree that is over the limit, and searches on."""
        belief = self._pruned(limit, terms)
        self.start(self._filled(belief.trees, belief.mean), belief.covariance)

    def regrow(self, features: Sequence[Sequence[Tree]], limit: int) -> None:
        """Gives each tree those of its new features that fit, with no weight, and searches on."""
        present = self._filled(self.shape, self.search.center)
        trees = [
            _with_features(tree, new, self.capacity, limit)
            for tree, new in zip(present, features, strict=True)
        ]
        self.start(trees, least_change=float(self.search.sigma * self._change_per_sigma))

    def ask(self) -> Forest:
        probes = self.template[torch.zeros(self.settings.probes, dtype=torch.int64)]
        constants = self.search.ask()[:, : len(self.places)]
        probes.values.view(len(probes), -1)[:, self.places] = constants
        return probes

    def tell(self, fitness: Tensor) -> None:
        """Updates CMA-ES, and bounds the change of the actions that it tries.

        Noise would otherwise shrink the search onto a ridge, and a plateau would let it wander.
        """
        search = self.search
        search.tell(fitness)
        state = search.state_dict()
        change = state["sigma"] * self._change_per_sigma
        if change > 0:
            bounded = change.clamp(self.settings.min_sigma, WIDEST * self.settings.sigma)
            search.load_state_dict(state | {"sigma": state["sigma"] * bounded / change})

    def state_dict(self) -> dict[str, Tensor]:
        return self.search.state_dict() | {
            "kinds": self.template.kinds,
            "values": self.template.values,
            "sizes": self.template.sizes,
            "metric": self.metric,
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        inputs = self.states.shape[1]
        shape = Forest.from_arrays(state["kinds"], state["values"], state["sizes"], inputs)
        self._set_shape(shape.trees(0))
        self.metric = state["metric"].cpu()
        self.search.move_to(torch.zeros(max(1, len(self.places))))
        self.search.load_state_dict(state)
