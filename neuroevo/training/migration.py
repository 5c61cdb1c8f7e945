"""Migration between islands.

A population sends members, which join the next generation of their new home and are scored with
it. A search distribution sends its center with its normalizer. The home plays that against its own
center from the same starts, and moves there only if it is clearly behind and not catching up. So
islands that do about as well stay apart.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

import numpy as np
import torch

from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.population import Groups
from neuroevo.evaluation.batch_evaluator import BatchEvaluator
from neuroevo.evaluation.seeds import TRAINING_SEEDS, episode_seeds
from neuroevo.kernels.random import Key
from neuroevo.parallel.layout import sources
from neuroevo.training.exchange import Exchange
from neuroevo.training.island import Island
from neuroevo.training.islands import Islands
from neuroevo.training.reports import IslandReport

MARGIN = 0.1  # a migrant must lead by this share of its return,
PATIENCE = 5  # and by more than the home would gain in this many intervals at its last pace


class Offer(TypedDict):
    arrays: list[np.ndarray]  # of the members that leave, or of the center
    normalizer: np.ndarray  # the state of the one that they were made for


class Trial(TypedDict):
    source: int | None  # the island whose center the home moves to
    score: float  # the mean return of the center that it then has
    env_steps: int


class Migrated(NamedTuple):
    env_steps: int
    islands: int  # that took migrants in


def adopts(home: np.ndarray, migrant: np.ndarray, earlier: float, rule: str) -> bool:
    """Given both centers' returns from the same starts, and the home's mean at the last trial."""
    if not np.isfinite(migrant).all():
        return False
    if not np.isfinite(home).all():
        return True
    gaps = migrant - home
    if rule == "better":
        return bool(gaps.mean() > 0)
    noise = 2 * gaps.std() / len(home) ** 0.5
    catching_up = PATIENCE * (home.mean() - earlier)
    return bool(gaps.mean() > max(noise, MARGIN * abs(migrant.mean()), catching_up))


class Migration:
    """One round, after the given generation. Every rank takes part."""

    def __init__(
        self, islands: Islands, evaluator: BatchEvaluator, exchange: Exchange, generation: int
    ) -> None:
        self.islands = islands
        self.searches = islands.searches
        self.config = islands.config
        self.evaluator = evaluator
        self.exchange = exchange
        self.generation = generation
        self.key = Key((self.config.seed, "migration", generation), evaluator.setup.device)

    def run(self, reports: Sequence[IslandReport]) -> Migrated:
        """`reports` are those of every island on this generation."""
        offers = self.exchange.of_all_islands(self._offers())
        if self.searches.sends_members:
            for island in self.islands:
                self._settle_members(island, [offers[source] for source in self._sources(island)])
            return Migrated(0, self.config.islands)

        own_trials = []
        if self.exchange.speaks:
            own_trials = [self._trial(island, offers, reports) for island in self.islands]
        trials = self.exchange.of_all_islands(own_trials)
        for island in self.islands:
            self._conclude(island, trials[island.index], offers)
        moves = sum(trial["source"] is not None for trial in trials)
        return Migrated(sum(trial["env_steps"] for trial in trials), moves)

    def _sources(self, island: Island) -> list[int]:
        return sources(self.config.topology, island.index, self.config.islands, self.key)

    def _offers(self) -> list[Offer]:
        config = self.config
        if self.searches.sends_members:
            leaving = [
                self.searches.emigrants(
                    island.slot,
                    config.migrants,
                    config.migrant_choice,
                    self.key / island.index / "leaving",
                )
                for island in self.islands
            ]
        else:
            leaving = [finalists[:1].arrays for finalists in self.searches.finalists().parts()]
        return [
            Offer(
                arrays=[part.cpu().numpy() for part in arrays], normalizer=island.normalizer.state
            )
            for island, arrays in zip(self.islands, leaving, strict=True)
        ]

    def _settle_members(self, island: Island, offers: list[Offer]) -> None:
        """Takes each source's first migrant, then each one's second, up to --migrants in all."""
        count = self.config.migrants
        controller = self.islands.problem.controller
        first = int(self.key / island.index / "first") % len(offers)
        by_source = []
        for offer in (offers[first:] + offers[:first])[:count]:
            theirs = Normalizer(offer["normalizer"]).table
            by_source.append(
                controller.renormalized(offer["arrays"], theirs, island.normalizer.table)
            )
        arrivals = tuple(
            torch.from_numpy(np.stack(parts, 1)).flatten(0, 1)[:count].to(self.key.device)
            for parts in zip(*by_source, strict=True)
        )
        key = self.key / island.index / "places"
        self.searches.immigrate(island.slot, arrivals, self.config.migrant_replacement, key)

    def _center(self, offer: Offer) -> torch.Tensor:
        """As a population of one."""
        return torch.tensor(offer["arrays"][0], device=self.key.device)

    def _trial(self, island: Island, offers: list[Offer], reports: Sequence[IslandReport]) -> Trial:
        """Plays the home's center and the most promising sources', each behind its normalizer."""

        def promise(source: int) -> float:
            mean = reports[source]["return_mean"]
            return -math.inf if mean is None else mean

        candidates = sorted(self._sources(island), key=promise, reverse=True)[
            : self.config.migrants
        ]
        tried = [offers[index] for index in (island.index, *candidates)]
        key = self.key / island.index / "starts"
        controller = self.islands.problem.controller
        evaluation = self.evaluator.evaluate(
            Groups.of([controller.population(self._center(offer)) for offer in tried]),
            [Normalizer(offer["normalizer"]).table for offer in tried],
            [episode_seeds(key, self.config.eval_episodes, TRAINING_SEEDS)] * len(tried),
        )
        returns = evaluation.returns.cpu().numpy()
        means = np.nan_to_num(returns.mean(1), nan=-np.inf)
        best = 1 + int(means[1:].argmax())
        steps = int(evaluation.lengths.sum())
        earlier = island.standing.at_last_migration
        if adopts(returns[0], returns[best], earlier, self.config.adoption):
            return Trial(source=candidates[best - 1], score=float(means[best]), env_steps=steps)
        return Trial(source=None, score=float(means[0]), env_steps=steps)

    def _conclude(self, island: Island, trial: Trial, offers: list[Offer]) -> None:
        island.standing = replace(island.standing, at_last_migration=trial["score"])
        if trial["source"] is not None:
            offer = offers[trial["source"]]
            self.searches.move_to(island.slot, self._center(offer)[0])
            island.normalizer = Normalizer(offer["normalizer"])
            island.standing = replace(island.standing, improved_in=self.generation)
