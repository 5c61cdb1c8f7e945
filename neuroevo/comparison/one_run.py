"""One run's returns and diagnostics, as a notebook displays it."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neuroevo.comparison.curves import curve_of
from neuroevo.comparison.drawing import color, label_axes, rendered, shortened
from neuroevo.comparison.reading import Record, read_record
from neuroevo.system.console import printable
from neuroevo.system.numbers import return_text
from neuroevo.system.user_code import short_name

DIAGNOSTICS = ("return_std", "episode_length", "sigma", "step_length", "nodes_mean")


def _draw_returns(axes: Axes, record: Record) -> None:
    for index, (metric, label) in enumerate(
        {"eval_return": "validation", "return_mean": "population"}.items()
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


def _figure(record: Record) -> Figure:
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
    return rendered(lambda: _figure(record), "png", dpi=120)
