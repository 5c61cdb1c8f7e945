"""What a task says of a policy's episodes, beside their returns."""

import math
import statistics
from collections.abc import Mapping, Sequence

from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels.transfer import download
from neuroevo.system.console import printable, warn
from neuroevo.tasks.measures import (
    FINAL_OBSERVATION,
    MEASURE,
    REWARD_TERM,
    SURVIVAL_BONUS,
    mean_measures,
)
from neuroevo.tasks.task import Task


def info_metrics(episodes: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each name's mean over the episodes that have it. A flag counts as 0 where it is missing."""
    metrics = {}
    for name in sorted({name for episode in episodes for name in episode}):
        values = [episode[name] for episode in episodes if name in episode]
        is_flag = set(values) <= {0, 1}
        metrics[name] = sum(values) / len(episodes) if is_flag else statistics.mean(values)
    return metrics


def metrics_of(task: Task, evaluation: Evaluation, member: int) -> dict[str, float]:
    """`reward/NAME` for each term's mean per step, `measure/NAME`, and the numbers in `info`."""
    measures = {
        name: download(values[member])
        for name, values in evaluation.measures.items()
        if name not in (SURVIVAL_BONUS, FINAL_OBSERVATION)
    }
    terms = {name: measures.pop(name) for name in list(measures) if name.startswith(REWARD_TERM)}
    summary: Mapping[str, float] = mean_measures(measures)
    if task.reference == "mujoco":
        lengths = download(evaluation.lengths[member])
        summary = task.mujoco_task.summarize_episodes(measures, lengths)
    metrics = mean_measures(terms)
    metrics |= {f"{MEASURE}{name}": float(value) for name, value in summary.items()}
    if evaluation.infos:
        metrics |= info_metrics(evaluation.infos[member])
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def warn_of_bounds(task: Task, metrics: Mapping[str, float]) -> None:
    bounds = task.mujoco_task.metric_bounds if task.reference == "mujoco" else {}
    for name, (most, meaning) in bounds.items():
        value = metrics.get(f"{MEASURE}{name}", -math.inf)
        if value > most:
            warn(printable(f"{name} is {value:.3g}, above its bound of {most:.3g}: {meaning}"))


def measures_text(metrics: dict[str, float]) -> str:
    """Empty if there are none."""
    return ", ".join(
        f"{name.removeprefix(MEASURE)} {value:.3g}"
        for name, value in metrics.items()
        if name.startswith(MEASURE)
    )
