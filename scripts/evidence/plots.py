"""The studies' picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from evidence.jobs import ALGORITHM_TASKS, NOISE_TASKS, TASKS
from evidence.records import CURVE_POINTS, Record
from neuroevo.system.plotting import color


def plot_studies(groups: dict[str, list[Record]], path: Path) -> None:
    panels = {f"studies/algorithms/{name}/": TASKS[name] for name in ALGORITHM_TASKS}
    panels |= {f"studies/noise/{name}/": f"{TASKS[name]}, MLP 64x64" for name in NOISE_TASKS}
    figure = Figure(figsize=(12, 6.4), layout="constrained")
    figure.suptitle(
        "Best validation return so far: the median over seeds, and their range", fontsize=11
    )
    for index, (prefix, title) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 3, index, title=title, xlabel="million env steps")
        arms = {
            group.removeprefix(prefix): runs
            for group, runs in groups.items()
            if group.startswith(prefix) and runs
        }
        for number, (label, runs) in enumerate(arms.items()):
            millions = np.mean([run["env_steps"] for run in runs]) / 1e6
            steps = np.linspace(0, millions, CURVE_POINTS + 1)[1:]
            curves = np.array([run["curve"] for run in runs], float)
            low, middle, high = np.quantile(curves, [0, 0.5, 1], axis=0)
            axes.plot(steps, middle, color=color(number), label=label)
            axes.fill_between(steps, low, high, color=color(number), alpha=0.12, linewidth=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xlim(0)
        if arms:
            axes.legend(frameon=False, fontsize=9)
    figure.savefig(path, dpi=80, metadata={"Software": None})
