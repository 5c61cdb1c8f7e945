"""An island that searches a network's parameters."""

import math
from typing import Any

import torch
from torch import Tensor

from neuroevo.algorithms import VECTOR_ALGORITHMS, Algorithm
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy
from neuroevo.kernels.random import Key
from neuroevo.runs.metrics import Row
from neuroevo.training.island import Island

INHERITED_OBSERVATIONS = 1e6  # the weight of an --init policy's normalizer against new observations


class NetworkIsland(Island):
    def _first_normalizer(self) -> Normalizer:
        if isinstance(self.plan.start, NetworkPolicy | ModulePolicy):
            return Normalizer.from_table(self.plan.start.normalizer, INHERITED_OBSERVATIONS)
        return super()._first_normalizer()

    def _new_algorithm(self, key: Key, settings: dict[str, Any]) -> Algorithm[Tensor, Any]:
        return VECTOR_ALGORITHMS[self.config.algo](self._first_center(key), seed=key, **settings)

    def _first_center(self, key: Key) -> Tensor:
        """Hidden layers start with LeCun's scale, and the last layer at zero: the middle of the action space."""
        if self.plan.setup.network:
            return self.plan.setup.network.genome().to(key.device)
        if isinstance(self.plan.start, NetworkPolicy):
            return torch.from_numpy(self.plan.start.genome).to(key.device)
        center = torch.zeros(self.plan.controller.genes, device=key.device)
        for depth, layer in enumerate(self.plan.controller.layers(center)[:-1]):
            layer[:-1] = (key / "weights" / depth).normal(*layer[:-1].shape) / math.sqrt(
                len(layer) - 1
            )
        return center

    def contenders(self) -> Tensor:
        return self.algorithm.champion

    def _keep(self, scores: list[float], row: Row) -> None:
        if self.best is None or scores[0] > self.best.details["eval_return"]:
            self.kept = [self.policy(row, eval_return=scores[0])]

    def _policy(self, contender: int, details: dict[str, Any]) -> Policy:
        setup, genome, table = (
            self.plan.setup,
            self.contenders()[contender].cpu().numpy().copy(),
            self.normalizer.table,
        )
        if setup.network:
            details |= {"policy": self.config.policy, "normalize": setup.network.normalize}
            return ModulePolicy(
                setup.task.info, setup.controller, details, setup.network.state(genome), table
            )
        return NetworkPolicy(setup.task.info, setup.controller, details, genome, table)
