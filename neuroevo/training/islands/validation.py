"""Plays each island's finalists on episodes that training never sees, and keeps the best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from neuroevo.evaluation.metrics import figures_of
from neuroevo.evaluation.seeds import HELD_OUT_SEEDS, episode_seeds
from neuroevo.evaluation.simulator import BatchEvaluator
from neuroevo.kernels.random import Key
from neuroevo.kernels.status import Total
from neuroevo.kernels.transfer import download
from neuroevo.runs.metrics import Row
from neuroevo.settings.config import Config
from neuroevo.training.fitness import member_totals
from neuroevo.training.islands.islands import Islands
from neuroevo.training.reporting.reports import HeldOutReport, best_of


def held_out_seeds(config: Config, device: torch.device) -> tuple[int, ...]:
    key = Key((config.seed, "held out"), device)
    return episode_seeds(key, config.eval_episodes, HELD_OUT_SEEDS)


class HeldOut:
    def __init__(self, islands: Islands, evaluator: BatchEvaluator) -> None:
        self.islands = islands
        self.evaluator = evaluator
        self.seeds = held_out_seeds(islands.config, islands.device)

    def play(self, episodes: int | None = None) -> list[HeldOutReport]:
        """For each island that is running on this rank. `episodes` takes only the first ones."""
        islands = self.islands
        if not islands.running:
            return []
        finalists = islands.searches.finalists()
        seeds = np.tile(self.seeds[:episodes], (len(finalists.sizes), 1))
        tables = islands.normalizers.tables
        evaluation = self.evaluator.evaluate(finalists, tables, seeds, with_info=True)
        totals = member_totals(finalists, evaluation)
        returns = np.where(totals[:, Total.WORKED], totals[:, Total.RETURNS], np.nan).tolist()
        steps = totals[:, Total.STEPS].astype(np.int64).tolist()
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = np.nan_to_num(download(evaluation.returns).std(1), posinf=0).tolist()
        best = best_of(returns)
        leader = None if best is None else returns.index(best)
        reports = []
        for island, place in zip(islands.running, finalists.places, strict=True):
            figures = {}
            if leader is not None and place.start <= leader < place.stop:
                figures = {
                    "eval_std": deviations[leader],
                    "eval_length": steps[leader] / seeds.shape[1],
                    **figures_of(self.evaluator.setup.task, evaluation, leader),
                }
            report = HeldOutReport(
                island=island.index,
                env_steps=sum(steps[place]),
                episodes=seeds.shape[1],
                returns=returns[place],
                deviations=deviations[place],
                figures=figures,
            )
            reports.append(report)
        return reports

    def note(self, reports: Sequence[HeldOutReport], row: Row) -> None:
        """Takes the reports of the whole run into this rank's standings and archives."""
        islands = self.islands
        if not islands.running:
            return
        by_island = {report["island"]: report for report in reports}
        finalists = islands.searches.finalists()
        members = finalists.population.to(torch.device("cpu"))
        sizes = members.least_sizes()
        tables = download(islands.normalizers.tables)

        for slot, place in enumerate(finalists.places):
            island = islands.running[slot]
            report = by_island[island.index]
            returns = report["returns"]
            latest = best_of(returns)
            if latest is None:
                continue
            policies = [
                islands.policy(island, members[member : member + 1], tables[slot], row, score)
                for member, score in enumerate(returns, place.start)
                if math.isfinite(score) and island.archive.may_keep(sizes[member], score)
            ]
            error = report["deviations"][returns.index(latest)] / math.sqrt(report["episodes"])
            islands.running[slot] = replace(
                island,
                standing=island.standing.after_evaluation(
                    latest, error, row["generation"], islands.config
                ),
                archive=island.archive.with_policies(policies),
            )
            islands.searches.note_evaluation(slot, returns)
