"""Finds what makes each island's search. A distillation first imitates its teacher."""

import functools
from typing import NamedTuple

import torch

from neuroevo.algorithms.batched import OneIsland
from neuroevo.algorithms.own import OwnAlgorithm, find_own_class
from neuroevo.algorithms.searches import LoopedSearches, MakeAlgorithm, MakeSearches
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.task_info import require_fit
from neuroevo.distillation.imitation import Imitation
from neuroevo.distillation.lesson import Lesson
from neuroevo.distillation.search import Distillation
from neuroevo.distillation.settings import DistillSettings
from neuroevo.distillation.teachers import Act, Teacher, find_teacher
from neuroevo.evaluation.simulator import Simulator
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.config import Config
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system import clock
from neuroevo.system.console import say
from neuroevo.system.lazy import find
from neuroevo.system.numbers import return_text
from neuroevo.training.startup.request import OwnObjects
from neuroevo.training.startup.resuming import SavedRun


class Preparation(NamedTuple):
    make_searches: MakeSearches
    env_steps: int = 0  # that it took
    seconds: float = 0.0


def _in_turn(make: MakeAlgorithm) -> MakeSearches:
    return functools.partial(LoopedSearches, make)


def _imitate(config: Config, simulator: Simulator, act: Act) -> Lesson:
    task = simulator.setup.task.info
    if isinstance(act, Policy):
        require_fit(act.task, task)
        if act.task == task and "eval_return" in act.details:
            say(f"the teacher's validation return was {return_text(act.details['eval_return'])}")
    return Imitation(config, simulator, Teacher(act, task)).run()


def prepare(
    config: Config,
    objects: OwnObjects,
    simulator: Simulator,
    group: ProcessGroup,
    saved: SavedRun | None,
) -> Preparation:
    if config.algo not in ALGORITHMS:
        own_class = objects.algorithm or find_own_class(config.algo)
        return Preparation(_in_turn(functools.partial(OwnAlgorithm, own_class)))
    if not isinstance(config.algorithm, DistillSettings):
        search = find(ALGORITHMS[config.algo].search)
        if issubclass(search, OneIsland):
            return Preparation(search.Batched.for_islands)
        return Preparation(_in_turn(search.for_island))

    began = clock.now()
    if saved:
        state = saved.islands[0].search
    else:  # rank 0 imitates for all, since a teacher need not answer alike twice
        arrays = {}
        if group.rank == 0:
            act = objects.teacher or find_teacher(
                config.algorithm.teacher, simulator.setup.task.info
            )
            own_state = _imitate(config, simulator, act).state_dict()
            arrays = {name: tensor.numpy() for name, tensor in own_state.items()}
        state = {name: torch.tensor(array) for name, array in group.broadcast(arrays).items()}
    lesson = Lesson.from_state(state)
    seconds = clock.now() - began
    return Preparation(_in_turn(functools.partial(Distillation, lesson)), lesson.env_steps, seconds)
