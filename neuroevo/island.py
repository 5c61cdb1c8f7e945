"""One search: an algorithm with its own normalizer and its own random streams."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms import VECTOR_ALGORITHMS, Algorithm, GeneticProgramming
from neuroevo.controllers.controller import scale_tree, unscale_tree
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy, TreePolicy
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.plan import Plan
from neuroevo.sims.simulator import Entrants, genes_of
from neuroevo.trees.forest import Forest

Genomes = Tensor | Forest

# Episode seeds. Replays count up from 0, so the three kinds never share a start.
HELD_OUT_SEEDS, TRAINING_SEEDS = range(2**29, 2**30), range(2**30, 2**31)
INHERITED_OBSERVATIONS = 1e6  # the weight of an --init policy's normalizer against new observations


def episode_seeds(key: Key, count: int, among: range) -> tuple[int, ...]:
    first = int(key)
    return tuple(among[(first + episode) % len(among)] for episode in range(count))


def enter(
    populations: Sequence[Genomes], normalizers: Sequence[Normalizer], seeds: Sequence[tuple[int, ...]]
) -> Entrants:
    """One group of entrants a population."""
    rows = [genes_of(part) for part in populations]
    genomes = rows[0].contiguous() if len(rows) == 1 else torch.cat(rows)
    groups = np.arange(len(rows), dtype=np.int32).repeat([len(part) for part in rows])
    tables = np.array([normalizer.table for normalizer in normalizers])
    return Entrants(
        genomes, torch.from_numpy(groups).to(genomes.device), torch.from_numpy(tables).to(genomes.device), seeds
    )


class Island:
    def __init__(self, plan: Plan, index: int) -> None:
        self.plan, self.index = plan, index
        self.key = Key((plan.config.seed, index), plan.setup.device)
        self.normalizer = Normalizer.identity(plan.controller.inputs)
        if isinstance(plan.start, NetworkPolicy | ModulePolicy):
            self.normalizer = Normalizer.from_table(plan.start.normalizer, INHERITED_OBSERVATIONS)
        self.algorithm = self._new_algorithm()

    def _new_algorithm(self) -> Algorithm[Any, Any]:
        plan, settings = self.plan, self.plan.config.algorithm.values()
        if plan.controller.kind != "tree":
            return VECTOR_ALGORITHMS[plan.config.algo](self._first_center(), seed=self.key, **settings)
        start = []
        if isinstance(plan.start, TreePolicy):
            start = [[unscale_tree(*each) for each in zip(plan.start.trees, *plan.setup.bounds[:2], strict=True)]]
        settings["max_nodes"] = plan.controller.capacity
        names = plan.setup.task.info.observation_names
        return GeneticProgramming(names, plan.controller.outputs, seed=self.key, start=start, **settings)

    def _first_center(self) -> Tensor:
        """Hidden layers start with LeCun's scale, and the last layer at zero: the middle of the action space."""
        if self.plan.setup.network:
            return self.plan.setup.network.genome().to(self.key.device)
        if isinstance(self.plan.start, NetworkPolicy):
            return torch.from_numpy(self.plan.start.genome).to(self.key.device)
        center = torch.zeros(self.plan.controller.genes, device=self.key.device)
        for depth, layer in enumerate(self.plan.controller.layers(center)[:-1]):
            layer[:-1] = (self.key / "weights" / depth).normal(*layer[:-1].shape) / math.sqrt(len(layer) - 1)
        return center

    def training_seeds(self, generation: int) -> tuple[int, ...]:
        return episode_seeds(self.key / generation / "starts", self.plan.config.episodes, TRAINING_SEEDS)

    def policy(self, details: dict[str, Any]) -> Policy:
        """The champion, with the normalizer that it is scored with."""
        champion, setup = self.algorithm.champion, self.plan.setup
        if isinstance(champion, Forest):
            trees = [scale_tree(*each) for each in zip(champion.trees(0), *setup.bounds[:2], strict=True)]
            return TreePolicy(setup.task.info, details, trees)
        genome, table = champion[0].cpu().numpy().copy(), self.normalizer.table
        if setup.network:
            details = details | {"policy": self.plan.config.policy, "normalize": setup.network.normalize}
            return ModulePolicy(setup.task.info, setup.controller, details, setup.network.state(genome), table)
        return NetworkPolicy(setup.task.info, setup.controller, details, genome, table)

    def state(self) -> dict[str, Tensor]:
        return self.algorithm.state_dict() | {"normalizer": torch.from_numpy(self.normalizer.state)}

    def load(self, state: Mapping[str, Tensor]) -> None:
        if "normalizer" not in state or state["normalizer"].shape != self.normalizer.state.shape:
            raise UserError("the saved normalizer does not fit this task")
        self.algorithm.load_state_dict(state)
        self.normalizer = Normalizer(state["normalizer"].numpy())
