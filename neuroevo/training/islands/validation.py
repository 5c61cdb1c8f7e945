"""Evaluates each island's candidates on a fixed set of episodes that training never sees."""

import math
from contextlib import suppress

import numpy as np

from neuroevo.evaluation.metrics import metrics_of
from neuroevo.evaluation.seeds import VALIDATION_SEEDS, episode_seeds
from neuroevo.kernels.status import Total
from neuroevo.kernels.transfer import download
from neuroevo.system.console import counted, say
from neuroevo.training.context import RunContext
from neuroevo.training.fitness import member_totals
from neuroevo.training.islands.islands import Islands
from neuroevo.training.pacing import OutOfTime, Timer
from neuroevo.training.reporting.reports import ValidationReport, best_of


def validation_seeds(context: RunContext) -> tuple[int, ...]:
    return episode_seeds(context.key("held out"), context.config.eval_episodes, VALIDATION_SEEDS)


def validate(islands: Islands, episodes: int | None = None) -> list[ValidationReport]:
    """Returns a report for each running island. `episodes` takes only the first so many."""
    if not islands.running:
        return []
    simulator = islands.context.simulator
    candidates = islands.learner.candidates()
    seeds = np.tile(validation_seeds(islands.context)[:episodes], (len(candidates.sizes), 1))
    scaling = islands.learner.normalizers.scaling
    evaluation = simulator.evaluate(candidates, scaling, seeds, with_info=True)

    totals = member_totals(candidates, evaluation)
    returns = np.where(totals[:, Total.WORKED], totals[:, Total.RETURNS], np.nan).tolist()
    steps = totals[:, Total.STEPS].astype(np.int64).tolist()
    with np.errstate(over="ignore", invalid="ignore"):
        deviations = np.nan_to_num(download(evaluation.returns).std(1), posinf=0).tolist()
    best_return = best_of(returns)
    best = None if best_return is None else returns.index(best_return)
    reports = []
    for island, place in zip(islands.running, candidates.places, strict=True):
        metrics = {}
        if best is not None and place.start <= best < place.stop:
            metrics = {
                "eval_std": deviations[best],
                "eval_length": steps[best] / seeds.shape[1],
                **metrics_of(simulator.task, evaluation, best),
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


def validate_in_time(islands: Islands, timer: Timer) -> list[ValidationReport]:
    """Raises OutOfTime at the time limit. A run with no policy yet takes fewer episodes instead."""
    try:
        with timer.watch("the validation"):
            return validate(islands)
    except OutOfTime as cut:
        if islands.best_return > -math.inf:
            raise
        episodes = max(int(cut.affordable_share * islands.config.eval_episodes), 1)
    say(f"the time limit leaves room for only {counted(episodes, 'validation episode')}")
    return validate(islands, episodes)


def validate_untrained(islands: Islands, timer: Timer) -> list[ValidationReport]:
    """Returns all ranks' reports before training. They are only logged, so slow ones are cut."""
    exchange = islands.context.exchange
    reports = []
    if exchange.is_leader:
        with suppress(OutOfTime), timer.watch_optional("the validation before training"):
            reports = validate(islands)
    return exchange.all_gather_by_island(reports)
