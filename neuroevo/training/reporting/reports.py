"""What each island reports of a generation, and the row of metrics that is made of that."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NotRequired, TypedDict

from neuroevo.runs.formats.schema import prefixed
from neuroevo.runs.metrics import Row, simulated_steps
from neuroevo.settings.config import Config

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
    paid_for_survival: NotRequired[bool]  # whether any episode had a survival bonus
    contact_overflow: NotRequired[str | None]  # as in `Evaluation`
    settings: NotRequired[dict[str, float]]  # those that population-based training may change


class ValidationReport(TypedDict):
    island: int
    env_steps: int
    episodes: int  # fewer than --eval-episodes if the time limit left no room for those
    returns: list[float]  # of each candidate; NaN where one failed
    deviations: list[float]  # of each candidate's episodes' returns
    metrics: dict[str, float]  # of the best candidate, if no island of its rank did better


class RankReport(TypedDict):
    """What a rank tells the others after a generation."""

    islands: list[IslandReport]
    validation: list[ValidationReport]
    restarts: int
    seconds: float
    checkpoint_is_due: bool
    cut: str  # how far its validation had got when the time limit cut it; empty if it ended


def merge_reports(ranks: Sequence[RankReport]) -> RankReport:
    """Combines the ranks' reports into one for the run. Rank 0 decides for all when to save."""
    return RankReport(
        islands=[report for rank in ranks for report in rank["islands"]],
        validation=[report for rank in ranks for report in rank["validation"]],
        restarts=sum(rank["restarts"] for rank in ranks),
        # A rank's clock runs on while it waits for another to compile.
        seconds=min(rank["seconds"] for rank in ranks),
        checkpoint_is_due=ranks[0]["checkpoint_is_due"],
        cut=max(rank["cut"] for rank in ranks),
    )


def best_of(returns: Iterable[float]) -> float | None:
    """Returns the highest finite return, or None if there is none."""
    return max(filter(math.isfinite, returns), default=None)


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def generation_row(previous: Row, run: RankReport, by_island: bool) -> Row:
    """Makes the next row. Its means count each island once, and `by_island` adds each one's."""
    reports = run["islands"]
    row: Row = {
        "generation": previous["generation"] + 1,
        "env_steps": previous["env_steps"] + sum(report["env_steps"] for report in reports),
        "eval_steps": previous.get("eval_steps", 0),
        "seconds": run["seconds"],
        "return_mean": statistics.fmean(_known(report["return_mean"] for report in reports)),
        "return_max": max(_known(report["return_max"] for report in reports)),
        "return_min": min(_known(report["return_min"] for report in reports)),
        "failed": sum(report["failed"] for report in reports),
        "restarts": run["restarts"],
    }
    for name in dict.fromkeys(name for report in reports for name in report["diagnostics"]):
        values = _known(report["diagnostics"].get(name) for report in reports)
        row[name] = statistics.fmean(values)
    if by_island:
        for report in reports:
            if report["return_mean"] is not None:
                row[f"island{report['island']}/return_mean"] = report["return_mean"]
                row[f"island{report['island']}/return_max"] = report["return_max"]
            row |= prefixed(f"island{report['island']}/", report.get("settings", {}))
    return row


def _with_eval_steps(row: Row, reports: Sequence[ValidationReport]) -> Row:
    steps = sum(report["env_steps"] for report in reports)
    return row | {"eval_steps": row.get("eval_steps", 0) + steps}


def with_initial_validation(row: Row, reports: Sequence[ValidationReport]) -> Row:
    """Adds the validation before training to the first row."""
    row = _with_eval_steps(row, reports)
    best = best_of(score for report in reports for score in report["returns"])
    return row if best is None else row | {"initial_eval_return": best}


def with_rate(row: Row, previous: Row) -> Row:
    steps = simulated_steps(row) - simulated_steps(previous)
    seconds = max(row["seconds"] - previous["seconds"], 1e-6)
    return row | {"steps_per_second": round(steps / seconds, 1)}


def with_validation(row: Row, reports: Sequence[ValidationReport], config: Config) -> Row:
    """Adds each island's validation return, and the highest of those with its metrics."""
    row = _with_eval_steps(row, reports)
    episodes = min(report["episodes"] for report in reports)
    if episodes < config.eval_episodes:
        row["eval_episodes"] = episodes
    bests = [best_of(report["returns"]) for report in reports]
    if None in bests:
        row["eval_failed"] = bests.count(None)
    if _known(bests):
        row["eval_return"] = max(_known(bests))
        row |= reports[bests.index(row["eval_return"])]["metrics"]
    if config.searches > 1:
        for report, best in zip(reports, bests, strict=True):
            if best is not None:
                row[f"island{report['island']}/eval_return"] = best
    return row
