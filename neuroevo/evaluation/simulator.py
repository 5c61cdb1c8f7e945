"""Evaluates groups of members, such as islands, in one batch."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import Population
from neuroevo.evaluation.backend import Batch, Setup
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.selection.choose import Choice
from neuroevo.kernels.transfer import upload


class Simulator:
    """A task, a backend and a controller. Training and the public Evaluator both play through it."""

    def __init__(self, setup: Setup, choice: Choice) -> None:
        self.setup = setup
        self.sim = choice.sim
        self.backend = choice.open(setup)

    def evaluate(
        self,
        groups: Groups,
        scaling: Tensor,
        seeds: np.ndarray,
        horizon: int = 0,
        measured: bool = True,
        with_info: bool = False,
    ) -> Evaluation:
        """Each group has its own observation scaling, and its own row of seeds for the episodes."""
        groups = self.setup.controller.as_played(groups)
        batch = Batch(
            genes=groups.population.genes(),
            groups=groups.grouping.groups,
            observation_scaling=scaling,
            seeds=seeds,
            horizon=horizon,
            shared=groups.shared,
            measured=measured,
            with_info=with_info,
        )
        return self.backend.play(batch)

    def evaluate_one_group(
        self,
        members: Population,
        scaling: np.ndarray,
        seeds: Sequence[int],
        with_info: bool = False,
    ) -> Evaluation:
        scaling = upload(np.array([scaling], np.float32), self.setup.device)
        rows = np.array([seeds], np.int64)
        return self.evaluate(Groups.of([members]), scaling, rows, with_info=with_info)

    def close(self) -> None:
        self.backend.close()
