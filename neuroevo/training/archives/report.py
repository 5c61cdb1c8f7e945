"""Turns a search's archive into the one that the run reports."""

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.archives.archive import Archive, Scores
from neuroevo.controllers.population import Population
from neuroevo.evaluation.seeds import VALIDATION_SEEDS, episode_seeds
from neuroevo.kernels.transfer import download
from neuroevo.runs.archive import SavedArchive
from neuroevo.system import activity
from neuroevo.training.archives.scoring import MemberScorer


def _score_again(members: Population, scaling: Tensor, scorer: MemberScorer) -> Scores:
    """Plays episodes that have chosen nothing, in batches of a generation's size."""
    context = scorer.context
    config = context.config
    seeds = episode_seeds(context.key("archive"), config.eval_episodes, VALIDATION_SEEDS)
    worlds = config.algorithm.worlds(config.episodes) * config.islands
    size = max(worlds // len(seeds), context.exchange.layout.ranks)
    parts = []
    for first in range(0, len(members), size):
        batch = slice(first, first + size)
        uncounted = np.zeros(len(members[batch]), bool)
        with activity.part_of_the_work(first / len(members), size / len(members)):
            parts.append(scorer.play(members[batch], scaling[batch], seeds, uncounted).scores)
    return Scores.joined(parts)


def reported_archive(
    archive: Archive, kind: type[Population], scorer: MemberScorer, rescores: bool
) -> SavedArchive | None:
    """Keeps the best by new episodes if it `rescores`, and else the elites with their means."""
    context = scorer.context
    problem = context.problem
    *arrays, scaling = archive.policies(np.arange(len(archive) if rescores else archive.elites))
    members = kind.from_arrays(arrays)
    scores = archive.scores.at(slice(len(members)))
    if rescores and not problem.controller.is_vector:
        members = kind.concatenate([members[at : at + 1].shortened() for at in range(len(members))])
    if rescores:
        scores = _score_again(members, scaling, scorer)
    means = scores.means
    worked = np.flatnonzero(scores.worked)
    if not len(worked):
        return None
    kept = worked[archive.container.reported(scores.at(worked))]
    kept = kept[np.argsort(-means[kept, 0], kind="stable")]

    members, scalings = members.to(torch.device("cpu")), download(scaling)
    policies = [
        problem.controller.policy(problem.task, members[at : at + 1], scalings[at], {})
        for at in kept.tolist()
    ]
    return SavedArchive.of(
        policies,
        returns=means[kept, 0],
        measures=scorer.columns.layout.split(means[kept, 1:]),
        layout=archive.container.header(),
        episodes=context.config.eval_episodes if rescores else 0,
    )
