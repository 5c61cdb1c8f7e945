"""The further plots: a page's wall times, fronts and islands, and one run in a notebook."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroevo.comparison.drawing import (
    Styles,
    add_legend,
    curve_of,
    draw_curves,
    draw_improvements,
    draw_profiles,
    label_axes,
    legend_inches,
    method_styles,
    shortened,
)
from neuroevo.comparison.groups import Group, by_task
from neuroevo.comparison.reading import Record, read_record
from neuroevo.comparison.scores import Scores
from neuroevo.system.console import printable
from neuroevo.system.numbers import return_text
from neuroevo.system.plotting import color, rendered
from neuroevo.system.user_code import short_name

COLUMNS = 3
WIDTH = 9.0  # inches
MOST_ISLAND_PANELS = 3
MOST_ISLANDS = 64  # per panel
MOST_ISLANDS_IN_LEGEND = 8
DIAGNOSTICS = ("return_std", "episode_length", "sigma", "step_length", "nodes_mean", "kl")


def _draw_fronts(axes: Axes, on_task: Sequence[Group], styles: Styles) -> None:
    for group in on_task:
        shade = styles[group.method].color
        for record in group.records:
            nodes = [entry["nodes"] for entry in record.front]
            returns = [entry["eval_return"] for entry in record.front]
            axes.step(nodes, returns, ".-", where="post", color=shade, alpha=0.8, linewidth=0.8)
    axes.set(xlabel="Nodes", ylabel="Validation return", xlim=0)


def _draw_islands(axes: Axes, record: Record) -> None:
    count = min(record.settings["islands"], MOST_ISLANDS)
    for index in range(count):
        curve = curve_of(record, "env_steps", f"island{index}/eval_return").thinned()
        shade = mpl.colormaps["viridis"](0.9 * index / count)
        axes.plot(*curve, color=shade, linewidth=0.8, label=index)
    if count <= MOST_ISLANDS_IN_LEGEND:
        axes.legend(title="island", ncols=4, fontsize=6, title_fontsize=6)
    label_axes(axes, "env_steps", "eval_return")
    axes.set_title(f"{shortened(printable(str(record.path)), 26)} by island")


def _island_runs(groups: Sequence[Group]) -> list[Record]:
    """Picks the runs whose islands get a panel: each group's first, then its second, and on."""
    runs = []
    for nth_runs in itertools.zip_longest(*(group.records for group in groups)):
        runs += [record for record in nth_runs if record and "island0/eval_return" in record.series]
    return runs[:MOST_ISLAND_PANELS]


def details_figure(scores: Scores) -> Figure:
    """Draws a row of panels for each task, then one for the islands."""
    tasks = by_task(scores.groups)
    styles = method_styles(scores.groups)
    island_runs = _island_runs(scores.groups)
    has_statistics = bool(scores.improvements) and not scores.aggregates  # or the main figure has
    rows = len(tasks) + math.ceil(len(island_runs) / COLUMNS) + has_statistics
    figure = Figure(
        figsize=(WIDTH, 2.3 * rows + legend_inches(styles, WIDTH)), layout="constrained"
    )
    places = figure.add_gridspec(rows, COLUMNS)

    for row, (task, on_task) in enumerate(tasks.items()):
        title = shortened(task, 26)
        for column, (axis, metric) in enumerate(
            [("seconds", "best"), ("env_steps", "return_mean")]
        ):
            axes = figure.add_subplot(places[row, column], title=title)
            draw_curves(axes, on_task, styles, axis, metric, scores.statistic)
        if any(record.front for group in on_task for record in group.records):
            axes = figure.add_subplot(places[row, 2], title=f"{title}: Pareto fronts")
            _draw_fronts(axes, on_task, styles)
    for column, record in enumerate(island_runs):
        _draw_islands(figure.add_subplot(places[len(tasks), column]), record)
    if has_statistics:
        draw_profiles(figure.add_subplot(places[-1, 0]), scores, styles)
        draw_improvements(figure.add_subplot(places[-1, 1]), scores, styles)
    add_legend(figure, styles)
    return figure


def _draw_returns(axes: Axes, record: Record) -> None:
    for index, (metric, label) in enumerate(
        {"eval_return": "validation", "return_mean": "training"}.items()
    ):
        curve = curve_of(record, "env_steps", metric).thinned()
        axes.plot(*curve, color=color(index), label=label, marker="." if len(curve.x) == 1 else "")
    if math.isfinite(record.test_return):
        label = f"test: {return_text(record.test_return)}"
        axes.axhline(record.test_return, color=color(2), linestyle="--", linewidth=1, label=label)
    label_axes(axes, "env_steps", "Return")
    title = " ".join(short_name(record.settings[name]) for name in ("env", "algo"))
    axes.set_title(shortened(printable(title), 44))
    axes.legend()


def _run_figure(record: Record) -> Figure:
    figure = Figure(figsize=(8, 3), layout="constrained")
    places = figure.add_gridspec(2, 3, width_ratios=[2.2, 1, 1])
    _draw_returns(figure.add_subplot(places[:, 0]), record)
    curves = {name: curve_of(record, "env_steps", name) for name in DIAGNOSTICS}
    known = [name for name, curve in curves.items() if len(curve.x)]
    for index, name in enumerate(known[:4]):
        axes = figure.add_subplot(places[index // 2, 1 + index % 2])
        axes.plot(*curves[name].thinned(), color="#555555", linewidth=1)
        label_axes(axes, "env_steps", name)
    return figure


def run_picture(folder: Path) -> bytes:
    record = read_record(folder, DIAGNOSTICS)
    return rendered(lambda: _run_figure(record), "png", dpi=120)
