"""The learner of `distill`: it imitates a teacher, and then evolves the formulas that resulted."""

import torch

from neuroevo.algorithms.base import Problem, State
from neuroevo.algorithms.searches import looped_searches
from neuroevo.distillation.imitation import imitate
from neuroevo.distillation.lesson import Lesson
from neuroevo.distillation.search import Distillation
from neuroevo.distillation.settings import DistillSettings
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import under
from neuroevo.training.context import RunContext
from neuroevo.training.evolution import EvolutionLearner


class DistillationLearner(EvolutionLearner):
    starts_untrained = False

    def __init__(self, context: RunContext) -> None:
        super().__init__(context, looped_searches(self._new_search))

    def prepare(self, saved: State | None) -> int:
        self.lesson = Lesson.from_state(under("search/", saved) if saved else self._imitate())
        return self.lesson.env_steps

    def _imitate(self) -> State:
        """Rank 0 imitates for all, since a teacher need not answer alike twice."""
        context = self.context
        group = context.exchange.group
        arrays = {}
        if group.rank == 0:
            lesson = imitate(context.config, context.simulator, context.objects.teacher)
            arrays = {name: tensor.numpy() for name, tensor in lesson.state_dict().items()}
        return {name: torch.tensor(array) for name, array in group.broadcast(arrays).items()}

    def _new_search(self, problem: Problem, key: Key, settings: DistillSettings) -> Distillation:
        return Distillation(self.lesson, problem, key, settings)
