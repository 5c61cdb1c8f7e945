"""A group's learning curves: each run's, and the statistic over them with its interval."""

from typing import NamedTuple

import numpy as np

from neuroevo.comparison.bootstrap import STATISTICS, Estimate, estimate
from neuroevo.comparison.groups import Group
from neuroevo.comparison.reading import Record

POINTS = 240  # per curve, however long its runs are
RESAMPLES = 1000


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray

    def thinned(self) -> "Curve":
        if len(self.x) <= POINTS:
            return self
        x = np.linspace(self.x[0], self.x[-1], POINTS)
        return Curve(x, np.interp(x, self.x, self.y))


class Curves(NamedTuple):
    runs: list[Curve]
    x: np.ndarray
    middle: Estimate  # at each x


def curve_of(record: Record, axis: str, metric: str) -> Curve:
    """The points at which the run has this metric."""
    values = record.series[metric]
    known = np.isfinite(values)
    return Curve(record.series[axis][known], values[known])


def curves_of(group: Group, axis: str, metric: str, statistic: str) -> Curves | None:
    """None if no run has the metric.

    The statistic is over the same runs at every x, or it would jump as they come and go. Those are
    the finished runs, which keep their last values. With none of those, it ends with the shortest.
    """
    runs = []
    finished = []
    for record in group.records:
        curve = curve_of(record, axis, metric)
        if len(curve.x):
            runs.append(curve)
            if record.state == "finished":
                finished.append(curve)
    if not runs:
        return None

    counted = finished or runs
    ends = [curve.x[-1] for curve in counted]
    start = max(curve.x[0] for curve in counted)
    x = np.linspace(start, max(start, max(ends) if finished else min(ends)), POINTS)
    values = np.stack([np.interp(x, curve.x, curve.y) for curve in counted], -1)
    middle = estimate([values], STATISTICS[statistic], RESAMPLES)
    return Curves([curve.thinned() for curve in runs], x, middle)
