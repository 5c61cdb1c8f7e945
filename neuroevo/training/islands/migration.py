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
from torch import Tensor

from neuroevo.algorithms.searches import Parts
from neuroevo.controllers.groups import Groups
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.parallel.layout import sources
from neuroevo.training.exchange import Exchange
from neuroevo.training.islands.island import Island
from neuroevo.training.islands.islands import Islands
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport

MARGIN = 0.1  # a migrant must lead by this share of its return,
PATIENCE = 5  # and by more than the home would gain in this many intervals at its last pace


class Offers(NamedTuple):
    """Of every running island of the run, on the device."""

    arrays: Parts  # of the members that leave, island by island, or of the centers
    normalizers: Normalizers  # that they were made for


class Trial(TypedDict):
    source: int | None  # the position of the island whose center the home moves to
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
    """One round, after the given generation. Every rank takes part.

    The topology links the running islands by their positions, which are their places in `reports`.
    """

    def __init__(
        self,
        islands: Islands,
        simulator: Simulator,
        exchange: Exchange,
        generation: int,
        reports: Sequence[IslandReport],
    ) -> None:
        self.islands = islands
        self.searches = islands.searches
        self.config = islands.config
        self.simulator = simulator
        self.exchange = exchange
        self.generation = generation
        self.reports = reports
        self.positions = {report["island"]: position for position, report in enumerate(reports)}
        self.key = Key((self.config.seed, "migration", generation), islands.device)

    def run(self) -> Migrated:
        offers = self._offers()
        if self.searches.sends_members:
            if self.islands.running:
                self._settle_members(offers)
            return Migrated(0, len(self.reports))

        has_trials = self.exchange.is_leader and self.islands.running
        trials = self.exchange.all_gather_by_island(self._trials(offers) if has_trials else [])
        self._conclude(trials, offers)
        moves = sum(trial["source"] is not None for trial in trials)
        return Migrated(sum(trial["env_steps"] for trial in trials), moves)

    def _sources(self, island: Island) -> list[int]:
        position = self.positions[island.index]
        return sources(self.config.topology, position, len(self.reports), self.key)

    def _keys(self, purpose: str) -> list[Key]:
        return [self.key / island.index / purpose for island in self.islands.running]

    def _indices(self, indices: Sequence[int]) -> Tensor:
        return upload(np.array(indices, np.int64), self.islands.device)

    def _offers(self) -> Offers:
        config = self.config
        own: list[Tensor] = []
        if self.islands.running:
            if self.searches.sends_members:
                keys = self._keys("leaving")
                leaving = self.searches.emigrants(config.migrants, config.migrant_choice, keys)
            else:
                leaving = self.searches.candidates().population.arrays
            own = [*self.islands.normalizers, *leaving]
        states, scaling, *arrays = self.exchange.all_gather_tensors(own)
        return Offers(tuple(arrays), Normalizers(states, scaling))

    def _settle_members(self, offers: Offers) -> None:
        """Each home takes each source's first migrant, then each one's second, up to --migrants."""
        count = self.config.migrants
        senders = []
        migrants = []
        for island, key in zip(self.islands.running, self._keys("first"), strict=True):
            own_sources = self._sources(island)
            first = int(key)
            for turn in range(count):
                sender = own_sources[(first + turn) % len(own_sources)]
                senders.append(sender)
                migrants.append(sender * count + turn // len(own_sources))

        rows = self._indices(migrants)
        kind = type(self.searches.ask().population)
        arrivals = self.islands.problem.controller.renormalized(
            kind.from_arrays([array[rows] for array in offers.arrays]),
            offers.normalizers.scaling[self._indices(senders)],
            self.islands.normalizers.scaling.repeat_interleave(count, 0),
        )
        replaced = self.config.migrant_replacement
        self.searches.immigrate(arrivals.arrays, replaced, self._keys("places"))

    def _promise(self, position: int) -> float:
        mean = self.reports[position]["return_mean"]
        return -math.inf if mean is None else mean

    def _trials(self, offers: Offers) -> list[Trial]:
        """Plays each home's center and its most promising sources', each behind its normalizer."""
        running = self.islands.running
        tried = []  # for each home: its own position, then its candidates'
        for island in running:
            candidates = sorted(self._sources(island), key=self._promise, reverse=True)
            tried.append([self.positions[island.index], *candidates[: self.config.migrants]])
        counts = list(map(len, tried))

        rows = self._indices([position for own in tried for position in own])
        (centers,) = offers.arrays
        firsts = np.array(list(map(int, self._keys("starts"))), np.int64)
        seeds = seeds_from(firsts, self.config.eval_episodes, TRAINING_SEEDS)
        evaluation = self.simulator.evaluate(
            Groups.singles(self.islands.problem.controller.population(centers[rows])),
            offers.normalizers.scaling[rows],
            seeds.repeat(counts, 0),
        )
        edges = np.cumsum(counts)[:-1]
        returns = np.split(download(evaluation.returns), edges)
        lengths = np.split(download(evaluation.lengths), edges)
        return list(map(self._trial, running, tried, returns, lengths))

    def _trial(
        self, island: Island, tried: list[int], returns: np.ndarray, lengths: np.ndarray
    ) -> Trial:
        means = np.nan_to_num(returns.mean(1), nan=-np.inf)
        best = 1 + int(means[1:].argmax())
        steps = int(lengths.sum())
        earlier = island.stagnation.at_last_migration
        if adopts(returns[0], returns[best], earlier, self.config.adoption):
            return Trial(source=tried[best], score=float(means[best]), env_steps=steps)
        return Trial(source=None, score=float(means[0]), env_steps=steps)

    def _conclude(self, trials: Sequence[Trial], offers: Offers) -> None:
        islands = self.islands
        moves = {}  # from a slot to a source's position
        for slot, island in enumerate(islands.running):
            trial = trials[self.positions[island.index]]
            stagnation = replace(island.stagnation, at_last_migration=trial["score"])
            if trial["source"] is not None:
                moves[slot] = trial["source"]
                stagnation = replace(stagnation, improved_in=self.generation)
            islands.running[slot] = replace(island, stagnation=stagnation)
        if moves:
            slots = list(moves)
            origins = list(moves.values())
            (centers,) = offers.arrays
            self.searches.move_to(slots, centers[self._indices(origins)])
            islands.normalizers = islands.normalizers.replaced(
                slots, offers.normalizers.at(origins)
            )
