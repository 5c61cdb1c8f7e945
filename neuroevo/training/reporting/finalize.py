"""What follows a run's last generation: the test, summary.json, and advice if it did not learn."""

from contextlib import suppress
from pathlib import Path

from neuroevo.controllers.policy import Policy
from neuroevo.evaluation.simulator import Simulator
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.formats.container import MALFORMED
from neuroevo.runs.metrics import Row, first_row, has_learned, read_metrics
from neuroevo.runs.recorder import Recorder
from neuroevo.runs.summary import UNTESTED, FinalScore, Summary
from neuroevo.system.console import is_quiet, say
from neuroevo.training.islands.archive import validation_return
from neuroevo.training.reporting.diagnosis import diagnosis
from neuroevo.training.reporting.final_test import FinalTest
from neuroevo.training.startup.plan import Plan
from neuroevo.training.trainer import Stop


def _advise(folder: Path, last: Row, best_return: float, plan: Plan) -> None:
    """A distillation is meant to keep its teacher's return, and a target says what is enough."""
    config = plan.config
    is_enough = config.target is not None and best_return >= config.target
    if is_quiet() or is_enough or config.algo == "distill":
        return
    with suppress(*MALFORMED):  # metrics that were edited are no reason to fail a finished run
        if has_learned(first_row(folder), last, best_return, config.eval_episodes):
            return
        rows = read_metrics(folder)
        if not any("rescored" in row for row in rows):  # or its start was on another task
            say(diagnosis(rows, best_return, config, plan.problem.controller.genes))


def finalize(
    stop: Stop,
    best: Policy | None,
    plan: Plan,
    simulator: Simulator,
    group: ProcessGroup,
    recorder: Recorder | None,
) -> None:
    """Every rank calls this together. Rank 0 plays the test."""
    own = UNTESTED
    if group.rank == 0 and best and plan.config.test_episodes != 0:
        show = recorder.progress.update_within if recorder else None
        own = FinalTest(best, simulator, plan.config, stop.row).run(show)
    score: FinalScore = group.broadcast(own)
    if not recorder:
        return
    summary: Summary = {
        **score,
        "eval_return": validation_return(best) if best else None,
        "best_generation": best.details["generation"] if best else None,
        "generation": stop.row["generation"],
        "env_steps": stop.row["env_steps"],
        "seconds": stop.row["seconds"],
        "stop_reason": stop.reason,
    }
    recorder.finalize(summary)
    if best:
        _advise(recorder.folder, stop.row, validation_return(best), plan)
