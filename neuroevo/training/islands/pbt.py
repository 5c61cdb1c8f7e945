"""Population-based training (Jaderberg et al., 2017).

The islands that lag take a leader's weights, optimizer and settings, and perturb those settings.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from neuroevo.kernels.random import Key
from neuroevo.training.islands.islands import Islands
from neuroevo.training.reporting.reports import ValidationReport, best_of


def choose_leaders(reports: Sequence[ValidationReport], share: float, key: Key) -> dict[int, int]:
    """Returns a leader for each of the worst `share` of the islands, from as many of the best."""

    def latest(report: ValidationReport) -> float:
        best = best_of(report["returns"])
        return -math.inf if best is None else best

    ranked = [report["island"] for report in sorted(reports, key=latest, reverse=True)]
    count = min(max(round(share * len(ranked)), 1), len(ranked) // 2)
    return {
        island: ranked[int(key / island / "leader") % count]
        for island in ranked[len(ranked) - count :]
    }


def exploit_and_explore(
    islands: Islands, reports: Sequence[ValidationReport], generation: int
) -> dict[int, int]:
    """Runs one round on every rank. Returns the leader that each lagging island has copied."""
    context = islands.context
    key = context.key("pbt", generation)
    leaders = choose_leaders(reports, context.config.pbt_share, key)
    offers: list[Any] = [
        (island.index, island.stored_learner_state(), island.changed_settings)
        for island in islands.snapshot()()
        if island.index in leaders.values()
    ]
    by_leader = {index: rest for index, *rest in context.exchange.all_gather_by_island(offers)}
    for island in list(islands.running):
        if island.index not in leaders:
            continue
        leader = leaders[island.index]
        arrays, changed = by_leader[leader]
        settings = replace(context.config.of_island(leader).algorithm, **changed)
        draws = [int(key / island.index / name) % 2**32 / 2**32 for name in settings.PERTURBED]
        state = {name: torch.tensor(array) for name, array in arrays.items()}
        islands.inherit(island.index, state, settings.perturbed(draws), generation)
    return leaders
