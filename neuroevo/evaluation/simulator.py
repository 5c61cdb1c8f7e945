"""The one interface behind which every route plays episodes."""

import abc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.module import OwnNetwork
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.tasks.task import Task
from neuroevo.trees.forest import Forest


class Unsupported(Exception):
    """A simulator does not implement this very task. The text says what it lacks."""


@dataclass(frozen=True)
class Dynamics:
    """A task as the kernels see it."""

    source: str  # defines ne::Task; see cuda/task.h
    starts: Callable[
        [tuple[int, ...]], np.ndarray
    ]  # the states that seeds start from, as [seeds, state]
    step_cost: int  # rough operations a step


@dataclass(frozen=True)
class Setup:
    task: Task
    controller: Controller
    bounds: np.ndarray  # float32 [4, outputs], from `action_bounds`
    track_moments: bool
    device: torch.device
    network: OwnNetwork | None = None

    @property
    def specialization(self) -> str:
        return self.controller.specialization(self.track_moments)

    @property
    def tracked(self) -> int:
        return self.controller.inputs * self.track_moments


def genes_of(population: Tensor | Forest) -> Tensor:
    """What the kernels read of each member, as float32 [members, genes]."""
    return (
        population.programs().flatten(1).view(torch.float32)
        if isinstance(population, Forest)
        else population
    )


@dataclass(frozen=True)
class Entrants:
    """Members to be played. A group, such as an island, shares a normalizer and start states."""

    genomes: Tensor  # float32 [members, genes]
    groups: Tensor  # int32 [members]
    normalizers: Tensor  # float32 [groups, 2, inputs]
    seeds: Sequence[
        tuple[int, ...]
    ]  # [groups][episodes]; an episode starts as env.reset(seed=seed) does
    horizon: int = 0  # above 0, cuts episodes short of the task's own limit

    @property
    def episodes(self) -> int:
        return len(self.seeds[0])


def enter(
    populations: Sequence[Tensor | Forest],
    normalizers: Sequence[Normalizer],
    seeds: Sequence[tuple[int, ...]],
    horizon: int = 0,
) -> Entrants:
    """One group of entrants a population."""
    rows = [genes_of(part) for part in populations]
    genomes = rows[0].contiguous() if len(rows) == 1 else torch.cat(rows)
    groups = torch.from_numpy(
        np.arange(len(rows), dtype=np.int32).repeat([len(part) for part in rows])
    )
    tables = torch.from_numpy(np.array([normalizer.table for normalizer in normalizers]))
    return Entrants(genomes, groups.to(genomes.device), tables.to(genomes.device), seeds, horizon)


@dataclass(frozen=True)
class Rollouts:
    returns: Tensor  # float64 [members, episodes]; NaN where the episode failed
    bonuses: (
        Tensor  # float64 [members, episodes]: the part of the return that was paid for surviving
    )
    lengths: Tensor  # int32 [members, episodes]
    moments: Tensor  # float64 [members, episodes, 2, tracked]: sums of (x - mean) and of its square


RETURN, BONUS, STEPS, MOMENTS = 0, 1, 2, slice(3, None)  # the columns of `member_scores`


def member_scores(rollouts: Rollouts) -> np.ndarray:
    """A row a member: its mean return and bonus, and its sums of steps and moments."""
    columns = torch.stack([rollouts.returns, rollouts.bonuses, rollouts.lengths.double()], 2)
    # Unlike sum, cumsum adds in one order whatever the number of members.
    scores = (
        torch.cat([columns, rollouts.moments.flatten(2)], 2).cumsum(1)[:, -1].cpu().numpy().copy()
    )
    scores[:, :STEPS] /= columns.shape[1]
    return scores


class Simulator(abc.ABC):
    """A member's results depend only on its genome, normalizer and seeds."""

    name: str
    device: torch.device  # where the episodes really run

    @abc.abstractmethod
    def play(self, entrants: Entrants) -> Rollouts:
        """Plays every episode of every member. The results are on the entrants' device."""

    def close(self) -> None:  # noqa: B027
        """Ends the processes that the simulator started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
