"""Migration between islands.

A population sends members, which join the receiving island's next generation. An evolution strategy
sends its center with its normalizer. The receiving island evaluates that and its own center on the
same seeds, and moves there only if it is clearly behind and not catching up. So islands that do
about as well stay apart.
"""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from neuroevo.controllers.groups import Groups
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download, upload
from neuroevo.parallel.layout import sources
from neuroevo.training.islands.island import Island
from neuroevo.training.islands.islands import Islands
from neuroevo.training.learner import Migrants
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport

MARGIN = 0.1  # a migrant must lead by this share of its return,
PATIENCE = 5  # and by more than the island would gain in this many intervals at its last pace


class Trial(TypedDict):
    """How a receiving island's center did against the migrants."""

    source: int | None  # the position of the island whose center it adopts
    score: float  # the mean return of the center that it then has
    env_steps: int


def adopts(local: np.ndarray, migrant: np.ndarray, earlier: float, rule: str) -> bool:
    """Decides whether an island moves to a migrant, given both centers' returns on the same seeds.

    `earlier` is the island's mean return at its last trial.
    """
    if not np.isfinite(migrant).all():
        return False
    if not np.isfinite(local).all():
        return True
    leads = migrant - local
    if rule == "better":
        return bool(leads.mean() > 0)
    noise = 2 * leads.std() / len(local) ** 0.5
    catching_up = PATIENCE * (local.mean() - earlier)
    return bool(leads.mean() > max(noise, MARGIN * abs(migrant.mean()), catching_up))


class Migration:
    """One round, after the given generation. Every rank runs it.

    The topology links the running islands by their positions, which are their places in `reports`.
    """

    def __init__(self, islands: Islands, generation: int, reports: Sequence[IslandReport]) -> None:
        self.islands = islands
        self.context = islands.context
        self.config = islands.config
        self.generation = generation
        self.reports = reports
        self.positions = {report["island"]: position for position, report in enumerate(reports)}
        self.key = self.context.key("migration", generation)

    def run(self) -> tuple[int, int]:
        """Returns the env steps that it took, and the number of islands that took migrants in."""
        exchange = self.context.exchange
        running = self.islands.running
        offers = self._gather_offers()
        if self.islands.learner.migrates == "members":
            if running:
                self._receive_members(offers)
            return 0, len(self.reports)

        local = self._try_centers(offers) if exchange.is_leader and running else []
        trials = exchange.all_gather_by_island(local)
        self._receive_centers(offers, trials)
        adopted = sum(trial["source"] is not None for trial in trials)
        return sum(trial["env_steps"] for trial in trials), adopted

    def _sources(self, island: Island) -> list[int]:
        position = self.positions[island.index]
        return sources(self.config.topology, position, len(self.reports), self.key)

    def _keys(self, purpose: str) -> list[Key]:
        return [self.key / island.index / purpose for island in self.islands.running]

    def _gather_offers(self) -> Migrants:
        """Returns the migrants of every running island of the run, by position."""
        local = []
        if self.islands.running:
            genomes, normalizers = self.islands.learner.emigrants(self._keys("leaving"))
            local = [*normalizers, *genomes]
        states, scaling, *genomes = self.context.exchange.all_gather_tensors(local)
        return Migrants(genomes, Normalizers(states, scaling))

    def _select(self, offers: Migrants, rows: Sequence[int], senders: Sequence[int]) -> Migrants:
        indices = upload(np.array(rows, np.int64), self.context.device)
        genomes = [array[indices] for array in offers.genomes]
        return Migrants(genomes, offers.normalizers.at(senders))

    def _receive_members(self, offers: Migrants) -> None:
        """Gives each island its sources' first migrants, then their second, up to --migrants."""
        running = self.islands.running
        count = self.config.migrants
        senders = []
        rows = []
        for island, key in zip(running, self._keys("first"), strict=True):
            linked = self._sources(island)
            first = int(key)
            for arrival in range(count):
                sender = linked[(first + arrival) % len(linked)]
                senders.append(sender)
                rows.append(sender * count + arrival // len(linked))
        arrivals = self._select(offers, rows, senders)
        self.islands.immigrate(range(len(running)), arrivals, self._keys("places"))

    def _mean_return(self, position: int) -> float:
        mean = self.reports[position]["return_mean"]
        return -math.inf if mean is None else mean

    def _try_centers(self, offers: Migrants) -> list[Trial]:
        """Evaluates each island's center and its best sources', each with its own normalizer."""
        running = self.islands.running
        tried = []  # for each island: its own position, then its sources'
        for island in running:
            best_first = sorted(self._sources(island), key=self._mean_return, reverse=True)
            tried.append([self.positions[island.index], *best_first[: self.config.migrants]])
        counts = list(map(len, tried))

        positions = [position for each in tried for position in each]
        (centers,), normalizers = self._select(offers, positions, positions)
        firsts = np.array(list(map(int, self._keys("starts"))), np.int64)
        seeds = seeds_from(firsts, self.config.eval_episodes, TRAINING_SEEDS)
        evaluation = self.context.simulator.evaluate(
            Groups.singles(self.context.problem.controller.population(centers)),
            normalizers.scaling,
            seeds.repeat(counts, 0),
        )
        edges = np.cumsum(counts)[:-1]
        returns = np.split(download(evaluation.returns), edges)
        lengths = np.split(download(evaluation.lengths), edges)
        return list(map(self._judge, running, tried, returns, lengths))

    def _judge(
        self, island: Island, tried: list[int], returns: np.ndarray, lengths: np.ndarray
    ) -> Trial:
        means = np.nan_to_num(returns.mean(1), nan=-np.inf)
        best = 1 + int(means[1:].argmax())
        steps = int(lengths.sum())
        earlier = island.stagnation.at_last_migration
        if adopts(returns[0], returns[best], earlier, self.config.adoption):
            return Trial(source=tried[best], score=float(means[best]), env_steps=steps)
        return Trial(source=None, score=float(means[0]), env_steps=steps)

    def _receive_centers(self, offers: Migrants, trials: Sequence[Trial]) -> None:
        slots = []
        senders = []
        for slot, island in enumerate(self.islands.running):
            trial = trials[self.positions[island.index]]
            sender = trial["source"]
            self.islands.note_trial(
                slot, trial["score"], None if sender is None else self.generation
            )
            if sender is not None:
                slots.append(slot)
                senders.append(sender)
        if slots:
            self.islands.immigrate(slots, self._select(offers, senders, senders), keys=())
