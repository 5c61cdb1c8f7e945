"""Computes each member's fitness from its episodes, and each island's totals from its members.

Both stay on the device. An island's members are summed in fixed chunks, and then the chunks are.
Ranks that share an island roll out whole chunks, so the sums are the same for any number of ranks.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.searches import Location
from neuroevo.controllers.groups import Grouping, Groups
from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels import ops
from neuroevo.kernels.status import Total
from neuroevo.kernels.transfer import download, upload
from neuroevo.tasks.measures import SURVIVAL_BONUS
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.reporting.reports import IslandReport


def chunk_size(members: int) -> int:
    """Returns the largest power of two within half the root, for short sums and many chunks."""
    return 2 ** max(math.isqrt(members).bit_length() - 2, 0)


def _statistics_table(statistics: Sequence[Tensor]) -> Tensor | None:
    if not statistics:
        return None
    return (statistics[0] if len(statistics) == 1 else torch.cat(list(statistics))).double()


class Scorer:
    """Scores the members of the islands that are running on this rank."""

    def __init__(self, islands: Sequence[Island], context: RunContext) -> None:
        device = context.device
        self.layout = context.exchange.layout
        self.episodes = context.config.episodes
        self.indices = [island.index for island in islands]
        self.sizes = tuple(island.settings.algorithm.population for island in islands)
        scales = np.array([island.settings.survival_scale for island in islands], np.float64)
        self.survival_scales = upload(scales, device)
        self.statistic_names: Sequence[str] = ()

        grouping = Grouping.of(self.sizes, device)
        firsts = [
            np.arange(place.start, place.stop, chunk_size(size))
            for place, size in zip(grouping.places, self.sizes, strict=True)
        ]
        self.island_edges = upload(np.cumsum([0, *map(len, firsts)]), device)
        edges = np.concatenate([*firsts, [grouping.total]])
        if self.layout.sharded:
            chunks = self.layout.share(self.indices[0], len(edges) - 1)
            edges = edges[chunks.start : chunks.stop + 1]
        self.local_members = slice(edges[0], edges[-1])
        self.chunk_edges = upload(edges - edges[0], device)

    def local_shard(self, asked: Groups) -> Groups | None:
        """Returns the members that this rank rolls out, if it has any."""
        if not self.layout.sharded:
            return asked
        members = asked.population[self.local_members]
        return Groups(members, (len(members),), asked.shared) if len(members) else None

    def score_members(self, shard: Groups, evaluation: Evaluation) -> list[Tensor]:
        """Returns each member's fitness, and each chunk's totals.

        Fitness is the mean return over a member's episodes, with its survival bonus scaled by
        --survival-scale. It is -inf if any of them failed.
        """
        statistics = shard.population.statistics()
        self.statistic_names = list(statistics)
        fitness, totals = ops.score_members(
            evaluation.returns,
            evaluation.lengths,
            evaluation.measures[SURVIVAL_BONUS],
            evaluation.moments,
            _statistics_table(list(statistics.values())),
            shard.grouping.groups,
            self.survival_scales,
        )
        return [fitness, ops.score_runs(totals, self.chunk_edges)]

    def island_totals(self, chunk_totals: Tensor) -> Tensor:
        return ops.score_runs(chunk_totals, self.island_edges)

    def reports(self, totals: Tensor, before: Location, after: Location) -> list[IslandReport]:
        """Returns each island's report. This is a generation's only wait for the device."""
        kept = len(Total) + len(self.statistic_names)
        rows = ops.island_report(totals, kept, before.deviations, before.centers, after.centers)
        return list(map(self._report, self.indices, self.sizes, download(rows).tolist()))

    def _report(self, island: int, members: int, row: list[float]) -> IslandReport:
        """`row` has the columns of `Total`, then the statistics, then two of the search."""
        *sums, sigma, step_length = row[len(Total) :]
        highest = row[Total.HIGHEST]
        lowest = -row[Total.NEGATED_LOWEST]
        steps = row[Total.STEPS]
        worked = row[Total.WORKED]
        mean = row[Total.RETURNS] / max(worked, 1)
        diagnostics = {
            "episode_length": steps / (members * self.episodes),
            "sigma": sigma,
            "step_length": step_length,
        }
        is_tie = highest == lowest
        if worked:
            variance = 0 if is_tie else max(row[Total.SQUARES] / worked - mean * mean, 0)
            diagnostics["return_std"] = math.sqrt(variance)
        for name, total in zip(self.statistic_names, sums, strict=True):
            diagnostics[f"{name}_mean"] = total / members
        return IslandReport(
            island=island,
            env_steps=int(steps),
            failed=members - int(worked),
            return_mean=mean if worked else None,
            return_max=highest if worked else None,
            return_min=lowest if worked else None,
            diagnostics={name: each for name, each in diagnostics.items() if math.isfinite(each)},
            paid_for_survival=bool(row[Total.PAID]),
        )


def member_totals(members: Groups, evaluation: Evaluation) -> np.ndarray:
    """Returns each member's row of totals, on the host."""
    returns = evaluation.returns
    _, totals = ops.score_members(
        returns,
        evaluation.lengths,
        evaluation.measures[SURVIVAL_BONUS],
        None,
        None,
        members.grouping.groups,
        returns.new_ones(len(members.sizes)),
    )
    return download(totals)
