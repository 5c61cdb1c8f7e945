"""What all of a comparison's plots share: the methods' lines, and a panel of curves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from neuroevo.comparison.bootstrap import STATISTICS, Estimate, estimate
from neuroevo.comparison.groups import Group
from neuroevo.comparison.reading import Record
from neuroevo.comparison.scores import THRESHOLDS, Scores
from neuroevo.system.console import printable
from neuroevo.system.plotting import COLORS, color

MOST_LEGEND_ENTRIES = 24
MOST_METHODS_WITH_SEEDS = 4  # for which each run gets a thin line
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


class Style(NamedTuple):
    color: Any
    dashes: Any


Styles = dict[str, Style]  # by method


def method_styles(groups: Sequence[Group]) -> Styles:
    """Gives each method one look on every task.

    The methods of one algorithm share its color, and differ in dashes, and past four in shade. With
    only one algorithm, each has a color of its own.
    """
    algos = {group.method: group.settings.get("algo") for group in groups}
    kinds = list(dict.fromkeys(algos.values()))
    if len(kinds) == 1:
        return {
            method: Style(color(index), _DASHES[index // len(COLORS) % len(_DASHES)])
            for index, method in enumerate(algos)
        }
    styles = {}
    for number, kind in enumerate(kinds):
        own = [method for method, algo in algos.items() if algo == kind]
        for index, method in enumerate(own):
            shade = np.array(to_rgb(color(number)))
            lighter = to_hex(shade + (1 - shade) * 0.4 * (index // len(_DASHES) % 2))
            styles[method] = Style(lighter, _DASHES[index % len(_DASHES)])
    return styles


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
    styles: Styles,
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
        shade, dashes = styles[group.method]
        x, (middle, low, high) = _summary_curve(finished or runs, bool(finished), statistic)
        shows_seeds = len(styles) <= MOST_METHODS_WITH_SEEDS
        opacity = 0.13 if shows_seeds else 0.07
        axes.fill_between(x, low, high, color=shade, alpha=opacity, linewidth=0)
        for run in runs if shows_seeds else ():
            axes.plot(*run.thinned(), color=shade, linewidth=0.45, alpha=0.55)
        marker = "." if x[0] == x[-1] else ""  # one point makes no line
        axes.plot(x, middle, color=shade, linestyle=dashes, linewidth=1.6, marker=marker, zorder=3)
    label_axes(axes, axis, metric)


def add_legend(figure: Figure, styles: Styles) -> None:
    shown = list(styles)[:MOST_LEGEND_ENTRIES]
    lines = [
        Line2D([], [], color=styles[method].color, linestyle=styles[method].dashes, linewidth=1.6)
        for method in shown
    ]
    title = f"The first {len(shown)} methods" if len(shown) < len(styles) else None
    labels = [shortened(method, 44) for method in shown]
    columns = legend_columns(styles, figure.get_figwidth())
    figure.legend(
        lines, labels, loc="outside upper center", ncols=columns, title=title, handlelength=2.6
    )


def legend_columns(styles: Styles, inches: float) -> int:
    entry_inches = 0.55 + 0.065 * min(max(map(len, styles)), 44)
    return max(min(int(inches / entry_inches), len(styles)), 1)


def legend_inches(styles: Styles, width: float) -> float:
    """Returns the legend's height in a figure of this width."""
    rows = -(-min(len(styles), MOST_LEGEND_ENTRIES) // legend_columns(styles, width))
    return 0.12 + 0.17 * rows


def draw_profiles(axes: Axes, scores: Scores, styles: Styles) -> None:
    for profile in scores.profiles:
        shade, dashes = styles[profile["method"]]
        x = profile["scores"]
        low, high = profile["interval"]
        axes.fill_between(x, low, high, step="post", color=shade, alpha=0.07, linewidth=0)
        axes.step(x, profile["shares"], where="post", color=shade, linestyle=dashes, linewidth=1.3)
    first_drop = min(np.argmax(np.array(each["shares"]) < 0.999) for each in scores.profiles)
    start = max(THRESHOLDS[first_drop] - 0.1, 0)
    axes.set(xlabel="Normalized score", ylabel="Share of runs above it", xlim=(start, 1))
    axes.set_title("Performance profiles")


def draw_interval(
    axes: Axes, row: int, value: float, interval: Sequence[float], shade: Any
) -> None:
    """Draws an interval as a bar, with a mark at the value."""
    low, high = interval
    axes.barh(row, high - low, 0.5, left=low, color=shade, alpha=0.3)
    axes.plot([value, value], [row - 0.25, row + 0.25], color=shade, linewidth=1.6)


def draw_improvements(axes: Axes, scores: Scores, styles: Styles) -> None:
    """Draws the chance that the leading method beats each other one, with its interval."""
    leader = scores.improvements[0]["method"]
    shown = [each for each in scores.improvements if each["method"] == leader]
    for place, each in enumerate(shown):
        shade = styles[each["over"]].color
        draw_interval(axes, place, each["probability"], each["interval"], shade)
    axes.axvline(0.5, color="#666666", linewidth=0.6)
    axes.set_yticks(range(len(shown)), [shortened(each["over"], 24) for each in shown])
    axes.set(xlabel="Probability", xlim=(-0.03, 1.03), ylim=(len(shown) - 0.4, -0.6))
    axes.grid(False, axis="y")
    axes.set_title(f"{shortened(leader, 24)} beats", loc="right")
