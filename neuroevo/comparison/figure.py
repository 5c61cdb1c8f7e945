"""The figure for a paper: a panel for each task, and a row of statistics over the tasks."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroevo.comparison.bootstrap import STATISTIC_NAMES
from neuroevo.comparison.drawing import (
    MOST_METHODS_WITH_SEEDS,
    Styles,
    add_legend,
    draw_curves,
    draw_improvements,
    draw_interval,
    draw_profiles,
    legend_inches,
    method_styles,
    shortened,
)
from neuroevo.comparison.groups import Group, by_task
from neuroevo.comparison.scores import TEST, Aggregate, Scores
from neuroevo.system.plotting import StyledFigure

PAGE_INCHES = 7.0  # the width of a two-column page's text
ROW_INCHES = 2.1
NOTE_POINTS = 6.5


def _draw_scores(axes: Axes, on_task: Sequence[Group], styles: Styles, scores: Scores) -> None:
    """Draws each run's test return as a dot, beside its group's statistic and interval."""
    for group in on_task:
        place = list(styles).index(group.method)
        shade = styles[group.method].color
        values = scores.of_group(group)
        value, low, high = scores.estimate(group)
        axes.plot(
            [place, place], [low, high], color=shade, alpha=0.3, linewidth=4, solid_capstyle="butt"
        )
        axes.plot([place] * len(values), values, ".", color=shade, markersize=2.5)
        axes.plot([place - 0.4, place + 0.4], [value, value], color=shade, linewidth=1.6)
    axes.set(xlim=(-0.8, len(styles) - 0.2), xticks=[(len(styles) - 1) / 2], xticklabels=["Test"])
    axes.tick_params(left=False, labelleft=False, bottom=False)
    axes.spines["left"].set_visible(False)
    axes.grid(False, axis="x")


def _draw_aggregates(axes: Axes, aggregates: list[Aggregate], styles: Styles) -> None:
    for place, aggregate in enumerate(aggregates):
        shade = styles[aggregate["method"]].color
        draw_interval(axes, place, aggregate["iqm"], aggregate["interval"], shade)
    names = [shortened(aggregate["method"], 24) for aggregate in aggregates]
    axes.use_sticky_edges = False
    axes.set_yticks(np.arange(len(names)), names)
    axes.set(xlabel="Normalized IQM", ylim=(len(names) - 0.4, -0.6))
    axes.locator_params("x", nbins=4)
    axes.margins(x=0.1)
    axes.grid(False, axis="y")


def _note(scores: Scores, has_strips: bool) -> str:
    counts = sorted({len(group.records) for group in scores.groups})
    if counts == [1]:
        text = "One run per line."
    else:
        seeds = str(counts[0]) if len(counts) == 1 else f"{counts[0]} to {counts[-1]}"
        has_thin = len({group.method for group in scores.groups}) <= MOST_METHODS_WITH_SEEDS
        text = (
            f"{'Thick' if has_thin else 'Lines'}: {STATISTIC_NAMES[scores.statistic]} of {seeds} "
            f"seeds. {'Thin: each seed. ' * has_thin}Shaded: 95% bootstrap interval."
        )
    if has_strips:
        text += " Test: each run's best policy on new episodes."
    if scores.aggregates:
        text += (
            f" IQM: interquartile mean of the {scores.kind}s, scaled from 0 at the start of "
            "training to 1 for a task's best run."
        )
    return text


def main_figure(scores: Scores, axis: str, metric: str) -> Figure:
    tasks = by_task(scores.groups)
    styles = method_styles(scores.groups)
    has_strips = scores.kind == TEST and metric in ("best", "eval_return")
    columns = 2 if len(tasks) == 4 else min(len(tasks), 3)
    rows = math.ceil(len(tasks) / columns)
    width = PAGE_INCHES if len(tasks) > 1 or len(styles) > 4 else 0.6 * PAGE_INCHES
    note = textwrap.wrap(_note(scores, has_strips), int(19.5 * width))
    heights = [ROW_INCHES * (rows if len(tasks) > 1 else 1.2)] + [ROW_INCHES] * bool(
        scores.aggregates
    )
    height = sum(heights) + legend_inches(styles, width) + 0.12 * len(note)
    figure = StyledFigure(figsize=(width, height), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    cells = parts[0].subfigures(rows, columns, squeeze=False).flat

    for task, on_task in tasks.items():
        cell = next(cells)
        if has_strips:
            strip_width = min(0.06 + 0.04 * len(styles), 0.4)
            curves, strip = cell.subplots(1, 2, sharey=True, width_ratios=[1, strip_width])
            _draw_scores(strip, on_task, styles, scores)
        else:
            curves = cell.subplots()
        draw_curves(curves, on_task, styles, axis, metric, scores.statistic)
        curves.set_title(shortened(task, int(8.5 * width / columns) + 8))
    if scores.aggregates:
        axes, profiles, *others = parts[1].subplots(1, 2 + bool(scores.improvements))
        draw_profiles(profiles, scores, styles)
        if others:
            draw_improvements(others[0], scores, styles)
        _draw_aggregates(axes, scores.aggregates, styles)
        axes.set_title(f"All {len(tasks)} tasks" if len(tasks) > 2 else "Both tasks")

    add_legend(figure, styles)
    figure.supxlabel("\n".join(note), fontsize=NOTE_POINTS, color="#444444")
    return figure
