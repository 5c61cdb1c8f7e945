"""The training loop: step, validate, record, save, stop. Every rank runs it on its own islands."""

from collections.abc import Sequence
from contextlib import suppress

from neuroevo.errors import TrainingError
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.settings.groups import TIME_LIMIT_REACHED
from neuroevo.system.console import say
from neuroevo.training.callbacks import Callback, run_callbacks
from neuroevo.training.checkpointer import Checkpointer
from neuroevo.training.islands.islands import Islands
from neuroevo.training.islands.migration import Migration
from neuroevo.training.islands.pbt import exploit_and_explore
from neuroevo.training.islands.racing import dropouts
from neuroevo.training.islands.validation import validate_in_time, validate_untrained
from neuroevo.training.pacing import OutOfTime, Timer
from neuroevo.training.reporting.reports import (
    IslandReport,
    RankReport,
    generation_row,
    merge_reports,
    with_initial_validation,
    with_rate,
    with_validation,
)
from neuroevo.training.reporting.watchdog import Watchdog


class Trainer:
    """Trains on from `row`, which is the last generation's row of metrics or else generation 0's.

    `recorder` is None on the ranks that write no folder.
    """

    def __init__(self, islands: Islands, recorder: Recorder | None, row: Row) -> None:
        self.context = islands.context
        self.config = islands.context.config
        self.islands = islands
        self.learner = islands.learner
        self.recorder = recorder
        self.checkpointer = Checkpointer(islands, recorder, row)
        self.watchdog = Watchdog(self.config)
        show = recorder.progress.update_within if recorder else None
        self.timer = Timer(row["seconds"], self.config.time_limit, show)

    def run(self, callbacks: Sequence[Callback], reason: str | None = None) -> tuple[str, Row]:
        """Trains until there is a reason to stop, and returns that with the last row.

        However it ends, the last complete generation is saved.
        """
        try:
            reason = reason or self._loop(callbacks)
        except OutOfTime as cut:
            reason = self._drop_generation(cut)
        except BaseException as error:
            self.checkpointer.save_after(error)
            raise
        self.checkpointer.save()
        return reason, self._finish(self.checkpointer.row)

    def _loop(self, callbacks: Sequence[Callback]) -> str:
        row = self.checkpointer.row
        has_callbacks = any(self.context.exchange.group.all_gather(bool(callbacks)))
        if row["env_steps"] and not row["generation"]:  # keep what the learner's preparation cost
            self.checkpointer.save()
        reason = self.config.stop_reason(row) if row["generation"] else None
        while not reason:
            row, checkpoint_is_due = self._iterate(row)
            self.checkpointer.mark(row)
            reason = self.config.stop_reason(row)
            if self.recorder:
                self.recorder.record(row, self.islands.best_return, last=reason is not None)
            if checkpoint_is_due:
                self.checkpointer.save()
            if not has_callbacks:
                continue

            asks_to_stop, logged = run_callbacks(callbacks, self.islands, row)
            if logged:
                row = row | logged
                self.checkpointer.mark(row)
                if self.recorder:
                    self.recorder.amend(row, logged)
                if checkpoint_is_due:
                    self.checkpointer.save()
            if asks_to_stop:
                reason = reason or "stopped by a callback"
        return reason

    def _iterate(self, previous: Row) -> tuple[Row, bool]:
        """Runs one generation. Returns its row, and whether a checkpoint is due."""
        config = self.config
        islands = self.islands
        generation = previous["generation"] + 1
        islands.hand_over(previous["generation"])
        islands.help_stalled(previous["generation"])
        initial = validate_untrained(islands, self.timer) if generation == 1 else []

        is_alone = self.context.exchange.group.size == 1  # ranks wait for each other in a step
        with self.timer.watch_generation(generation, may_cut=is_alone):
            reports = self.learner.step(generation)
        report = self._validate_and_gather(
            islands.with_difficulties(reports), config.validates_after(generation)
        )
        islands.follow_curriculum(report["islands"])
        self.watchdog.check(report["islands"], generation, islands.best_return)

        row = generation_row(previous, report, by_island=config.searches > 1)
        row = self._note_validation(with_initial_validation(row, initial), report)
        if self.learner.migrates and config.migrates_after(generation, len(report["islands"])):
            env_steps, row["migrations"] = Migration(islands, generation, report["islands"]).run()
            row["env_steps"] += env_steps
        validation = report["validation"]
        if config.races_after(generation):
            stopping = dropouts(validation, islands.best_returns, config.race_share)
            islands.retire(stopping)
            validation = [each for each in validation if each["island"] not in stopping]
        if config.runs_pbt_after(generation):
            leaders = exploit_and_explore(islands, validation, generation)
            row |= {f"island{island}/copied": leader for island, leader in leaders.items()}
        return with_rate(row, previous), report["checkpoint_is_due"]

    def _validate_and_gather(self, reports: list[IslandReport], validates: bool) -> RankReport:
        """Returns one report for all ranks. If any runs out of time, all raise OutOfTime."""
        exchange = self.context.exchange
        validation = []
        cut = ""
        if validates and exchange.is_leader:
            try:
                validation = validate_in_time(self.islands, self.timer)
            except OutOfTime as error:
                cut = str(error)
        local = RankReport(
            islands=reports if exchange.is_leader else [],
            validation=validation,
            restarts=self.islands.restarts if exchange.is_leader else 0,
            seconds=self.timer.seconds,
            checkpoint_is_due=self.recorder is not None and self.recorder.checkpoint_is_due,
            cut=cut,
        )
        report = merge_reports(exchange.group.all_gather(local))
        if report["cut"]:
            raise OutOfTime(report["cut"])
        return report

    def _note_validation(self, row: Row, report: RankReport) -> Row:
        if report["validation"]:
            row = with_validation(row, report["validation"], self.config)
            self.islands.note_validation(report["validation"], row)
        return row

    def _drop_generation(self, cut: OutOfTime) -> str:
        if not self.checkpointer.row["generation"]:
            raise TrainingError(
                f"the time limit came before the first generation had ended ({cut}). Raise "
                "--time-limit, or lower --population, --episodes or --max-episode-steps."
            )
        say(f"the time limit cuts short {cut}")
        self.checkpointer.undo()
        return TIME_LIMIT_REACHED

    def _finish(self, row: Row) -> Row:
        """Validates a run that stopped between validations. Its checkpoint leaves that out."""
        if not self.config.validates_after(row["generation"]):
            with suppress(OutOfTime):
                report = self._validate_and_gather([], validates=True)
                row = self._note_validation(row | {"seconds": report["seconds"]}, report)
                self.checkpointer.save_policies(row)
        if self.recorder:
            self.recorder.finish(row, self.checkpointer.front.best)
        return row
