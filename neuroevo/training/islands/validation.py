"""Plays each island's candidates on episodes that training never sees, and keeps the best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from neuroevo.evaluation.metrics import metrics_of
from neuroevo.evaluation.seeds import VALIDATION_SEEDS, episode_seeds
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.random import Key
from neuroevo.kernels.status import Total
from neuroevo.kernels.transfer import download
from neuroevo.runs.metrics import Row
from neuroevo.settings.config import Config
from neuroevo.training.fitness import member_totals
from neuroevo.training.islands.islands import Islands
from neuroevo.training.reporting.reports import ValidationReport, best_of


def validation_seeds(config: Config, device: torch.device) -> tuple[int, ...]:
    key = Key((config.seed, "held out"), device)
    return episode_seeds(key, config.eval_episodes, VALIDATION_SEEDS)


class Validation:
    def __init__(self, islands: Islands, simulator: Simulator) -> None:
        self.islands = islands
        self.simulator = simulator
        self.seeds = validation_seeds(islands.config, islands.device)

    def play(self, episodes: int | None = None) -> list[ValidationReport]:
        """For each island that is running on this rank. `episodes` takes only the first ones."""
        islands = self.islands
        if not islands.running:
            return []
        candidates = islands.searches.candidates()
        seeds = np.tile(self.seeds[:episodes], (len(candidates.sizes), 1))
        scaling = islands.normalizers.scaling
        evaluation = self.simulator.evaluate(candidates, scaling, seeds, with_info=True)
        totals = member_totals(candidates, evaluation)
        returns = np.where(totals[:, Total.WORKED], totals[:, Total.RETURNS], np.nan).tolist()
        steps = totals[:, Total.STEPS].astype(np.int64).tolist()
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = np.nan_to_num(download(evaluation.returns).std(1), posinf=0).tolist()
        best = best_of(returns)
        leader = None if best is None else returns.index(best)
        reports = []
        for island, place in zip(islands.running, candidates.places, strict=True):
            metrics = {}
            if leader is not None and place.start <= leader < place.stop:
                metrics = {
                    "eval_std": deviations[leader],
                    "eval_length": steps[leader] / seeds.shape[1],
                    **metrics_of(self.simulator.setup.task, evaluation, leader),
                }
            report = ValidationReport(
                island=island.index,
                env_steps=sum(steps[place]),
                episodes=seeds.shape[1],
                returns=returns[place],
                deviations=deviations[place],
                metrics=metrics,
            )
            reports.append(report)
        return reports

    def note(self, reports: Sequence[ValidationReport], row: Row) -> None:
        """Takes the reports of the whole run into this rank's stagnations and archives."""
        islands = self.islands
        if not islands.running:
            return
        by_island = {report["island"]: report for report in reports}
        candidates = islands.searches.candidates()
        members = candidates.population.to(torch.device("cpu"))
        sizes = members.least_sizes()
        scaling = download(islands.normalizers.scaling)

        for slot, place in enumerate(candidates.places):
            island = islands.running[slot]
            report = by_island[island.index]
            returns = report["returns"]
            latest = best_of(returns)
            if latest is None:
                continue
            policies = [
                islands.policy(island, members[member : member + 1], scaling[slot], row, score)
                for member, score in enumerate(returns, place.start)
                if math.isfinite(score) and island.archive.may_keep(sizes[member], score)
            ]
            error = report["deviations"][returns.index(latest)] / math.sqrt(report["episodes"])
            islands.running[slot] = replace(
                island,
                stagnation=island.stagnation.after_evaluation(
                    latest, error, row["generation"], islands.config
                ),
                archive=island.archive.with_policies(policies),
            )
            islands.searches.note_evaluation(slot, returns)
