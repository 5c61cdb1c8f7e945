"""Draws an archive: a heat map of its cells, or its Pareto front. Entries have their numbers."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from neuroevo.runs.archive import SavedArchive
from neuroevo.system.console import printable
from neuroevo.system.plotting import color, rendered

MOST_SIDE = 24  # cells along a side of the heat map, for which their numbers still fit
LEAST_GAP = 0.045  # between two numbers on a front, as a share of the axes


def _shares(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)


def _cell_places(archive: SavedArchive) -> tuple[np.ndarray, list[int]]:
    """Returns each entry's column and row of the heat map, and how many of those there are."""
    cells, bounds = archive.layout["cells"], np.array(archive.layout["bounds"][:2])
    is_grid = len(cells) == len(archive.layout["measures"])
    sides = cells[:2] if is_grid else [min(math.ceil(cells[0] ** 0.5 / 2), 20)] * 2
    shares = (archive.values[:, 1:3] - bounds[:, 0]) / (bounds[:, 1] - bounds[:, 0])
    return (shares * sides).clip(0, np.subtract(sides, 1)).astype(int), sides


def _draw_cells(axes: Axes, archive: SavedArchive) -> None:
    """Of more than two descriptors it shows the first two, with the best entry of each square."""
    names = archive.layout["measures"]
    places, sides = _cell_places(archive)
    squares, entries = np.unique(places, axis=0, return_index=True)  # the first is the best
    grid = np.full(sides[::-1], math.nan)
    grid[squares[:, 1], squares[:, 0]] = archive.returns[entries]
    (left, right), (bottom, top), *_ = archive.layout["bounds"]
    x, y = np.linspace(left, right, sides[0] + 1), np.linspace(bottom, top, sides[1] + 1)
    mesh = axes.pcolormesh(x, y, grid, cmap="viridis", rasterized=max(sides) > MOST_SIDE)
    label = "Return" if len(names) == 2 else "Best return over the other descriptors"
    axes.figure.colorbar(mesh, ax=axes, label=label)
    axes.set(xlabel=printable(names[0]), ylabel=printable(names[1]))
    axes.grid(False)
    if max(sides) > MOST_SIDE:
        return
    brightness = _shares(archive.returns[entries])
    for (column, row), entry, is_dark in zip(squares, entries, brightness < 0.6, strict=True):
        middle = (x[column : column + 2].mean(), y[row : row + 2].mean())
        shade = "white" if is_dark else "black"
        axes.text(
            *middle, str(entry), color=shade, size=5, ha="center", va="center", in_layout=False
        )


def _draw_points(axes: Axes, archive: SavedArchive) -> None:
    """Draws the return against the first measure, with any second as the color."""
    names = archive.layout["measures"]
    returns, first, *others = archive.values.T
    if others:
        points = axes.scatter(first, returns, 12, others[0], cmap="viridis", zorder=3)
        axes.figure.colorbar(points, ax=axes, label=printable(names[1]))
    else:
        order = np.argsort(first)
        axes.plot(first[order], returns[order], ".-", color=color(0), linewidth=0.6, markersize=5)
    axes.set(xlabel=printable(names[0]), ylabel="Return")
    shares = np.column_stack([_shares(first), _shares(returns)])
    numbered: list[int] = []
    for entry in range(len(archive)):
        if (np.linalg.norm(shares[numbered] - shares[entry], axis=1) > LEAST_GAP).all():
            numbered.append(entry)
            axes.annotate(
                str(entry),
                (first[entry], returns[entry]),
                (4, -7),
                textcoords="offset points",
                fontsize=6,
                path_effects=[withStroke(linewidth=1.5, foreground="white")],
            )


def archive_figure(archive: SavedArchive) -> Figure:
    figure = Figure(figsize=(6, 4.9), layout="constrained")
    is_map = "cells" in archive.layout and len(archive.layout["measures"]) > 1
    axes = figure.subplots()
    (_draw_cells if is_map else _draw_points)(axes, archive)
    axes.set_title(archive.describe())
    return figure


def archive_picture(archive: SavedArchive, kind: str = "png") -> bytes:
    return rendered(lambda: archive_figure(archive), kind, dpi=170)
