"""What a user's MujocoTask says of a policy's episodes, beside their returns."""

import math

from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels.transfer import download
from neuroevo.tasks.measures import FINAL_OBSERVATION, REWARD_TERM, SURVIVAL_BONUS, mean_measures
from neuroevo.tasks.task import Task

MEASURE = "measure/"


def figures_of(task: Task, evaluation: Evaluation, member: int) -> dict[str, float]:
    """`reward/NAME` for each term's mean per step, and `measure/NAME` for the task's summary."""
    if not task.has_figures:
        return {}
    measures = {
        name: download(values[member])
        for name, values in evaluation.measures.items()
        if name not in (SURVIVAL_BONUS, FINAL_OBSERVATION)
    }
    terms = {name: measures.pop(name) for name in list(measures) if name.startswith(REWARD_TERM)}
    summary = task.mujoco_task.summarize_episodes(measures, download(evaluation.lengths[member]))
    figures = mean_measures(terms)
    figures |= {f"{MEASURE}{name}": float(value) for name, value in summary.items()}
    return {name: value for name, value in figures.items() if math.isfinite(value)}


def measures_text(figures: dict[str, float]) -> str:
    """Empty if there are none."""
    return ", ".join(
        f"{name.removeprefix(MEASURE)} {value:.3g}"
        for name, value in figures.items()
        if name.startswith(MEASURE)
    )
