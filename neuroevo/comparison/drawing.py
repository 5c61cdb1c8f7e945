"""What all of a comparison's plots share: the methods' lines, and a panel of curves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from neuroevo.comparison.bootstrap import STATISTICS, Estimate, estimate
from neuroevo.comparison.groups import Group
from neuroevo.comparison.reading import Record
from neuroevo.system.console import printable
from neuroevo.system.plotting import COLORS, color

MOST_LEGEND_ENTRIES = 24
AXIS_LABELS = {"env_steps": "Env steps", "seconds": "Wall time (s)", "generation": "Generation"}
METRIC_LABELS = {
    "best": "Best validation return",
    "eval_return": "Validation return",
    "return_mean": "Population's mean return",
}
_DASHES = ("-", "--", ":", "-.")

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


def curve_of(record: Record, axis: str, metric: str) -> Curve:
    """Returns the points at which the run has this metric."""
    values = record.series[metric]
    known = np.isfinite(values)
    return Curve(record.series[axis][known], values[known])


def _dashes(index: int) -> Any:
    """Tells apart the methods that share a color."""
    return _DASHES[index // len(COLORS) % len(_DASHES)]


def method_numbers(groups: Sequence[Group]) -> dict[str, int]:
    """Numbers the methods, so that each has one color on every task."""
    return {method: index for index, method in enumerate(dict.fromkeys(g.method for g in groups))}


def shortened(text: str, length: int) -> str:
    """Replaces the start of a text with "..." if it is longer than `length`."""
    return text if len(text) <= length else "..." + text[3 - length :]


def label_axes(axes: Axes, axis: str, metric: str) -> None:
    label = METRIC_LABELS.get(metric, printable(metric))
    axes.set(xlabel=AXIS_LABELS[axis], ylabel=label, xlim=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if axis != "seconds":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _summary_curve(curves: list[Curve], are_finished: bool, statistic: str) -> tuple[Any, Estimate]:
    """Returns x, and the statistic over the curves at each x.

    It is over the same runs at every x, or it would jump as they come and go. So finished runs keep
    their last values, and otherwise it ends with the shortest.
    """
    ends = [curve.x[-1] for curve in curves]
    start = max(curve.x[0] for curve in curves)
    x = np.linspace(start, max(start, max(ends) if are_finished else min(ends)), POINTS)
    values = np.stack([np.interp(x, curve.x, curve.y) for curve in curves], -1)
    return x, estimate([values], STATISTICS[statistic], RESAMPLES)


def draw_curves(
    axes: Axes,
    on_task: Sequence[Group],
    numbers: dict[str, int],
    axis: str,
    metric: str,
    statistic: str,
) -> None:
    """Draws each run as a thin line, under its group's statistic in the band of its interval."""
    for group in on_task:
        by_state = [(record.state, curve_of(record, axis, metric)) for record in group.records]
        runs = [curve for _, curve in by_state if len(curve.x)]
        finished = [curve for state, curve in by_state if len(curve.x) and state == "finished"]
        if not runs:
            continue
        shade = color(numbers[group.method])
        x, (middle, low, high) = _summary_curve(finished or runs, bool(finished), statistic)
        axes.fill_between(x, low, high, color=shade, alpha=0.13, linewidth=0)
        for run in runs:
            axes.plot(*run.thinned(), color=shade, linewidth=0.45, alpha=0.55)
        dashes = _dashes(numbers[group.method])
        marker = "." if x[0] == x[-1] else ""  # one point makes no line
        axes.plot(x, middle, color=shade, linestyle=dashes, linewidth=1.6, marker=marker, zorder=3)
    label_axes(axes, axis, metric)


def add_legend(figure: Figure, numbers: dict[str, int]) -> None:
    shown = list(numbers)[:MOST_LEGEND_ENTRIES]
    lines = [
        Line2D(
            [], [], color=color(numbers[method]), linestyle=_dashes(numbers[method]), linewidth=2
        )
        for method in shown
    ]
    title = f"The first {len(shown)} methods" if len(shown) < len(numbers) else None
    labels = [shortened(method, 44) for method in shown]
    columns = legend_columns(numbers, figure.get_figwidth())
    figure.legend(lines, labels, loc="outside upper center", ncols=columns, title=title)


def legend_columns(numbers: dict[str, int], inches: float) -> int:
    entry_inches = 0.55 + 0.065 * min(max(map(len, numbers)), 44)
    return max(min(int(inches / entry_inches), len(numbers)), 1)


def legend_inches(numbers: dict[str, int], width: float) -> float:
    """Returns the legend's height in a figure of this width."""
    rows = -(-min(len(numbers), MOST_LEGEND_ENTRIES) // legend_columns(numbers, width))
    return 0.12 + 0.17 * rows
