"""A comparison's plots."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from neuroevo.comparison.records import Group, Record, half_width
from neuroevo.system.console import printable

POINTS = 240  # a curve, however long its runs are
MOST_ISLAND_PANELS, MOST_ISLANDS, MOST_LEGEND_ENTRIES = 4, 64, 20
_AXES = {"env_steps": "env steps", "seconds": "wall time (s)"}
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroevo",
    "font.size": 10,
}
_STYLE |= {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
_STYLE |= {"axes.titlelocation": "left", "axes.titlesize": 11, "legend.frameon": False}


def color(index: int) -> str:
    """Ten strong colors, then their pale partners."""
    return mpl.colors.to_hex(mpl.colormaps["tab20"](2 * (index % 10) + index // 10 % 2))


def _shortened(text: str, most: int = 48) -> str:
    return text if len(text) <= most else "..." + text[3 - most :]


def _sampled(record: Record, axis: str, values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The latest value at each point. A finished run keeps its last one; an unfinished one drops out."""
    known = np.isfinite(values)
    latest = np.append(np.nan, values[known])[
        np.searchsorted(record.series[axis][known], grid, side="right")
    ]
    return (
        latest
        if record.state == "finished"
        else np.where(grid <= record.last(axis), latest, np.nan)
    )


def _curves(
    axes: Any, groups: list[Group], axis: str, title: str, series: Callable[[Record], np.ndarray]
) -> None:
    extremes = []
    for index, group in enumerate(groups):
        grid = np.linspace(
            0, np.nan_to_num([record.last(axis) for record in group.records]).max(), POINTS
        )
        values = np.array(
            [_sampled(record, axis, series(record), grid) for record in group.records]
        )
        mean, band, known = np.nanmean(values, 0), half_width(values), values[np.isfinite(values)]
        axes.plot(
            grid, mean, color=color(index), marker="." if np.isfinite(mean).sum() == 1 else ""
        )
        axes.fill_between(
            grid, mean - band, mean + band, color=color(index), alpha=0.17, linewidth=0
        )
        extremes += [known.min(), known.max()] if len(known) else []
    if extremes and (
        margin := 0.08 * np.ptp(extremes)
    ):  # the band of two or three seeds would squash the curves
        axes.set_ylim(min(extremes) - margin, max(extremes) + margin)
    axes.set(title=title, xlabel=_AXES[axis], xlim=0)
    if axis == "env_steps":
        axes.xaxis.set_major_formatter(EngFormatter())


def _fronts(axes: Any, groups: list[Group]) -> None:
    for index, group in enumerate(groups):
        for front in (record.front for record in group.records if record.front):
            nodes, returns = ([entry[name] for entry in front] for name in ("nodes", "eval_return"))
            axes.step(
                nodes, returns, ".-", where="post", color=color(index), alpha=0.8, linewidth=1
            )
    axes.set(title="Pareto front of each run: held-out return", xlabel="nodes", xlim=0)


def _islands(axes: Any, record: Record) -> None:
    names = [name for name in record.series if name.startswith("island")]
    grid = np.linspace(0, np.nan_to_num(record.last("env_steps")), POINTS)
    for index, name in enumerate(names[:MOST_ISLANDS]):
        shade = mpl.colormaps["viridis"](0.9 * index / min(len(names), MOST_ISLANDS))
        axes.plot(
            grid,
            _sampled(record, "env_steps", record.series[name], grid),
            color=shade,
            lw=1,
            label=index,
        )
    if len(names) <= 8:
        axes.legend(title="island", ncols=4, fontsize=8, title_fontsize=8)
    title = f"Held-out return by island: {_shortened(printable(str(record.path)), 32)}"
    axes.set(title=title, xlabel=_AXES["env_steps"], xlim=0)
    axes.xaxis.set_major_formatter(EngFormatter())


def _figure(groups: list[Group]) -> Figure:
    # Each group's first run with islands, then each one's second.
    turns = [
        (turn, each)
        for group in groups
        for turn, each in enumerate(group.records)
        if each.settings["islands"] > 1
    ]
    with_islands = [record for _, record in sorted(turns, key=lambda pair: pair[0])][
        :MOST_ISLAND_PANELS
    ]
    with_fronts = any(record.front for group in groups for record in group.records)
    rows = (4 + with_fronts + len(with_islands) + 1) // 2
    figure = Figure(figsize=(12, 3.5 * rows + 0.6), layout="constrained")
    panels = iter(figure.subplots(rows, 2).flat)
    for axis in _AXES:
        _curves(
            axes := next(panels),
            groups,
            axis,
            "Best held-out return so far",
            lambda record: record.best_so_far,
        )
        if len({group.target for group in groups}) == 1 and np.isfinite(groups[0].target):
            axes.axhline(groups[0].target, color="gray", linestyle=":", linewidth=1)
    for axis in _AXES:
        _curves(
            next(panels),
            groups,
            axis,
            "Population's mean return",
            lambda record: record.series["return_mean"],
        )
    if with_fronts:
        _fronts(next(panels), groups)
    for record in with_islands:
        _islands(next(panels), record)
    for unused in panels:
        unused.remove()
    shown = groups[:MOST_LEGEND_ENTRIES]
    figure.legend(
        [Line2D([], [], color=color(index), linewidth=3) for index in range(len(shown))],
        [f"{_shortened(group.label, 36)} ({len(group.records)})" for group in shown],
        loc="outside upper center",
        ncols=min(len(shown), 4),
        title="Mean over seeds, with its 95% interval"
        + f"; first {len(shown)} groups" * (len(shown) < len(groups)),
    )
    return figure


def picture(groups: list[Group], kind: str) -> bytes:
    """`kind` is png or svg."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Mean of empty slice|Glyph")
        metadata = dict.fromkeys(
            ("Date", "Creator", "Format", "Type") if kind == "svg" else ("Software",)
        )
        _figure(groups).savefig(file := io.BytesIO(), format=kind, dpi=110, metadata=metadata)
    return file.getvalue()
