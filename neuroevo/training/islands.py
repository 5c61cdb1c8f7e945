"""The islands that one rank holds: their searches, normalizers, standings and archives."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from neuroevo.algorithms.searches import LoopedSearches, MakeAlgorithm, Searches
from neuroevo.controllers.policy import Policy
from neuroevo.controllers.population import Groups, Population
from neuroevo.errors import UserError
from neuroevo.evaluation.seeds import TRAINING_SEEDS, episode_seeds
from neuroevo.kernels.random import Key
from neuroevo.runs.metrics import Row
from neuroevo.system.user_code import short_name
from neuroevo.system.versions import versions
from neuroevo.training.archive import Archive
from neuroevo.training.island import Island, IslandState, Standing
from neuroevo.training.plan import Plan
from neuroevo.training.reports import HeldOutReport, IslandReport, best_of
from neuroevo.training.scores import Scores


class Islands:
    def __init__(self, plan: Plan, make_algorithm: MakeAlgorithm) -> None:
        self.config = plan.config
        self.problem = plan.problem
        self.tracks_moments = plan.setup.tracks_moments
        self.first_normalizer = plan.problem.controller.first_normalizer(plan.problem.start)
        self.held = [
            Island(
                index=index,
                slot=slot,
                key=Key((plan.config.seed, index), plan.setup.device),
                config=plan.config.of_island(index),
                normalizer=self.first_normalizer,
                standing=Standing(),
                archive=Archive(),
            )
            for slot, index in enumerate(plan.layout.held)
        ]
        self.searches: Searches = LoopedSearches(
            make_algorithm,
            plan.problem,
            [island.search_key for island in self.held],
            [island.config.algorithm for island in self.held],
        )

    def __iter__(self) -> Iterator[Island]:
        return iter(self.held)

    def tables(self) -> list[np.ndarray]:
        return [island.normalizer.table for island in self]

    def training_seeds(self, generation: int) -> list[tuple[int, ...]]:
        """All of an island's members start from the same states."""
        episodes = self.config.episodes
        return [
            episode_seeds(island.key / generation / "starts", episodes, TRAINING_SEEDS)
            for island in self
        ]

    def learn(self, asked: Groups, scores: Scores) -> list[IslandReport]:
        """Tells the searches how their members did, and updates the normalizers."""
        statistics = {
            name: values.cpu().numpy() for name, values in asked.population.statistics().items()
        }
        reports = []
        fitness = []
        for island, place in zip(self, asked.places, strict=True):
            own = scores[place]
            worked = own[np.isfinite(own.returns)]
            if len(worked) and self.tracks_moments:
                island.normalizer = island.normalizer.updated(worked.steps, worked.moments)
            means = {name: float(values[place].mean()) for name, values in statistics.items()}
            reports.append(_report(own, worked, means))
            fitness.append(own.fitness(island.config.survival_scale))
        self.searches.tell(torch.from_numpy(np.concatenate(fitness)))
        return reports

    def note_evaluation(self, reports: Sequence[HeldOutReport], row: Row) -> None:
        """Takes the held-out returns of every island of the run."""
        finalists = self.searches.finalists()
        for island, members in zip(self, finalists.parts(), strict=True):
            returns = reports[island.index]["returns"]
            latest = best_of(returns)
            if latest is None:
                continue
            gain = self.config.restart_gain
            island.standing = island.standing.after_evaluation(latest, row["generation"], gain)
            island.archive = island.archive.with_policies(
                self._policy(island, members[place : place + 1], row, eval_return=score)
                for place, score in enumerate(returns)
                if math.isfinite(score)
            )
            self.searches.note_evaluation(island.slot, returns)

    def restart_stalled(self, generation: int, spared: int | None) -> None:
        """Starts again each island that has made no progress for long, but the one `spared`."""
        for island in self:
            stalled_for = generation - island.standing.improved_in
            if island.index != spared and stalled_for >= self.config.restart_after:
                island.standing = Standing(island.standing.restarts + 1, improved_in=generation)
                island.normalizer = self.first_normalizer
                self.searches.restart(island.slot, island.search_key)

    def champion(self, island: Island, row: Row | None) -> Policy:
        finalists = self.searches.finalists()
        return self._policy(island, finalists.population[finalists.places[island.slot]][:1], row)

    def _policy(
        self, island: Island, member: Population, row: Row | None, **details: Any
    ) -> Policy:
        """With the normalizer that the member is scored with."""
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
        problem = self.problem
        return problem.controller.policy(problem.task, member, island.normalizer.table, details)

    def states(self) -> list[IslandState]:
        return [
            IslandState(
                self.searches.state(island.slot), island.normalizer, island.standing, island.archive
            )
            for island in self
        ]

    def load(self, states: Sequence[IslandState]) -> None:
        """Takes one state for each of these islands."""
        for island, state in zip(self, states, strict=True):
            if state.normalizer.state.shape != island.normalizer.state.shape:
                raise UserError("the saved normalizer does not fit this task")
            has_restarted = state.standing.restarts != island.standing.restarts
            island.standing = state.standing
            island.normalizer = state.normalizer
            island.archive = state.archive
            if has_restarted:
                self.searches.restart(island.slot, island.search_key)
            self.searches.load(island.slot, state.search)


def _report(scores: Scores, worked: Scores, statistics: dict[str, float]) -> IslandReport:
    """`worked` are the members that did not fail."""
    returns = worked.returns
    return IslandReport(
        env_steps=scores.steps,
        failed=len(scores) - len(worked),
        return_mean=float(returns.mean()) if len(worked) else None,
        return_max=float(returns.max()) if len(worked) else None,
        all_tied=len(worked) == len(scores) and bool(np.ptp(returns) == 0),
        paid_for_survival=bool(worked.bonuses.any()),
        statistics=statistics,
    )
