"""The container of MAP-Elites (Mouret and Clune, 2015): one elite for each cell."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from neuroevo.algorithms.archives.archive import Container, Scores, Selection, rounded_outwards
from neuroevo.algorithms.archives.settings import MOST_AXES, MapElitesSettings
from neuroevo.algorithms.base import State, require_fit
from neuroevo.errors import UserError
from neuroevo.kernels.transfer import download
from neuroevo.runs.formats.schema import LayoutHeader
from neuroevo.system.console import printable, say

USUAL_SIDES = {1: 20, 2: 20, 3: 10}  # by the number of descriptors
USUAL_VORONOI_CELLS = 1000
OUTLIERS = 0.02  # share of a generation that may lie beyond a bound before that is moved
GREEDY_EVERY = 4  # of so many emitters, one raises the fitness alone, wherever that takes it
JUDGED_EPISODES = 12  # whose mean should put an elite in its cell


@functools.cache
def _centers(cells: int, dimensions: int) -> Any:
    """Spreads the centers of Voronoi cells evenly over the unit cube, as a tree for searching."""
    from scipy.spatial import KDTree  # which takes long to import

    return KDTree(torch.quasirandom.SobolEngine(dimensions).draw(cells, dtype=torch.float64))


def _normal_cdf(z: np.ndarray) -> np.ndarray:
    return torch.special.ndtr(torch.from_numpy(z)).numpy()


def _firsts(*keys: np.ndarray) -> np.ndarray:
    """Marks the rows of sorted keys that differ from the one before."""
    is_first = np.ones(len(keys[0]), bool)
    is_first[1:] = np.any([key[1:] != key[:-1] for key in keys], 0)
    return is_first


@dataclass(frozen=True)
class Cells(Container):
    """A grid, or for more than three descriptors, Voronoi cells. An outlier is in the nearest."""

    names: tuple[str, ...]  # of the descriptors
    columns: tuple[int, ...]  # where they are among the means
    shape: tuple[int, ...]  # the cells along each, or the one count of Voronoi cells
    finds_bounds: bool
    bounds: np.ndarray  # [2, descriptors]; NaN until they are found
    reference: float  # the return from which the QD score counts; NaN until it is found

    @classmethod
    def of(cls, settings: MapElitesSettings, columns: dict[str, int]) -> Self:
        names = tuple(columns)
        count = len(names)
        listed = printable(", ".join(names))
        axes = count if count <= MOST_AXES else 1
        cells = settings.cells or (USUAL_SIDES.get(count, USUAL_VORONOI_CELLS),)
        if len(cells) not in (1, axes):
            each = f", or one for each of {listed}" if axes > 1 else ""
            raise UserError(f"--cells takes one number{each}")
        if len(settings.bounds) not in (0, 2, 2 * count):
            raise UserError(f"--bounds takes one low and high, or a pair for each of {listed}")
        if len(settings.reference) > 1:
            raise UserError("--reference takes one number for map-elites: a return")
        bounds = np.resize(settings.bounds or math.nan, (count, 2)).T
        shape = cells * (axes // len(cells))
        reference = settings.reference[0] if settings.reference else math.nan
        return cls(names, tuple(columns.values()), shape, not settings.bounds, bounds, reference)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def capacity(self) -> int:
        return 2 * self.count

    def fitted(self, means: np.ndarray) -> Self:
        fitted = self
        if math.isnan(self.reference):
            lowest, highest = means[:, 0].min(), means[:, 0].max()
            fitted = replace(self, reference=min(rounded_outwards(lowest, highest)[0], 0.0))
            say(f"the QD score counts returns from {fitted.reference:g}")
        return fitted._widened(means[:, self.columns]) if self.finds_bounds else fitted

    def _widened(self, descriptors: np.ndarray) -> Self:
        low, high = self.bounds
        if np.isnan(low).any():
            lows, highs = descriptors.min(0), descriptors.max(0)
            for name, value, other in zip(self.names, lows, highs, strict=True):
                if math.isclose(value, other):
                    raise UserError(
                        printable(f"the descriptor {name} never varies: it is {value:g} for ")
                        + f"all {len(descriptors):,} members. Choose another, or give --bounds if "
                        "only better policies will differ in it"
                    )
        else:
            lows, highs = np.quantile(descriptors, [OUTLIERS, 1 - OUTLIERS], 0)
            if (lows >= low).all() and (highs <= high).all():
                return self
            lows, highs = np.minimum(lows, low), np.maximum(highs, high)
        bounds = np.array(list(map(rounded_outwards, lows, highs))).T
        ranges = zip(self.names, *bounds, strict=True)
        listed = ", ".join(f"{name} {low:.12g} to {high:.12g}" for name, low, high in ranges)
        say(printable(f"bounds: {listed}"))
        return replace(self, bounds=bounds)

    def locate(self, scores: Scores) -> tuple[np.ndarray, np.ndarray]:
        """Returns each policy's cell, and the chance that new episodes would put it there too."""
        low, high = self.bounds
        shares = ((scores.means[:, self.columns] - low) / (high - low)).clip(0, 1)
        errors = scores.deviations[:, self.columns] / (high - low) / JUDGED_EPISODES**0.5 + 1e-12
        if len(self.names) > MOST_AXES:
            distances, nearest = _centers(self.count, len(self.names)).query(shares, k=2)
            margins = (distances[:, -1] - distances[:, 0]) / 2
            return nearest[:, 0], _normal_cdf(margins / errors.mean(1))
        sides = np.array(self.shape)
        places = np.minimum((shares * sides).astype(int), sides - 1)
        below = np.where(places == 0, np.inf, shares - places / sides)
        above = np.where(places == sides - 1, np.inf, (places + 1) / sides - shares)
        chances = _normal_cdf(below / errors) + _normal_cdf(above / errors) - 1
        return np.ravel_multi_index(places.T, self.shape), chances.prod(1)

    def select(self, scores: Scores, trust: np.ndarray, room: int) -> Selection:
        """A cell's elite is the best of its most trusted entries, and its challengers seem better.

        The cell also keeps a spare, in case the elite turns out to belong in another.
        """
        cells, chances = self.locate(scores)
        heights = scores.means[:, 0] - self.reference
        # The square gave more cells that new episodes confirm, and no less return.
        merits = heights - abs(heights) * (1 - chances**2)
        order = np.lexsort((-merits, -trust, cells))
        is_elite = _firsts(cells[order])
        elites = order[is_elite]

        gains = np.empty_like(merits)
        gains[order] = merits[order] - merits[elites][np.cumsum(is_elite) - 1]
        leaders = order[_firsts(cells[order], trust[order])]  # of each cell and level of trust
        hopeful = leaders[gains[leaders] > 0]
        challengers = hopeful[np.lexsort((-gains[hopeful], -trust[hopeful]))][:room]

        rest = np.delete(np.arange(len(cells)), np.concatenate([elites, challengers]))
        sureness = chances[rest] * (1 + trust[rest])  # a chance from few episodes counts half
        rest = rest[np.lexsort((-sureness, cells[rest]))]
        return Selection(elites, challengers, rest[_firsts(cells[rest])])

    def parents(
        self, means: np.ndarray, elites: int, count: int, random: np.random.Generator
    ) -> np.ndarray:
        return random.integers(elites, size=count)

    def steer(
        self, scores: Scores, fitness: np.ndarray, emitters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cells, _ = self.locate(scores)
        return fitness - self.reference, np.where(emitters % GREEDY_EVERY == 0, -1, cells)

    def reported(self, scores: Scores) -> np.ndarray:
        return self.select(scores, np.ones(len(scores.means)), 0).elites

    def header(self) -> LayoutHeader:
        return LayoutHeader(
            measures=list(self.names),
            reference=[self.reference],
            cells=list(self.shape),
            bounds=self.bounds.T.tolist(),
        )

    def state(self) -> State:
        return {
            "bounds": torch.tensor(self.bounds),
            "reference": torch.tensor([self.reference], dtype=torch.float64),
        }

    def restored(self, state: State) -> Self:
        state = require_fit(state, self.state())
        bounds = download(state["bounds"]) if self.finds_bounds else self.bounds
        return replace(self, bounds=bounds, reference=float(state["reference"]))
