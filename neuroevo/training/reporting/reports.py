"""What each island reports of a generation, and the row of metrics that is made of that."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import TypedDict

from neuroevo.runs.metrics import Row, simulated_steps

# The run's own metrics that a row may lack.
OCCASIONAL_METRICS = (
    "initial_eval_return",
    "eval_return",
    "eval_std",
    "eval_length",
    "eval_failed",
    "eval_episodes",
    "rescored",
    "rescored_return",
    "test_return",
    "migrations",
)


class IslandReport(TypedDict):
    island: int
    env_steps: int
    failed: int  # members
    return_mean: float | None  # over the other members; None if there are none
    return_max: float | None
    return_min: float | None
    diagnostics: dict[str, float]  # by their names in a row, where they are means over the islands
    restarts: int
    all_tied: bool
    paid_for_survival: bool
    statistics: dict[str, float]  # the means of the population's own numbers, such as nodes


class ValidationReport(TypedDict):
    island: int
    env_steps: int
    episodes: int  # fewer than --eval-episodes if the time limit left no room for those
    returns: list[float]  # of each candidate; NaN where one failed
    deviations: list[float]  # of each candidate's episodes' returns
    metrics: dict[str, float]  # of the best candidate, if no island of its rank did better


def best_of(returns: Iterable[float]) -> float | None:
    """None if all of them failed."""
    return max(filter(math.isfinite, returns), default=None)


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def generation_row(
    previous: Row, reports: Sequence[IslandReport], seconds: float, by_island: bool
) -> Row:
    """Means are over the islands, each counting once. `by_island` adds each one's own values."""
    row: Row = {
        "generation": previous["generation"] + 1,
        "env_steps": previous["env_steps"] + sum(report["env_steps"] for report in reports),
        "eval_steps": previous.get("eval_steps", 0),
        "seconds": seconds,
        "return_mean": statistics.fmean(_known(report["return_mean"] for report in reports)),
        "return_max": max(_known(report["return_max"] for report in reports)),
        "return_min": min(_known(report["return_min"] for report in reports)),
        "failed": sum(report["failed"] for report in reports),
        "restarts": sum(report["restarts"] for report in reports),
    }
    for name in dict.fromkeys(name for report in reports for name in report["diagnostics"]):
        values = _known(report["diagnostics"].get(name) for report in reports)
        row[name] = statistics.fmean(values)
    for name in reports[0]["statistics"]:
        row[f"{name}_mean"] = statistics.fmean(report["statistics"][name] for report in reports)
    if by_island:
        for report in reports:
            if report["return_mean"] is not None:
                row[f"island{report['island']}/return_mean"] = report["return_mean"]
                row[f"island{report['island']}/return_max"] = report["return_max"]
    return row


def _with_eval_steps(row: Row, reports: Sequence[ValidationReport]) -> Row:
    steps = sum(report["env_steps"] for report in reports)
    return row | {"eval_steps": row.get("eval_steps", 0) + steps}


def with_initial_evaluation(row: Row, reports: Sequence[ValidationReport]) -> Row:
    """The first row also has the evaluation that came before its generation."""
    row = _with_eval_steps(row, reports)
    best = best_of(score for report in reports for score in report["returns"])
    return row if best is None else row | {"initial_eval_return": best}


def with_rate(row: Row, previous: Row) -> Row:
    steps = simulated_steps(row) - simulated_steps(previous)
    seconds = max(row["seconds"] - previous["seconds"], 1e-6)
    return row | {"steps_per_second": round(steps / seconds, 1)}


def evaluated_row(row: Row, reports: Sequence[ValidationReport], by_island: bool) -> Row:
    """With each island's validation return, and the highest of those with its metrics."""
    row = _with_eval_steps(row, reports)
    bests = [best_of(report["returns"]) for report in reports]
    if None in bests:
        row["eval_failed"] = bests.count(None)
    if _known(bests):
        row["eval_return"] = max(_known(bests))
        row |= reports[bests.index(row["eval_return"])]["metrics"]
    if by_island:
        for report, best in zip(reports, bests, strict=True):
            if best is not None:
                row[f"island{report['island']}/eval_return"] = best
    return row
