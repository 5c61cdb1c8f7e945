"""What evaluating a population gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.normalizer import Normalizer
from neuroevo.tasks.measures import ACTION_EFFORT, EFFORT, FINAL_OBSERVATION, SURVIVAL_BONUS


@dataclass(frozen=True)
class Evaluation:
    """Every episode of every member, as tensors on the evaluator's device."""

    returns: Tensor  # float64 [members, episodes]; NaN where the episode failed
    lengths: Tensor  # int32 [members, episodes]
    terminated: Tensor  # bool [members, episodes]: whether the task itself ended the episode
    measures: dict[str, Tensor]  # [members, episodes, ...] by name
    # Float64 [members, episodes, 2, inputs]: the sums of (x - mean) and of its square, over the
    # observations x. With no normalizer to update, the last axis is empty.
    moments: Tensor = field(repr=False)
    normalizer: Normalizer | None = field(default=None, repr=False)  # whose mean that is
    # For each member and episode, the numbers from a Gymnasium env's `info`, if they were wanted.
    infos: Sequence[Sequence[Mapping[str, float]]] = field(default=(), repr=False)
    # The cause and the remedy, if any episode failed because its contacts did not fit.
    contact_overflow: str | None = field(default=None, repr=False)
    # Float64 [members, episodes], if measures were wanted. `all_measures` has it by its name.
    effort: Tensor | None = field(default=None, repr=False)

    @classmethod
    def from_sums(
        cls,
        returns: Tensor,
        lengths: Tensor,
        terminated: Tensor,
        sums: Mapping[str, Tensor],
        moments: Tensor,
        final_observations: Tensor | None,
        **more: Any,
    ) -> "Evaluation":
        """`sums` has each measure's float64 sum over the steps of each episode."""
        measures = {}
        for name, total in sums.items():
            if name == SURVIVAL_BONUS:
                measures[name] = total
            else:
                steps = lengths.view(*lengths.shape, *[1] * (total.ndim - 2))
                measures[name] = total / steps
        if SURVIVAL_BONUS not in measures:
            measures[SURVIVAL_BONUS] = torch.zeros_like(returns)
        if final_observations is not None:
            measures[FINAL_OBSERVATION] = final_observations
        effort = measures.pop(ACTION_EFFORT, None)
        return cls(returns, lengths, terminated, measures, moments, effort=effort, **more)

    @classmethod
    def joined(cls, parts: Sequence["Evaluation"], episodes: int) -> "Evaluation":
        """The first so many episodes of several evaluations of the same members."""

        def whole(tensors: Iterable[Tensor]) -> Tensor:
            return torch.cat(list(tensors), 1)[:, :episodes]

        by_member = zip(*(part.infos for part in parts), strict=True)
        return cls(
            returns=whole(part.returns for part in parts),
            lengths=whole(part.lengths for part in parts),
            terminated=whole(part.terminated for part in parts),
            measures={
                name: whole(part.measures[name] for part in parts) for name in parts[0].measures
            },
            moments=whole(part.moments for part in parts),
            infos=[[info for each in own for info in each][:episodes] for own in by_member],
        )

    @property
    def all_measures(self) -> dict[str, Tensor]:
        """The measures with the effort, which is not among a run's metrics."""
        return self.measures if self.effort is None else {EFFORT: self.effort} | self.measures

    def mean_measures(self) -> dict[str, Tensor]:
        """Each member's mean over its episodes of `all_measures`, as float64 [members, ...]."""
        episodes = self.returns.shape[1]
        measures = self.all_measures.items()
        return {name: sum_over_episodes(each.double()) / episodes for name, each in measures}

    @property
    def truncated(self) -> Tensor:
        """Bool [members, episodes]: whether a time limit ended an episode that was going on."""
        return ~self.terminated & self.returns.isfinite()

    @property
    def fitness(self) -> Tensor:
        """Each member's mean return as float64 [members], or -inf if any of its episodes failed.

        This is for a user's own search. Training computes its fitness in training/fitness.py.
        """
        means = sum_over_episodes(self.returns) / self.returns.shape[1]
        return means.where(means.isfinite(), -torch.inf)

    def mean_returns(self) -> np.ndarray:
        """Each member's mean return on the host, or NaN if any of its episodes failed."""
        return sum_over_episodes(self.returns).cpu().numpy() / self.returns.shape[1]


def sum_over_episodes(values: Tensor) -> Tensor:
    """Unlike sum, cumsum adds in one order whatever the number of members."""
    return values.cumsum(1)[:, -1]
