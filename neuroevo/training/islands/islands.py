"""The islands that one rank holds. Every change to an island between iterations is made here."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from neuroevo.algorithms.base import State
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.population import Population
from neuroevo.kernels.random import Key
from neuroevo.kernels.transfer import download
from neuroevo.runs.archive import SavedArchive
from neuroevo.runs.metrics import Row
from neuroevo.system.user_code import short_name
from neuroevo.system.versions import versions
from neuroevo.tasks.curriculum import next_difficulty
from neuroevo.training.islands.island import Island
from neuroevo.training.islands.stagnation import NARROWING
from neuroevo.training.learner import Learner, Migrants
from neuroevo.training.reporting.reports import IslandReport, ValidationReport, best_of


class Islands:
    """Owns the state of this rank's islands. It takes every island of the run, new or saved.

    An island is running, or has dropped out of a race and is retired. A running island's slot is
    its place in `running`, and in the learner.
    """

    def __init__(self, learner: Learner, islands: Sequence[Island]) -> None:
        self.learner = learner
        self.context = learner.context
        self.config = learner.context.config
        self.best_returns = [island.front.best_return for island in islands]  # of the whole run
        self.load([islands[index] for index in self.context.exchange.layout.held])

    @property
    def best_return(self) -> float:
        """The run's highest validation return so far."""
        return max(self.best_returns)

    @property
    def restarts(self) -> int:
        return sum(island.stagnation.restarts for island in self.running)

    @property
    def leading_slot(self) -> int:
        """The slot of the running island that did best in its latest validation."""
        latest = [island.stagnation.latest for island in self.running]
        return latest.index(max(latest))

    def snapshot(self) -> Callable[[], list[Island]]:
        """Returns a call that gives the islands as they are now, with their learner's states."""
        running = list(self.running)
        retired = self.retired
        states = self.learner.snapshot() if running else list

        def islands() -> list[Island]:
            pairs = zip(running, states(), strict=True)
            filled = [replace(island, learner_state=state) for island, state in pairs]
            return sorted([*filled, *retired], key=lambda island: island.index)

        return islands

    def load(self, islands: Sequence[Island]) -> None:
        """Takes on these islands, which are new or else from a snapshot or a checkpoint."""
        self.running = [replace(island, learner_state={}) for island in islands]
        self.retired: list[Island] = []
        self.learner.start(self.running)
        if islands[0].learner_state:
            self.learner.load([island.learner_state for island in islands])
        self.retire({island.index for island in islands if island.stagnation.retired})

    def retire(self, indices: Collection[int]) -> None:
        """Stops those of these islands that are running here. They keep their state."""
        slots = [slot for slot, island in enumerate(self.running) if island.index not in indices]
        if len(slots) == len(self.running):
            return
        staying = {self.running[slot].index for slot in slots}
        self.retired = [
            replace(island, stagnation=replace(island.stagnation, retired=True))
            for island in self.snapshot()()
            if island.index not in staying
        ]
        self.running = [self.running[slot] for slot in slots]
        self.learner.keep(slots)

    def with_difficulties(self, reports: list[IslandReport]) -> list[IslandReport]:
        """Adds its difficulty to the diagnostics of each running island that has one."""
        for island, report in zip(self.running, reports, strict=False):
            if island.difficulty is not None:
                report["diagnostics"]["difficulty"] = island.difficulty
        return reports

    def follow_curriculum(self, reports: Sequence[IslandReport]) -> None:
        """Takes every running island's report, and makes its next episodes harder or easier."""
        horizon = self.context.problem.task.cut_at(self.config.training_horizon).horizon
        by_island = {report["island"]: report for report in reports}
        for slot, island in enumerate(self.running):
            if island.difficulty is not None:
                report = by_island[island.index]
                lasted = report["diagnostics"].get("episode_length", 0) / horizon
                difficulty = next_difficulty(island.difficulty, lasted, report["env_steps"])
                self._update(slot, difficulty=difficulty)
                self.learner.note_island(slot, self.running[slot])

    def note_validation(self, reports: Sequence[ValidationReport], row: Row) -> None:
        """Takes every running island's report, and keeps this rank's better candidates."""
        by_island = {report["island"]: report for report in reports}
        for index, report in by_island.items():
            finite = filter(math.isfinite, report["returns"])
            self.best_returns[index] = max([self.best_returns[index], *finite])
        if not self.running:
            return
        candidates = self.learner.candidates()
        members = candidates.population.to(torch.device("cpu"))
        sizes = members.least_sizes()
        scaling = download(self.learner.normalizers.scaling)

        for slot, (island, place) in enumerate(zip(self.running, candidates.places, strict=True)):
            report = by_island[island.index]
            returns = report["returns"]
            latest = best_of(returns)
            if latest is None:
                continue
            policies = [
                self._policy(island, members[member : member + 1], scaling[slot], row, score)
                for member, score in enumerate(returns, place.start)
                if math.isfinite(score) and island.front.may_keep(sizes[member], score)
            ]
            error = report["deviations"][returns.index(latest)] / math.sqrt(report["episodes"])
            self._update(
                slot,
                stagnation=island.stagnation.validated(
                    latest, error, row["generation"], self.config
                ),
                front=island.front.with_policies(policies),
            )
            self.learner.note_validation(slot, returns)

    def hand_over(self, generation: int) -> None:
        """Lets the learner change its method. The new one's progress is then judged on its own."""
        if self.learner.hand_over(generation, self.running):
            for slot, island in enumerate(self.running):
                self._update(slot, stagnation=island.stagnation.handed_over(generation))

    def help_stalled(self, generation: int) -> None:
        """Narrows or restarts each search that has stalled. The best of several never restarts."""
        config = self.config
        if not (config.restart_after or config.auto_restart) or not config.validates_after(
            generation
        ):
            return
        spared = self.best_returns.index(self.best_return) if config.islands > 1 else None
        narrowed = []
        restarted = []
        for slot, island in enumerate(self.running):
            remedy = island.stagnation.remedy(generation, config)
            if remedy == "narrow":
                self._update(slot, stagnation=island.stagnation.narrowed())
                narrowed.append(slot)
            elif remedy == "restart" and island.index != spared:
                self._update(slot, stagnation=island.stagnation.restarted(generation))
                restarted.append(slot)
        if narrowed:
            self.learner.scale_sigma(narrowed, NARROWING)
        if restarted:
            self.learner.restart(self.running, restarted)

    def immigrate(self, slots: Sequence[int], arrivals: Migrants, keys: Sequence[Key]) -> None:
        self.learner.immigrate(slots, arrivals, keys)

    def inherit(
        self, index: int, leaders: State, settings: Mapping[str, float], generation: int
    ) -> None:
        """Gives a running island a leader's state, and these settings."""
        slot = [island.index for island in self.running].index(index)
        island = self.running[slot].with_settings(settings)
        self.running[slot] = replace(
            island, stagnation=replace(island.stagnation, improved_in=generation)
        )
        self.learner.inherit(slot, self.running[slot], leaders)

    def note_trial(self, slot: int, score: float, adopted_in: int | None) -> None:
        """Takes the return of an island's center after a migration, which it may have adopted."""
        stagnation = replace(self.running[slot].stagnation, at_last_migration=score)
        if adopted_in is not None:
            stagnation = replace(stagnation, improved_in=adopted_in)
        self._update(slot, stagnation=stagnation)

    def _update(self, slot: int, **changes: Any) -> None:
        self.running[slot] = replace(self.running[slot], **changes)

    def champion(self, slot: int, row: Row) -> Policy:
        """Returns an island's present best guess."""
        candidates = self.learner.candidates()
        member = candidates.population[candidates.places[slot]][:1]
        scaling = download(self.learner.normalizers.scaling[slot])
        return self._policy(self.running[slot], member, scaling, row)

    def _policy(
        self,
        island: Island,
        member: Population,
        scaling: np.ndarray,
        row: Row,
        validation_return: float | None = None,
    ) -> Policy:
        details = {} if validation_return is None else {"eval_return": validation_return}
        problem = self.context.problem
        details |= self._details(island, row)
        return problem.controller.policy(problem.task, member, scaling.copy(), details)

    def saved_archive(self, row: Row, rescores: bool = False) -> SavedArchive | None:
        """Returns the archive that the learner's islands share, if they do."""
        archive = self.learner.saved_archive(rescores)
        return archive and archive.with_details(self._details(self.running[0], row))

    def _details(self, island: Island, row: Row) -> dict[str, Any]:
        return {
            "generation": row["generation"],
            "env_steps": row["env_steps"],
            "algo": short_name(self.config.algo),
            "seed": self.config.seed,
            "island": island.index,
            "sim": self.config.sim,
            "versions": versions(),
            **self.learner.policy_details,
        }
