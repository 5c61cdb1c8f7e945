"""One search: an algorithm with its own normalizer, random streams and best policies."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms import Algorithm
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy import Policy
from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import BONUS, MOMENTS, RETURN, STEPS
from neuroevo.kernels.random import Key
from neuroevo.runs.checkpoint import IslandState
from neuroevo.runs.metrics import Row
from neuroevo.training.plan import Plan, versions
from neuroevo.trees.forest import Forest

# Episode seeds. Replays count up from 0, so the three kinds never share a start.
HELD_OUT_SEEDS, TRAINING_SEEDS = range(2**29, 2**30), range(2**30, 2**31)


def episode_seeds(key: Key, count: int, among: range) -> tuple[int, ...]:
    first = int(key)
    return tuple(among[(first + episode) % len(among)] for episode in range(count))


@dataclass(frozen=True)
class Standing:
    """How an island has fared since it last started."""

    restarts: float = 0
    latest: float = -math.inf  # held-out return
    to_beat: float = -math.inf  # the held-out return above which it has made progress
    improved_in: float = 0  # generation
    at_last_migration: float = (
        -math.inf
    )  # its center's return when migrants were last scored against it


class Island(abc.ABC):
    def __init__(self, plan: Plan, index: int) -> None:
        self.plan, self.index, self.config = plan, index, plan.config.of_island(index)
        self.key = Key((plan.config.seed, index), plan.setup.device)
        self.kept: Sequence[Policy] = []  # by held-out return, the best last
        self.start(Standing())

    def start(self, standing: Standing) -> None:
        key = self.key / "restart" / int(standing.restarts) if standing.restarts else self.key
        self.standing, self.normalizer = standing, self._first_normalizer()
        self.algorithm = self._new_algorithm(key, self.config.algorithm.values())

    def _first_normalizer(self) -> Normalizer:
        return Normalizer.identity(self.plan.controller.inputs)

    @abc.abstractmethod
    def _new_algorithm(self, key: Key, settings: dict[str, Any]) -> Algorithm[Any, Any]: ...

    @abc.abstractmethod
    def contenders(self) -> Tensor | Forest:
        """What a held-out evaluation plays. The champion is first."""

    @abc.abstractmethod
    def _keep(self, scores: list[float], row: Row) -> None:
        """Updates `kept` from the contenders' held-out returns, of which at least one is finite."""

    @abc.abstractmethod
    def _policy(self, contender: int, details: dict[str, Any]) -> Policy: ...

    @property
    def best(self) -> Policy | None:
        return self.kept[-1] if self.kept else None

    @property
    def migrating(self) -> Algorithm[Any, Any]:
        """The search that sends and takes migrants."""
        return self.algorithm

    def training_seeds(self, generation: int) -> tuple[int, ...]:
        return episode_seeds(self.key / generation / "starts", self.config.episodes, TRAINING_SEEDS)

    def learn(self, scores: np.ndarray) -> Row:
        """Takes the whole population's `member_scores`, and reports on the generation."""
        population, worked = self.algorithm.ask(), scores[np.isfinite(scores[:, RETURN])]
        report: Row = {
            "env_steps": int(scores[:, STEPS].sum()),
            "failed": len(scores) - len(worked),
        }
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
        self.algorithm.tell(
            torch.from_numpy(
                scores[:, RETURN] - (1 - self.config.survival_scale) * scores[:, BONUS]
            )
        )
        return report

    def note_evaluation(self, scores: list[float], row: Row) -> None:
        """Takes each contender's held-out return."""
        latest = max(filter(math.isfinite, scores), default=None)
        if latest is None:
            return
        self.standing = dataclasses.replace(self.standing, latest=latest)
        if latest > self.standing.to_beat:
            to_beat = latest + self.config.restart_gain * abs(latest)
            self.standing = dataclasses.replace(
                self.standing, to_beat=to_beat, improved_in=row["generation"]
            )
        self._keep(scores, row)

    def restart_if_stalled(self, generation: int) -> None:
        if 0 < self.config.restart_after <= generation - self.standing.improved_in:
            self.start(Standing(self.standing.restarts + 1, improved_in=generation))

    def policy(self, row: Row | None, contender: int = 0, **details: Any) -> Policy:
        """The champion or another contender, with the normalizer that it is scored with."""
        config = self.config
        details |= {name: row[name] if row else 0 for name in ("generation", "env_steps")}
        details |= {
            "algo": config.algo,
            "seed": config.seed,
            "island": self.index,
            "sim": config.sim,
            "versions": versions(),
        }
        return self._policy(contender, details)

    def state(self) -> IslandState:
        own = {
            "normalizer": self.normalizer.state,
            "standing": np.array(list(vars(self.standing).values()), np.float64),
        }
        return IslandState(
            self.algorithm.state_dict()
            | {name: torch.from_numpy(array) for name, array in own.items()},
            self.kept,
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
        self.standing, self.normalizer, self.kept = (
            standing,
            Normalizer(tensors["normalizer"].numpy()),
            state.kept,
        )
