"""The learner of every evolutionary algorithm: ask, roll out, tell."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from neuroevo.algorithms.base import State
from neuroevo.algorithms.searches import MakeSearches, Searches
from neuroevo.controllers.groups import Groups
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.kernels.random import Key, generation_keys
from neuroevo.kernels.transfer import download
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.tasks.curriculum import seed_offset
from neuroevo.training.context import RunContext
from neuroevo.training.fitness import Scorer
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner, Migrants
from neuroevo.training.reporting.reports import IslandReport
from neuroevo.training.stuck_outputs import LineSearch, OutputConstants, is_due


class EvolutionLearner(Learner):
    """Runs a search on each island, and rolls out all of their members in one batch.

    Ranks that share an island each keep the whole search, and roll out a shard of its members.
    """

    def __init__(self, context: RunContext, make_searches: MakeSearches) -> None:
        super().__init__(context)
        self.make_searches = make_searches

    def start(self, islands: Sequence[Island]) -> None:
        super().start(islands)
        self.searches = self._new_searches(islands)
        self.scorer = Scorer(islands, self.context)
        self.resumable = self.searches.resumable
        self.migrates = "members" if self.searches.sends_members else "center"
        self.constants = OutputConstants.none(len(islands), self.context.problem.controller.outputs)

    def step(self, generation: int) -> list[IslandReport]:
        """Asks, rolls out and tells. The device has all of that to do before the host waits."""
        simulator = self.context.simulator
        exchange = self.context.exchange
        if not self.islands:
            exchange.all_gather_shards([])
            self._free_stuck_outputs(generation)  # for its exchange
            return []

        self.searches.note_observation_scaling(self.normalizers.scaling)
        shard = self.scorer.local_shard(self.searches.ask())
        local_scores = []
        measures = {}
        overflow = None
        if shard:
            evaluation = simulator.evaluate(
                shard,
                self.normalizers.scaling,
                self._training_seeds(generation),
                horizon=self.context.config.training_horizon,
                measured=self.searches.wants_measures,
            )
            local_scores = self.scorer.score_members(shard, evaluation)
            overflow = evaluation.contact_overflow
            measures = evaluation.mean_measures() if self.searches.wants_measures else {}
        fitness, chunk_totals = exchange.all_gather_shards(local_scores)
        totals = self.scorer.island_totals(chunk_totals)

        before = self.searches.location()
        if self.searches.wants_measures:
            self.searches.note_measures(exchange.all_gather_named(measures))
        self.searches.tell(fitness)
        if simulator.request.tracks_moments:
            self.normalizers = self.normalizers.updated(totals)

        searched_steps = self._free_stuck_outputs(generation)
        if not exchange.is_leader:
            return []
        simulator.prefetch(lambda: self._training_seeds(generation + 1))
        reports = self.scorer.reports(totals, before, self.searches.location())
        for report, steps in zip(reports, searched_steps, strict=True):
            report["env_steps"] += steps
        return [report | {"contact_overflow": overflow} for report in reports]

    def _free_stuck_outputs(self, generation: int) -> list[int]:
        """Now and then finds the constants anew. Returns the env steps of each island for that.

        Only an island's leader searches, since an env need not answer alike twice.
        """
        exchange = self.context.exchange
        steps = [0] * len(self.islands)
        if not is_due(self.context, generation):
            return steps
        values = self.constants.values.copy()
        centers = self.searches.location().centers if self.islands else None
        if exchange.is_leader and centers is not None:
            scalings = download(self.normalizers.scaling)
            seeds = self._training_seeds(generation)
            for slot, island in enumerate(self.islands):
                members = island.settings.algorithm.population
                search = LineSearch(self.context, centers[slot], scalings[slot], members)
                values[slot] = search.best_constants(island.key / generation / "stuck", seeds[slot])
                steps[slot] = search.steps
        self.constants = OutputConstants(exchange.from_leader(values))
        return steps

    def _training_seeds(self, generation: int) -> np.ndarray:
        """Returns [islands, episodes]. All members of an island start from the same states."""
        keys = [island.key for island in self.islands]
        firsts = generation_keys(keys, itertools.repeat(generation), "starts")
        offsets = np.array([[seed_offset(island.difficulty)] for island in self.islands])
        return seeds_from(firsts, self.context.config.episodes, TRAINING_SEEDS) + offsets

    def _new_searches(self, islands: Sequence[Island]) -> Searches:
        keys = [island.learner_key for island in islands]
        settings = [island.settings.algorithm for island in islands]
        return self.make_searches(self.context.problem, keys, settings)

    def candidates(self) -> Groups:
        return self.constants.added_to(self.searches.candidates(), self.context)

    def snapshot(self) -> Callable[[], list[State]]:
        """Copies nothing, since an update replaces the tensors of searches and normalizers."""
        searches = self.searches.snapshot()
        normalizers = self.normalizers
        constants = self.constants
        return lambda: [
            prefixed("search/", search) | {"normalizer": normalizer} | constants.state(slot)
            for slot, (search, normalizer) in enumerate(
                zip(searches(), normalizers.states.cpu(), strict=True)
            )
        ]

    def load(self, states: Sequence[State]) -> None:
        self.normalizers = self.normalizers.restored(states)
        self.searches.load({slot: under("search/", state) for slot, state in enumerate(states)})
        self.resumable = self.searches.resumable
        self.constants = self.constants.restored(states)

    # These two move searches as they are, since a user's algorithm may have no state to load.

    def restart(self, islands: Sequence[Island], slots: Sequence[int]) -> None:
        self.islands = list(islands)
        fresh = self._new_searches([islands[slot] for slot in slots])
        self.searches.take(fresh, {slot: theirs for theirs, slot in enumerate(slots)})
        self.normalizers = self.normalizers.replaced(slots, self._first_normalizers(len(slots)))
        self.constants = self.constants.without(slots)

    def keep(self, slots: Sequence[int]) -> None:
        if not slots:
            self.islands = []
            return
        searches = self.searches
        normalizers = self.normalizers
        constants = self.constants
        self.start([self.islands[slot] for slot in slots])
        self.searches.take(searches, dict(enumerate(slots)))
        self.normalizers = normalizers.at(slots)
        self.constants = constants.at(slots)

    def scale_sigma(self, slots: Sequence[int], factor: float) -> None:
        self.searches.scale_sigma(slots, factor)

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:
        self.searches.note_validation(slot, returns)

    def emigrants(self, keys: Sequence[Key]) -> Migrants:
        config = self.context.config
        if self.migrates == "center":
            return Migrants(self.searches.candidates().population.arrays, self.normalizers)
        members = self.searches.emigrants(config.migrants, config.migrant_choice, keys)
        return Migrants(members, self.normalizers)

    def immigrate(self, slots: Sequence[int], arrivals: Migrants, keys: Sequence[Key]) -> None:
        """Moves to a center with its normalizer, or rewrites members for the island's own."""
        config = self.context.config
        if self.migrates == "center":
            self.searches.move_to(slots, *arrivals.genomes)
            self.normalizers = self.normalizers.replaced(slots, arrivals.normalizers)
            self.constants = self.constants.without(slots)
            return
        members = self.context.problem.controller.renormalized(
            self.searches.ask().population.from_arrays(arrivals.genomes),
            arrivals.normalizers.scaling,
            self.normalizers.scaling.repeat_interleave(config.migrants, 0),
        )
        self.searches.immigrate(members.arrays, config.migrant_replacement, keys)

    def view(self, slot: int) -> Any:
        return self.searches.view(slot)

    @property
    def policy_details(self) -> dict[str, Any]:
        return self.searches.policy_details
