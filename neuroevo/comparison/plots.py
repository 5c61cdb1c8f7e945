"""A comparison's plots."""

import io
import itertools
import math
import warnings
from collections.abc import Callable

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from neuroevo.comparison.groups import Group, half_width
from neuroevo.comparison.reading import Record
from neuroevo.system.console import printable

POINTS = 240  # per curve, however long its runs are
MOST_ISLAND_PANELS = 4
MOST_ISLANDS = 64  # per panel
MOST_ISLANDS_IN_LEGEND = 8
MOST_LEGEND_ENTRIES = 20
_AXIS_LABELS = {"env_steps": "env steps", "seconds": "wall time (s)"}
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroevo",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
}
# Matplotlib writes these unless they are set to None.
_METADATA = {"svg": ("Date", "Creator", "Format", "Type"), "png": ("Software",)}


def color(index: int) -> str:
    """The color of a group: ten strong colors, then their pale partners."""
    hue = index % 10
    paleness = index // 10 % 2
    return mpl.colors.to_hex(mpl.colormaps["tab20"](2 * hue + paleness))


def _shortened(text: str, length: int) -> str:
    """The text, with "..." for its start if it is longer than `length`."""
    return text if len(text) <= length else "..." + text[3 - length :]


def _sampled(record: Record, axis: str, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The latest of a run's `values` at each point of `grid`, and NaN before the first.

    Past its end, a finished run keeps its last value, and an unfinished one is NaN.
    """
    known = np.isfinite(values)
    known_so_far = np.searchsorted(record.series[axis][known], grid, side="right")
    latest = np.append(np.nan, values[known])[known_so_far]
    if record.state == "finished":
        return latest
    return np.where(grid <= record.last(axis), latest, np.nan)


def _label_axes(axes: Axes, title: str, axis: str) -> None:
    axes.set(title=title, xlabel=_AXIS_LABELS[axis], xlim=0)
    if axis == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter())


def _plot_curves(
    axes: Axes,
    groups: list[Group],
    axis: str,
    title: str,
    series: Callable[[Record], np.ndarray],
) -> None:
    """Each group's mean of `series` against `axis`, in the band of its 95% interval."""
    extremes = []
    for index, group in enumerate(groups):
        end = np.nan_to_num([record.last(axis) for record in group.records]).max()
        grid = np.linspace(0, end, POINTS)
        values = np.array(  # [runs, POINTS]
            [_sampled(record, axis, series(record), grid) for record in group.records]
        )
        mean = np.nanmean(values, 0)
        band = half_width(values)
        marker = "." if np.isfinite(mean).sum() == 1 else ""  # one point makes no line
        shade = color(index)
        axes.plot(grid, mean, color=shade, marker=marker)
        axes.fill_between(grid, mean - band, mean + band, color=shade, alpha=0.17, linewidth=0)

        known = values[np.isfinite(values)]
        if len(known):
            extremes += [known.min(), known.max()]

    # The limits follow the runs, since the band of two or three seeds would squash the curves.
    margin = 0.08 * np.ptp(extremes) if extremes else 0.0
    if margin:
        axes.set_ylim(min(extremes) - margin, max(extremes) + margin)
    _label_axes(axes, title, axis)


def _plot_best_returns(axes: Axes, groups: list[Group], axis: str) -> None:
    """Also marks the target, if all groups have the same."""
    title = "Best held-out return so far"
    _plot_curves(axes, groups, axis, title, lambda record: record.best_so_far)
    targets = {group.target for group in groups}
    if len(targets) == 1 and np.isfinite(groups[0].target):
        axes.axhline(groups[0].target, color="gray", linestyle=":", linewidth=1)


def _plot_mean_returns(axes: Axes, groups: list[Group], axis: str) -> None:
    title = "Population's mean return"
    _plot_curves(axes, groups, axis, title, lambda record: record.series["return_mean"])


def _plot_fronts(axes: Axes, groups: list[Group]) -> None:
    for index, group in enumerate(groups):
        shade = color(index)
        for record in group.records:
            if record.front:
                nodes = [entry["nodes"] for entry in record.front]
                returns = [entry["eval_return"] for entry in record.front]
                axes.step(nodes, returns, ".-", where="post", color=shade, alpha=0.8, linewidth=1)
    axes.set(title="Pareto front of each run: held-out return", xlabel="nodes", xlim=0)


def _plot_islands(axes: Axes, record: Record) -> None:
    names = [name for name in record.series if name.startswith("island")]
    shown = names[:MOST_ISLANDS]
    grid = np.linspace(0, np.nan_to_num(record.last("env_steps")), POINTS)
    for index, name in enumerate(shown):
        returns = _sampled(record, "env_steps", record.series[name], grid)
        shade = mpl.colormaps["viridis"](0.9 * index / len(shown))
        axes.plot(grid, returns, color=shade, linewidth=1, label=index)
    if len(names) <= MOST_ISLANDS_IN_LEGEND:
        axes.legend(title="island", ncols=4, fontsize=8, title_fontsize=8)
    path = _shortened(printable(str(record.path)), 32)
    _label_axes(axes, f"Held-out return by island: {path}", "env_steps")


def _island_runs(groups: list[Group]) -> list[Record]:
    """The runs with islands that get a panel: each group's first run, then its second, and on."""
    runs = []
    for turn in itertools.zip_longest(*(group.records for group in groups)):
        runs += [record for record in turn if record and record.settings["islands"] > 1]
    return runs[:MOST_ISLAND_PANELS]


def _add_legend(figure: Figure, groups: list[Group]) -> None:
    shown = groups[:MOST_LEGEND_ENTRIES]
    title = "Mean over seeds, with its 95% interval"
    if len(shown) < len(groups):
        title += f"; first {len(shown)} groups"
    lines = [Line2D([], [], color=color(index), linewidth=3) for index in range(len(shown))]
    labels = [f"{_shortened(group.label, 36)} ({len(group.records)})" for group in shown]
    figure.legend(lines, labels, loc="outside upper center", ncols=min(len(shown), 4), title=title)


def _figure(groups: list[Group]) -> Figure:
    """Two panels per row: best returns, mean returns, then any fronts and islands."""
    island_runs = _island_runs(groups)
    has_fronts = any(record.front for group in groups for record in group.records)
    panel_count = 2 * len(_AXIS_LABELS) + len(island_runs)
    if has_fronts:
        panel_count += 1
    rows = math.ceil(panel_count / 2)
    figure = Figure(figsize=(12, 3.5 * rows + 0.6), layout="constrained")
    panels = iter(figure.subplots(rows, 2).flat)

    for axis in _AXIS_LABELS:
        _plot_best_returns(next(panels), groups, axis)
    for axis in _AXIS_LABELS:
        _plot_mean_returns(next(panels), groups, axis)
    if has_fronts:
        _plot_fronts(next(panels), groups)
    for record in island_runs:
        _plot_islands(next(panels), record)
    for unused in panels:
        unused.remove()
    _add_legend(figure, groups)
    return figure


def picture(groups: list[Group], kind: str) -> bytes:
    """All of the plots as one file. `kind` is png or svg."""
    file = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Mean of empty slice|Glyph")
        no_metadata = dict.fromkeys(_METADATA[kind])
        _figure(groups).savefig(file, format=kind, dpi=110, metadata=no_metadata)
    return file.getvalue()
