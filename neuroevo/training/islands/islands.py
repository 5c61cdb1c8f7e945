"""The islands that one rank holds: their searches, normalizers, stagnations and archives."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from neuroevo.algorithms.searches import MakeSearches, Searches
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.population import Population
from neuroevo.errors import UserError
from neuroevo.evaluation.seeds import TRAINING_SEEDS, seeds_from
from neuroevo.kernels.random import Key, generation_keys
from neuroevo.kernels.transfer import download
from neuroevo.runs.metrics import Row
from neuroevo.system.user_code import short_name
from neuroevo.system.versions import versions
from neuroevo.training.islands.island import Island, IslandState
from neuroevo.training.islands.stagnation import NARROWING
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.startup.plan import Plan

States = dict[int, IslandState]  # by the islands' indices, in order


class Islands:
    """An island is running, or has dropped out of a race and is `retired`.

    A running island's slot is its place in `running`, in `searches` and in `normalizers`.
    Once none is running, the last two mean nothing.
    """

    def __init__(self, plan: Plan, make_searches: MakeSearches, saved: States | None) -> None:
        self.config = plan.config
        self.problem = plan.problem
        self.device = plan.setup.device
        self.make_searches = make_searches
        self.tracks_moments = plan.setup.tracks_moments
        self.first_normalizer = plan.problem.controller.first_normalizer(plan.problem.start)
        self.retired: States = {}
        if saved:
            self.load(saved)
        else:
            self.running = list(map(self._new_island, plan.layout.held))
            self.searches = self._new_searches(self.running)
            self.normalizers = self._new_normalizers(len(self.running))

    def _new_island(self, index: int) -> Island:
        return Island(
            index, Key((self.config.seed, index), self.device), self.config.of_island(index)
        )

    def _new_searches(self, islands: Sequence[Island]) -> Searches:
        return self.make_searches(
            self.problem,
            [island.search_key for island in islands],
            [island.config.algorithm for island in islands],
        )

    def _new_normalizers(self, count: int) -> Normalizers:
        return Normalizers.of([self.first_normalizer] * count, self.device)

    def training_seeds(self, generation: int) -> np.ndarray:
        """[islands, episodes]: all of an island's members start from the same states."""
        keys = [island.key for island in self.running]
        firsts = generation_keys(keys, itertools.repeat(generation), "starts")
        return seeds_from(firsts, self.config.episodes, TRAINING_SEEDS)

    def ask(self) -> Groups:
        self.searches.note_observation_scaling(self.normalizers.scaling)
        return self.searches.ask()

    def learn(self, fitness: Tensor, totals: Tensor) -> None:
        """Takes each member's fitness and each island's totals."""
        self.searches.tell(fitness)
        if self.tracks_moments:
            self.normalizers = self.normalizers.updated(totals)

    def help_stalled(self, generation: int, spared: int | None) -> None:
        """Narrows or restarts each search that has stalled. The one `spared` never restarts."""
        remedies = [island.stagnation.remedy(generation, self.config) for island in self.running]
        narrowed = [slot for slot, remedy in enumerate(remedies) if remedy == "narrow"]
        for slot in narrowed:
            island = self.running[slot]
            self.running[slot] = replace(island, stagnation=island.stagnation.narrowed())
        if narrowed:
            self.searches.scale_sigma(narrowed, NARROWING)
        restarted = [
            slot
            for slot, remedy in enumerate(remedies)
            if remedy == "restart" and self.running[slot].index != spared
        ]
        if restarted:
            self._restart(restarted, generation)

    def _restart(self, slots: Sequence[int], generation: int) -> None:
        for slot in slots:
            island = self.running[slot]
            self.running[slot] = replace(island, stagnation=island.stagnation.restarted(generation))
        fresh = self._new_searches([self.running[slot] for slot in slots])
        self.searches.take(fresh, {slot: theirs for theirs, slot in enumerate(slots)})
        self.normalizers = self.normalizers.replaced(slots, self._new_normalizers(len(slots)))

    def retire(self, indices: Collection[int]) -> None:
        """Stops those of these islands that are running here. They keep their state."""
        slots = [slot for slot, island in enumerate(self.running) if island.index not in indices]
        if len(slots) == len(self.running):
            return
        self.retired = self.retired | {
            index: replace(state, stagnation=replace(state.stagnation, retired=True))
            for index, state in self.snapshot()().items()
            if index in indices
        }
        self.running = [self.running[slot] for slot in slots]
        if slots:
            fewer = self._new_searches(self.running)
            fewer.take(self.searches, dict(enumerate(slots)))
            self.searches = fewer
            self.normalizers = self.normalizers.at(slots)

    @property
    def leading_slot(self) -> int:
        """Of the running island that did best in its latest evaluation."""
        latest = [island.stagnation.latest for island in self.running]
        return latest.index(max(latest))

    def champion(self, slot: int, row: Row | None) -> Policy:
        candidates = self.searches.candidates()
        member = candidates.population[candidates.places[slot]][:1]
        return self.policy(
            self.running[slot], member, download(self.normalizers.scaling[slot]), row
        )

    def policy(
        self,
        island: Island,
        member: Population,
        scaling: np.ndarray,
        row: Row | None,
        validation_return: float | None = None,
    ) -> Policy:
        """`scaling` is that of the normalizer that the member is scored with."""
        details: dict[str, Any] = {}
        if validation_return is not None:
            details["eval_return"] = validation_return
        details |= {
            "generation": row["generation"] if row else 0,
            "env_steps": row["env_steps"] if row else 0,
            "algo": short_name(self.config.algo),
            "seed": self.config.seed,
            "island": island.index,
            "sim": self.config.sim,
            "versions": versions(),
            **self.searches.policy_details,
        }
        return self.problem.controller.policy(self.problem.task, member, scaling.copy(), details)

    def snapshot(self) -> Callable[[], States]:
        """A call that gives the states as they are now. Until then nothing is copied."""
        retired = self.retired
        running = list(self.running)
        if not running:
            return lambda: dict(sorted(retired.items()))
        searches = self.searches.snapshot()
        normalizers = self.normalizers

        def states() -> States:
            parts = zip(running, searches(), normalizers.on_host(), strict=True)
            own = {
                island.index: IslandState(search, normalizer, island.stagnation, island.archive)
                for island, search, normalizer in parts
            }
            return dict(sorted((own | retired).items()))

        return states

    def load(self, states: Mapping[int, IslandState]) -> None:
        """Takes a state for each island of this rank."""
        for state in states.values():
            if state.normalizer.state.shape != self.first_normalizer.state.shape:
                raise UserError("the saved normalizer does not fit this task")
        self.retired = {}
        self.running = [
            replace(self._new_island(index), stagnation=state.stagnation, archive=state.archive)
            for index, state in states.items()
        ]
        self.searches = self._new_searches(self.running)
        self.searches.load({slot: state.search for slot, state in enumerate(states.values())})
        normalizers = [state.normalizer for state in states.values()]
        self.normalizers = Normalizers.of(normalizers, self.device)
        self.retire({index for index, state in states.items() if state.stagnation.retired})
