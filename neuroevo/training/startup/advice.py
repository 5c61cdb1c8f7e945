"""What a user should know about a task before training on it."""

from contextlib import suppress

from neuroevo.settings.config import Config
from neuroevo.settings.presets import presets
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.console import say, warn
from neuroevo.system.generators import keeping_global_generators
from neuroevo.system.user_code import short_name
from neuroevo.tasks.episode import ignores_its_seed
from neuroevo.tasks.task import Task

LEAST_IMAGE_VALUES = 1000


def _is_image(task: Task) -> bool:
    axes = len(task.info.observation_space.get("shape", ()))
    return axes > 1 and task.info.observations.inputs >= LEAST_IMAGE_VALUES


def _warn_if_unseeded(task: Task) -> None:
    if task.reference != "gymnasium" or task.stock:
        return
    # Any other fault of the env is for the workers to report, with its traceback.
    with keeping_global_generators(), suppress(Exception):
        if ignores_its_seed(task.env, task.info):
            warn(
                f"{task.info.env} starts differently from one seed, so members are not compared on "
                "the same episodes and runs will not repeat; call super().reset(seed=seed) in its "
                "reset, and draw from self.np_random"
            )


def advise_on_task(task: Task, config: Config, is_new: bool) -> None:
    """`is_new` is false for a run that is resumed."""
    if is_new and task.info.env not in presets():
        say(f"{short_name(task.info.env)} has no preset, so it starts from the general defaults")
    if is_new and config.preset == "gpu" and SIMULATORS[config.sim].gpu_threshold is None:
        warn(f"--preset gpu makes each generation slow on --sim {config.sim}, which has no GPU")
    if is_new and _is_image(task):
        say(
            f"the observation is an image of {task.info.observations.inputs:,} values, which is a "
            "lot for evolution; shrink it with a wrapper such as ResizeObservation or "
            "GrayscaleObservation, or give a small convolutional module as --policy"
        )
    _warn_if_unseeded(task)
