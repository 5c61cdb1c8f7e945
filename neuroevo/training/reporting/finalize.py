"""What follows a run's last generation: the test, summary.json, and advice if it did not learn."""

from contextlib import suppress
from pathlib import Path

from neuroevo.controllers.controller import Policy
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.metrics import Row, first_row, has_learned, read_metrics
from neuroevo.runs.recorder import Recorder
from neuroevo.runs.summary import UNTESTED, FinalScore, Summary
from neuroevo.system.activity import listening
from neuroevo.system.console import is_quiet, say
from neuroevo.training.context import RunContext
from neuroevo.training.islands.front import validation_return
from neuroevo.training.islands.islands import Islands
from neuroevo.training.pacing import Pacing
from neuroevo.training.reporting.diagnosis import diagnosis
from neuroevo.training.reporting.final_test import FinalTest


def _advise(context: RunContext, folder: Path, last: Row, best_return: float) -> None:
    """Says what looks wrong, if the run has neither learned nor reached its target."""
    config = context.config
    if is_quiet() or (config.target is not None and best_return >= config.target):
        return
    with suppress(*MALFORMED):  # metrics that were edited are no reason to fail a finished run
        if has_learned(first_row(folder), last, best_return, config.eval_episodes):
            return
        rows = read_metrics(folder)
        if not any("rescored" in row for row in rows):  # or its start was on another task
            say(diagnosis(rows, best_return, config, context.problem.controller.genes))


def finalize(
    islands: Islands, best: Policy | None, row: Row, stop_reason: str, recorder: Recorder | None
) -> None:
    """Scores any archive again, tests the best policy and writes the summary. All ranks call it."""
    context = islands.context
    group = context.exchange.group
    show = recorder.progress.update_within if recorder else None
    with listening(Pacing("scoring the archive", show)):
        archive = islands.saved_archive(row, rescores=True)
    if recorder:
        recorder.save_archive(archive)
        recorder.log_archive(row)
    tested = UNTESTED
    if group.rank == 0 and best and context.config.test_episodes != 0:
        tested = FinalTest(best, context.simulator, context.config, row).run(show)
    score: FinalScore = group.broadcast(tested)
    if not recorder:
        return
    summary: Summary = {
        **score,
        "eval_return": validation_return(best) if best else None,
        "best_generation": best.details["generation"] if best else None,
        "best_algo": best.details["algo"] if best else None,
        "generation": row["generation"],
        "env_steps": row["env_steps"],
        "seconds": row["seconds"],
        "stop_reason": stop_reason,
    }
    if archive:
        summary["archive"] = archive.metrics
        summary["archive_layout"] = archive.layout
    recorder.finalize(summary)
    if best and islands.learner.starts_untrained:
        _advise(context, recorder.folder, row, validation_return(best))
