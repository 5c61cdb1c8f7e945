"""One search: an algorithm with its own normalizer, random streams and best policy."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms import VECTOR_ALGORITHMS, Algorithm, GeneticProgramming
from neuroevo.algorithms.distillation import Distillation
from neuroevo.controllers.controller import scale_tree, unscale_tree
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy import ModulePolicy, NetworkPolicy, Policy, TreePolicy
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.plan import Plan, versions
from neuroevo.runs.checkpoint import IslandState
from neuroevo.runs.front import pareto_front
from neuroevo.runs.metrics import Row
from neuroevo.sims.simulator import BONUS, MOMENTS, RETURN, STEPS
from neuroevo.trees.forest import Forest
from neuroevo.trees.simplify import simplify
from neuroevo.trees.sums import allows_sums, merge_terms

# Episode seeds. Replays count up from 0, so the three kinds never share a start.
HELD_OUT_SEEDS, TRAINING_SEEDS = range(2**29, 2**30), range(2**30, 2**31)
INHERITED_OBSERVATIONS = 1e6  # the weight of an --init policy's normalizer against new observations


def episode_seeds(key: Key, count: int, among: range) -> tuple[int, ...]:
    first = int(key)
    return tuple(among[(first + episode) % len(among)] for episode in range(count))


@dataclass(frozen=True)
class Standing:
    """How an island has fared since it last started."""

    restarts: float = 0
    latest: float = -math.inf  # held-out return
    highest: float = -math.inf
    improved_in: float = 0  # generation
    at_last_migration: float = -math.inf  # its center's return when migrants were last scored against it


class Island:
    def __init__(self, plan: Plan, index: int) -> None:
        self.plan, self.index, self.config = plan, index, plan.config.of_island(index)
        self.key = Key((plan.config.seed, index), plan.setup.device)
        self.best: Policy | None = None
        self.front: list[TreePolicy] = []
        self._simplified: tuple[Any, Any] = None, None  # the last finalists, and their contenders
        self.start(Standing())

    def start(self, standing: Standing) -> None:
        plan, settings = self.plan, self.config.algorithm.values()
        key = self.key / "restart" / int(standing.restarts) if standing.restarts else self.key
        self.standing, self.normalizer = standing, Normalizer.identity(plan.controller.inputs)
        if isinstance(plan.start, NetworkPolicy | ModulePolicy):
            self.normalizer = Normalizer.from_table(plan.start.normalizer, INHERITED_OBSERVATIONS)
        if plan.controller.kind != "tree":
            self.algorithm: Algorithm[Any, Any] = VECTOR_ALGORITHMS[plan.config.algo](
                self._first_center(key), seed=key, **settings
            )
            return
        names, settings["max_nodes"] = plan.setup.task.info.observation_names, plan.node_limit
        if plan.lesson:
            self.algorithm = Distillation(names, plan.lesson, seed=key, **settings)
            return
        start = []
        if isinstance(plan.start, TreePolicy):
            start = [[unscale_tree(*each) for each in zip(plan.start.trees, *plan.setup.bounds[:2], strict=True)]]
        self.algorithm = GeneticProgramming(names, plan.controller.outputs, seed=key, start=start, **settings)

    def _first_center(self, key: Key) -> Tensor:
        """Hidden layers start with LeCun's scale, and the last layer at zero: the middle of the action space."""
        if self.plan.setup.network:
            return self.plan.setup.network.genome().to(key.device)
        if isinstance(self.plan.start, NetworkPolicy):
            return torch.from_numpy(self.plan.start.genome).to(key.device)
        center = torch.zeros(self.plan.controller.genes, device=key.device)
        for depth, layer in enumerate(self.plan.controller.layers(center)[:-1]):
            layer[:-1] = (key / "weights" / depth).normal(*layer[:-1].shape) / math.sqrt(len(layer) - 1)
        return center

    @property
    def migrating(self) -> Algorithm[Any, Any]:
        """The search that sends and takes migrants."""
        return self.algorithm.genetic if isinstance(self.algorithm, Distillation) else self.algorithm

    def training_seeds(self, generation: int) -> tuple[int, ...]:
        return episode_seeds(self.key / generation / "starts", self.config.episodes, TRAINING_SEEDS)

    def learn(self, scores: np.ndarray) -> Row:
        """Takes the whole population's `member_scores`, and reports on the generation."""
        population, worked = self.algorithm.ask(), scores[np.isfinite(scores[:, RETURN])]
        report: Row = {"env_steps": int(scores[:, STEPS].sum()), "failed": len(scores) - len(worked)}
        if len(worked):
            returns = worked[:, RETURN]
            report |= {"return_mean": float(returns.mean()), "return_max": float(returns.max())}
            report |= {
                "tied": bool(len(worked) == len(scores) and np.ptp(returns) == 0),
                "paid": bool(worked[:, BONUS].any()),
            }
            if self.plan.setup.track_moments:
                self.normalizer = self.normalizer.updated(
                    int(worked[:, STEPS].sum()), worked[:, MOMENTS].sum(0).reshape(2, -1)
                )
        if isinstance(population, Forest):
            report["nodes_mean"] = float(population.nodes.double().mean())
        self.algorithm.tell(torch.from_numpy(scores[:, RETURN] - (1 - self.config.survival_scale) * scores[:, BONUS]))
        return report

    def contenders(self) -> Tensor | Forest:
        """What a held-out evaluation plays: the champion, and for trees some smaller ones, all simplified."""
        if not isinstance(self.algorithm, GeneticProgramming | Distillation):
            return self.algorithm.champion
        finalists = self.algorithm.contenders
        if self._simplified[0] is not finalists.kinds:
            members = dict.fromkeys(tuple(finalists.trees(index)) for index in range(len(finalists)))
            shorten = merge_terms if self.plan.lesson and allows_sums(self.algorithm.settings.functions) else simplify
            short = dict.fromkeys(tuple(map(shorten, member)) for member in members)
            self._simplified = finalists.kinds, Forest.from_trees(list(short), finalists.capacity).to(finalists.device)
        return self._simplified[1]

    def note_evaluation(self, scores: list[float], row: Row) -> None:
        """Takes each contender's held-out return, and keeps the best so far and the front."""
        scored = {index: score for index, score in enumerate(scores) if math.isfinite(score)}
        if not scored:
            return
        winner = max(scored, key=scored.__getitem__)
        self.standing = dataclasses.replace(self.standing, latest=scored[winner])
        if scored[winner] > self.standing.highest:
            self.standing = dataclasses.replace(self.standing, highest=scored[winner], improved_in=row["generation"])
        if self.plan.controller.kind == "tree":
            policies: list[Any] = [self.policy(row, index, eval_return=score) for index, score in scored.items()]
            self.front = pareto_front([*self.front, *policies])
            self.best = self.front[-1]
            if isinstance(self.algorithm, Distillation):
                self.algorithm.reconsider(self._simplified[1], scores)
        elif self.best is None or scored[winner] > self.best.details["eval_return"]:
            self.best = self.policy(row, eval_return=scored[winner])

    def restart_if_stalled(self, generation: int) -> None:
        if 0 < self.config.restart_after <= generation - self.standing.improved_in:
            self.start(Standing(self.standing.restarts + 1, improved_in=generation))

    def policy(self, row: Row | None, contender: int = 0, **details: Any) -> Policy:
        """The champion or another contender, with the normalizer that it is scored with."""
        champion, setup, config = self.contenders(), self.plan.setup, self.config
        details |= {name: row[name] if row else 0 for name in ("generation", "env_steps")}
        details |= {
            "algo": config.algo,
            "seed": config.seed,
            "island": self.index,
            "sim": config.sim,
            "versions": versions(),
        }
        if isinstance(champion, Forest):
            trees = [scale_tree(*each) for each in zip(champion.trees(contender), *setup.bounds[:2], strict=True)]
            lesson = self.plan.lesson
            details["origin"] = "evolved" if lesson is None else "pruned" if lesson.linear else "distilled"
            return TreePolicy(setup.task.info, details, trees)
        genome, table = champion[0].cpu().numpy().copy(), self.normalizer.table
        if setup.network:
            details |= {"policy": config.policy, "normalize": setup.network.normalize}
            return ModulePolicy(setup.task.info, setup.controller, details, setup.network.state(genome), table)
        return NetworkPolicy(setup.task.info, setup.controller, details, genome, table)

    def state(self) -> IslandState:
        own = {
            "normalizer": self.normalizer.state,
            "standing": np.array(list(vars(self.standing).values()), np.float64),
        }
        return IslandState(
            self.algorithm.state_dict() | {name: torch.from_numpy(array) for name, array in own.items()},
            self.front or ([self.best] if self.best else []),
        )

    def load(self, state: IslandState) -> None:
        tensors = state.tensors
        if (
            not tensors.keys() >= {"normalizer", "standing"}
            or tensors["normalizer"].shape != self.normalizer.state.shape
        ):
            raise UserError("the saved normalizer does not fit this task")
        standing = Standing(*tensors["standing"].tolist())
        if standing.restarts != self.standing.restarts:
            self.start(standing)
        self.algorithm.load_state_dict(tensors)
        self.standing, self.normalizer, self.best = standing, Normalizer(tensors["normalizer"].numpy()), state.best
        self.front = [policy for policy in state.kept if isinstance(policy, TreePolicy)]
