"""Evaluates groups of members, such as islands, in one batch."""

from collections.abc import Sequence

import numpy as np
import torch

from neuroevo.controllers.population import Groups
from neuroevo.evaluation.choose import Choice
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.route import Batch, Setup


class BatchEvaluator:
    """A task, a route and a controller. Training and the public Evaluator both play through it."""

    def __init__(self, setup: Setup, choice: Choice) -> None:
        self.setup = setup
        self.sim = choice.sim
        self.route = choice.open(setup)

    def evaluate(
        self,
        groups: Groups,
        tables: Sequence[np.ndarray],
        seeds: Sequence[tuple[int, ...]],
        horizon: int = 0,
    ) -> Evaluation:
        """Each group has its own normalizer's table, and its own seeds for the episodes."""
        device = self.setup.device
        group_of_member = np.arange(len(groups.sizes), dtype=np.int32).repeat(groups.sizes)
        batch = Batch(
            genes=groups.population.genes(),
            groups=torch.from_numpy(group_of_member).to(device),
            tables=torch.from_numpy(np.array(tables, np.float32)).to(device),
            seeds=np.array(seeds, np.int64),
            horizon=horizon,
        )
        return self.route.play(batch)

    def close(self) -> None:
        self.route.close()
