"""Migration between islands.

A population sends members, which join the next generation of their new home and are scored with it. A search
distribution sends its center with its normalizer. The home plays that against its own center from the same starts,
and moves there only if it is clearly behind and not catching up; so islands that do about as well stay apart.
"""

import dataclasses
from typing import Any

import numpy as np
import torch

from neuroevo.algorithms.base import Distribution
from neuroevo.algorithms.population import PopulationAlgorithm
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.evaluation.simulator import Simulator, enter
from neuroevo.kernels.random import Key
from neuroevo.parallel.layout import Layout, sources
from neuroevo.parallel.team import Team
from neuroevo.training.island import TRAINING_SEEDS, Island, episode_seeds

Offer = dict[str, Any]

MARGIN = 0.1  # a migrant must lead by this share of its return
PATIENCE = 5  # and by more than the home would gain in this many intervals at its last pace


def _offer(island: Island, key: Key) -> Offer:
    algorithm, config = island.migrating, island.config
    if isinstance(algorithm, PopulationAlgorithm):
        arrays = algorithm.emigrants(
            config.migrants, config.migrant_choice, key / island.index / "leaving"
        )
    else:
        arrays = (algorithm.champion,)
    return {
        "arrays": [array.cpu().numpy() for array in arrays],
        "normalizer": island.normalizer.state,
    }


def refolded(
    genomes: np.ndarray, theirs: np.ndarray, ours: np.ndarray, island: Island
) -> np.ndarray:
    """Networks made for one normalizer's table, rewritten to act the same behind another's (short of its clip)."""
    result, controller = genomes.copy(), island.plan.controller
    for genome in result if controller.kind not in ("tree", "module") else ():
        first = controller.layers(genome)[0]
        first[-1] += ((ours[0] - theirs[0]) * theirs[1]) @ first[: controller.inputs]
        first[: controller.inputs] *= (theirs[1] / ours[1])[:, None]
    return result


def _settle_members(island: Island, offers: list[Offer], key: Key) -> None:
    """Takes each source's first migrant, then each one's second, up to --migrants in all."""
    assert isinstance(island.migrating, PopulationAlgorithm)
    groups, first = [], int(key / island.index / "first") % len(offers)
    for offer in (offers[first:] + offers[:first])[: island.config.migrants]:
        genomes, *rest = offer["arrays"]
        groups.append(
            [
                refolded(
                    genomes, Normalizer(offer["normalizer"]).table, island.normalizer.table, island
                ),
                *rest,
            ]
        )
    arrivals = tuple(
        torch.from_numpy(np.stack(parts, 1)).flatten(0, 1)[: island.config.migrants].to(key.device)
        for parts in zip(*groups, strict=True)
    )
    island.migrating.immigrate(
        arrivals, island.config.migrant_replacement, key / island.index / "places"
    )


def adopts(home: np.ndarray, migrant: np.ndarray, earlier: float, rule: str) -> bool:
    """Given both centers' returns from the same starts, and the home's mean at the last migration."""
    gap = float(np.mean(migrant - home)) if np.isfinite(home).all() else np.inf
    if not np.isfinite(migrant).all() or gap == np.inf or rule == "better":
        return bool(np.isfinite(migrant).all() and gap > 0)
    noise = 2 * float(np.std(migrant - home)) / len(home) ** 0.5
    return bool(gap > max(noise, MARGIN * abs(migrant.mean()), PATIENCE * (home.mean() - earlier)))


def _trial(
    island: Island, offers: list[Offer], candidates: list[int], simulator: Simulator, key: Key
) -> dict[str, Any]:
    """Plays the home's center and the candidates', each behind its own normalizer, and decides."""
    seeds = episode_seeds(
        key / island.index / "starts", island.config.eval_episodes, TRAINING_SEEDS
    )
    entries = [offers[index] for index in (island.index, *candidates)]
    centers = [torch.from_numpy(offer["arrays"][0]).to(key.device) for offer in entries]
    rollouts = simulator.play(
        enter(
            centers, [Normalizer(offer["normalizer"]) for offer in entries], [seeds] * len(entries)
        )
    )
    returns = rollouts.returns.cpu().numpy()
    means = np.nan_to_num(returns.mean(1), nan=-np.inf)
    best = 1 + int(means[1:].argmax())
    moves = adopts(
        returns[0], returns[best], island.standing.at_last_migration, island.config.adoption
    )
    return {
        "source": candidates[best - 1] if moves else None,
        "score": float(means[best * moves]),
        "steps": int(rollouts.lengths.sum()),
    }


def migrate(
    islands: list[Island],
    form: list[float],
    generation: int,
    simulator: Simulator,
    team: Team,
    layout: Layout,
) -> tuple[int, int]:
    """`form` is each island's mean return this generation. Gives the env steps spent and how many took migrants."""
    config = islands[0].plan.config
    key = Key((config.seed, "migration", generation), islands[0].key.device)
    speaking = islands if layout.speaks else []
    offers = [
        offer
        for part in team.gather([_offer(island, key) for island in speaking])
        for offer in part
    ]
    senders = {
        island.index: sources(config.topology, island.index, config.islands, key)
        for island in islands
    }
    if isinstance(islands[0].migrating, PopulationAlgorithm):
        for island in islands:
            _settle_members(island, [offers[source] for source in senders[island.index]], key)
        return 0, config.islands

    def candidates(island: Island) -> list[int]:
        return sorted(senders[island.index], key=lambda source: -form[source])[: config.migrants]

    decided = team.gather(
        [_trial(island, offers, candidates(island), simulator, key) for island in speaking]
    )
    trials = [trial for part in decided for trial in part]
    for island in islands:
        trial = trials[island.index]
        island.standing = dataclasses.replace(island.standing, at_last_migration=trial["score"])
        if trial["source"] is not None and isinstance(island.migrating, Distribution):
            offer = offers[trial["source"]]
            island.migrating.move_to(torch.tensor(offer["arrays"][0][0], device=key.device))
            island.normalizer = Normalizer(offer["normalizer"])
            island.standing = dataclasses.replace(island.standing, improved_in=generation)
    return sum(trial["steps"] for trial in trials), sum(
        trial["source"] is not None for trial in trials
    )
