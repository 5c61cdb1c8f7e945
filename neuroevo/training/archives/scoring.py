"""Scores members that each have an observation scaling of their own, on all ranks together."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.archive import Scores
from neuroevo.algorithms.archives.settings import NODES
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import Population
from neuroevo.evaluation.results import Evaluation, sum_over_episodes
from neuroevo.kernels.transfer import download, upload
from neuroevo.tasks.measures import SURVIVAL_BONUS
from neuroevo.training.archives.columns import Columns
from neuroevo.training.context import RunContext


class Played(NamedTuple):
    """What a batch of members came to, on the host."""

    scores: Scores  # see `Columns`
    bonuses: np.ndarray  # [members]: the part of the mean return that was paid for survival
    steps: np.ndarray  # [members]
    moments: np.ndarray  # [2, inputs]: of the observations of the counted members that worked


class MemberScorer:
    """Every rank has all members, and rolls out its share of them."""

    def __init__(self, context: RunContext, named: Iterable[str], sample: Population) -> None:
        """Takes one step of the `sample` member, to learn which measures the task has."""
        self.context = context
        self.contact_overflow: str | None = None  # of the latest batch
        controller = context.problem.controller
        scaling = controller.first_normalizer(None).scaling
        size = controller.policy(context.problem.task, sample, scaling, {}).size
        self._unseen_nodes = size - sample.least_sizes()[0]  # which scale a saved formula
        step = context.simulator.evaluate_one_group(sample, scaling, [0], horizon=1)
        shapes = {
            name: tuple(each.shape[2:]) for name, each in self._measures(sample, step).items()
        }
        self.columns = Columns(named, shapes)

    def _measures(self, members: Population, evaluation: Evaluation) -> dict[str, Tensor]:
        measures = dict(evaluation.all_measures)
        statistics = members.statistics()
        if NODES in statistics:
            nodes = statistics[NODES] + self._unseen_nodes
            measures[NODES] = nodes[:, None].expand_as(evaluation.returns)
        return measures

    def _roll_out(
        self, members: Population, scaling: Tensor, seeds: Sequence[int], horizon: int
    ) -> list[Tensor]:
        """Returns each member's row of `Played`, and its moments."""
        rows = np.tile(seeds, (len(members), 1))
        simulator = self.context.simulator
        evaluation = simulator.evaluate(Groups.singles(members), scaling, rows, horizon=horizon)
        self.contact_overflow = evaluation.contact_overflow
        measures = self._measures(members, evaluation)
        kept = [evaluation.returns, *(measures[name] for name in self.columns.layout.shapes)]
        values = torch.cat([each.double().reshape(*rows.shape, -1) for each in kept], 2)
        sums = sum_over_episodes(
            torch.cat([values, values**2, measures[SURVIVAL_BONUS][..., None]], 2)
        )
        table = torch.cat([sums / len(seeds), evaluation.lengths.sum(1, True, dtype=sums.dtype)], 1)
        return [table, sum_over_episodes(evaluation.moments)]

    def play(
        self,
        members: Population,
        scaling: Tensor,
        seeds: Sequence[int],
        counted: np.ndarray,
        horizon: int = 0,
    ) -> Played:
        """`counted` marks the members whose observations are summed. Every rank must call this."""
        exchange = self.context.exchange
        share = exchange.layout.share(0, len(members))
        self.contact_overflow = None
        local = []
        if share.stop > share.start:
            local = self._roll_out(members[share], scaling[share], seeds, horizon)
        table, moments = exchange.all_gather_shards(local)
        is_counted = upload(counted, table.device) & table[:, 0].isfinite()
        moments = moments.where(is_counted[:, None, None], 0).sum(0)
        flat = download(torch.cat([table.flatten(), moments.flatten()]))  # the only wait
        rows = flat[: table.numel()].reshape(table.shape)
        sums = flat[table.numel() :].reshape(moments.shape)
        width = 1 + self.columns.layout.width
        means, squares, bonuses, steps = np.hsplit(rows, [width, 2 * width, 2 * width + 1])
        scores = Scores(np.full(len(rows), len(seeds)), means.copy(), squares.copy())
        return Played(scores, bonuses[:, 0], steps[:, 0], sums)
