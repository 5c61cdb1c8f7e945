"""The container of NSGA-II (Deb, Pratap, Agarwal and Meyarivan, 2002): Pareto fronts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import moocore
import numpy as np
import torch

from neuroevo.algorithms.archives.archive import Container, Scores, Selection, rounded_outwards
from neuroevo.algorithms.base import State, require_fit
from neuroevo.errors import UserError
from neuroevo.kernels.transfer import download
from neuroevo.runs.formats.schema import LayoutHeader
from neuroevo.system.console import printable, say, warn

MOST_OBJECTIVES = 16
EMITTER_POWERS = (1, 0, 4, 2)  # each emitter's weight on the measures, in turn


def crowding_distances(costs: np.ndarray, fronts: np.ndarray) -> np.ndarray:
    """Averages over the objectives how far apart a point's neighbors on its front are.

    The ends of a front get infinity. An objective in which a front does not vary adds nothing.
    """
    distances = np.zeros(len(costs))
    sizes = np.bincount(fronts)
    lasts = np.cumsum(sizes) - 1
    firsts = lasts - sizes + 1
    for cost in costs.T:
        order = np.lexsort((cost, fronts))
        values = cost[order]
        gaps = np.roll(values, -1) - np.roll(values, 1)
        gaps[firsts] = gaps[lasts] = math.inf
        spans = np.repeat(values[lasts] - values[firsts], sizes)
        distances[order] += np.divide(gaps, spans, np.zeros_like(gaps), where=spans > 0)
    return np.where(sizes[fronts] <= 2, math.inf, distances / costs.shape[1])


def crowded_order(costs: np.ndarray) -> np.ndarray:
    """Sorts points [points, objectives] by their front, and within it the least crowded first."""
    if not len(costs):
        return np.zeros(0, np.int64)
    fronts = moocore.pareto_rank(costs)
    return np.lexsort((-crowding_distances(costs, fronts), fronts))


@dataclass(frozen=True)
class Fronts(Container):
    """Keeps the `size` best of the trusted entries, and any others that are among the best."""

    names: tuple[str, ...]  # of the objectives beside the return
    columns: tuple[int, ...]  # where all are among the means, the return first
    signs: np.ndarray  # which make costs of them
    size: int
    reference: np.ndarray  # the point from which the hypervolume counts; NaN until it is found
    least_reference: np.ndarray  # the lowest costs that may be found for it

    @classmethod
    def of(
        cls,
        minimized: Mapping[str, int],
        maximized: Mapping[str, int],
        size: int,
        reference: Sequence[float],
        known_worst: Mapping[str, float],
    ) -> Self:
        """`known_worst` has the worst usual value of any objective to minimize that has one."""
        names = (*minimized, *maximized)
        if both := minimized.keys() & maximized.keys():
            raise UserError(printable(f"{min(both)} cannot be both minimized and maximized"))
        if len(names) >= MOST_OBJECTIVES:
            raise UserError(
                f"these measures have {len(names)} numbers, and NSGA-II takes {MOST_OBJECTIVES} "
                "objectives with the return; name single elements, as in final_observation/0"
            )
        if len(reference) not in (0, 1 + len(names)):
            raise UserError(
                printable(f"--reference takes a number for each of return, {', '.join(names)}")
            )
        known = [0.0, *(known_worst.get(name, -math.inf) for name in minimized)]
        return cls(
            names=names,
            columns=(0, *minimized.values(), *maximized.values()),
            signs=np.array([-1] + [1] * len(minimized) + [-1] * len(maximized)),
            size=size,
            reference=np.array(reference or [math.nan] * (1 + len(names))),
            least_reference=np.array(known + [-math.inf] * len(maximized)),
        )

    @property
    def capacity(self) -> int:
        return 2 * self.size

    def _costs(self, means: np.ndarray) -> np.ndarray:
        return means[:, self.columns] * self.signs

    def fitted(self, means: np.ndarray) -> Self:
        if not np.isnan(self.reference).any():
            return self
        costs = self._costs(means)
        for name, cost in zip(self.names, costs.T[1:], strict=True):
            if not np.ptp(cost):
                warn(printable(f"the objective {name} is the same for all members so far"))
        worst = np.array(list(map(rounded_outwards, costs.min(0), costs.max(0))))[:, 1]
        reference = np.maximum(worst, self.least_reference) * self.signs + 0.0
        values = zip(("return", *self.names), reference, strict=True)
        point = ", ".join(f"{name} {value:.12g}" for name, value in values)
        say(printable(f"the hypervolume counts from {point}"))
        return replace(self, reference=reference)

    def select(self, scores: Scores, trust: np.ndarray, room: int) -> Selection:
        costs = self._costs(scores.means)
        is_trusted = trust == trust.max(initial=0)
        elites = np.flatnonzero(is_trusted)[crowded_order(costs[is_trusted])[: self.size]]
        pool = np.concatenate([elites, np.flatnonzero(~is_trusted)])
        best = pool[crowded_order(costs[pool])[: self.size]]
        untrusted = best[~is_trusted[best]]
        untrusted = untrusted[np.argsort(-trust[untrusted], kind="stable")]
        return Selection(elites, untrusted[:room], untrusted[room:])

    def parents(
        self, means: np.ndarray, elites: int, count: int, random: np.random.Generator
    ) -> np.ndarray:
        """Each is the better of two."""
        order = crowded_order(self._costs(means))[: self.size]
        return order[random.integers(len(order), size=(2, count)).min(0)]

    def steer(
        self, scores: Scores, fitness: np.ndarray, emitters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each emitter raises a member's own hypervolume, with its own weight on the measures."""
        margins = self.reference * self.signs - self._costs(scores.means)
        shares = margins[:, 1:].clip(1e-9).prod(1) ** (1 / len(self.names))
        heights = fitness - self.reference[0]
        weights = shares ** np.take(EMITTER_POWERS, emitters, mode="wrap")
        return np.where(heights > 0, heights * weights, heights / weights), np.full(
            len(fitness), -1
        )

    def reported(self, scores: Scores) -> np.ndarray:
        return np.flatnonzero(moocore.is_nondominated(self._costs(scores.means)))

    def header(self) -> LayoutHeader:
        return LayoutHeader(
            measures=list(self.names),
            reference=self.reference.tolist(),
            maximized=(self.signs[1:] < 0).tolist(),
        )

    def state(self) -> State:
        return {"reference": torch.tensor(self.reference)}

    def restored(self, state: State) -> Self:
        state = require_fit(state, self.state())
        return replace(self, reference=download(state["reference"]))
