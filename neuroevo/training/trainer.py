"""The one loop: ask, evaluate, tell, record. Every rank runs it, on the islands that it holds."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from neuroevo.evaluation.batch_evaluator import BatchEvaluator
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.training.checkpointer import Checkpointer
from neuroevo.training.exchange import Exchange, RankReport
from neuroevo.training.held_out import HeldOut
from neuroevo.training.islands import Islands
from neuroevo.training.migration import Migration
from neuroevo.training.race import dropouts
from neuroevo.training.reports import (
    HeldOutReport,
    IslandReport,
    best_of,
    evaluated_row,
    generation_row,
)
from neuroevo.training.scores import Scorer
from neuroevo.training.watchdog import Watchdog

Callback = Callable[[Row], Any]


class Start(NamedTuple):
    """Where a run stands before its next generation."""

    row: Row | None  # the last generation's
    records: list[float]  # each island's best held-out return
    env_steps: int  # a distillation spends some before its first generation
    seconds: float


class Stop(NamedTuple):
    reason: str
    row: Row


def _says_stop(answer: Any) -> bool:
    """True as Python, NumPy or torch spells it. Any other value may be there by accident."""
    if getattr(answer, "shape", None) == ():
        answer = answer.item()
    return answer is True


class Trainer:
    def __init__(
        self,
        islands: Islands,
        evaluator: BatchEvaluator,
        exchange: Exchange,
        checkpointer: Checkpointer,
        recorder: Recorder | None,
        start: Start,
    ) -> None:
        self.config = islands.config
        self.islands = islands
        self.evaluator = evaluator
        self.exchange = exchange
        self.checkpointer = checkpointer
        self.recorder = recorder
        self.watchdog = Watchdog(self.config)
        self.start = start
        self.records = list(start.records)
        self.began = time.perf_counter() - start.seconds
        self.held_out = HeldOut(islands, evaluator)
        self.scorer: Scorer | None = None

    def run(self, callbacks: Sequence[Callback]) -> Stop:
        """Trains until a stop rule holds. However it ends, the last whole generation is saved."""
        row = self.start.row
        reason = self.config.stop_reason(row)
        try:
            if row is None and self.start.env_steps:  # from here on the run needs no teacher
                self.checkpointer.save()
            has_callbacks = self.exchange.anyone(bool(callbacks))
            while not reason:
                row, checkpoint_is_due = self._generation(row)
                self.checkpointer.mark(row)
                reason = self.config.stop_reason(row)
                if self.recorder:
                    self.recorder.record(row, max(self.records), last=reason is not None)
                if checkpoint_is_due:
                    self.checkpointer.save()
                answers = [_says_stop(callback(dict(row))) for callback in callbacks]
                if has_callbacks and self.exchange.anyone(any(answers)):
                    reason = reason or "stopped by a callback"
        except BaseException as error:
            self.checkpointer.save_after(error)
            raise
        assert row is not None
        self.checkpointer.save()
        return Stop(reason, self._finish(row))

    def _generation(self, previous: Row | None) -> tuple[Row, bool]:
        """Gives its row, and whether a checkpoint is due."""
        config = self.config
        done = previous["generation"] if previous else 0
        generation = done + 1
        if config.restart_after and config.evaluates_after(done):
            leader = self.records.index(max(self.records)) if config.islands > 1 else None
            self.islands.restart_stalled(done, spared=leader)

        own_reports = self._train(generation)
        held_out = self._evaluate_held_out() if config.evaluates_after(generation) else []
        whole = self._share(own_reports, held_out)
        reports = whole["islands"]
        self.watchdog.check(reports, generation, max(self.records))
        steps_before = previous["env_steps"] if previous else self.start.env_steps
        row = generation_row(
            generation, steps_before, reports, whole["seconds"], by_island=config.islands > 1
        )
        if whole["held_out"]:
            row = self._note_evaluation(row, whole["held_out"])

        migrates = len(reports) > 1 and config.migration_every > 0
        if migrates and generation % config.migration_every == 0:
            migration = Migration(self.islands, self.evaluator, self.exchange, generation, reports)
            migrated = migration.run()
            row["env_steps"] += migrated.env_steps
            row["migrations"] = migrated.islands
        if config.races_after(generation):
            self.islands.retire(dropouts(whole["held_out"], self.records, config.race_share))
        return row, whole["checkpoint_is_due"]

    def _train(self, generation: int) -> list[IslandReport]:
        """Asks, evaluates and tells. The device has all of that to do before the host waits."""
        islands = self.islands
        if not islands.running:
            self.exchange.of_whole_island([])
            return []
        if not self.scorer or len(self.scorer.indices) != len(islands.running):
            self.scorer = Scorer(islands.running, self.exchange, islands.device)

        scores = []
        share = self.scorer.own_share(islands.ask())
        if share:
            seeds = islands.training_seeds(generation)
            horizon = self.config.training_horizon
            evaluation = self.evaluator.evaluate(
                share, islands.normalizers.tables, seeds, horizon, measured=False
            )
            scores = self.scorer.own_scores(share, evaluation)
        fitness, chunk_totals = self.exchange.of_whole_island(scores)
        totals = self.scorer.island_totals(chunk_totals)
        islands.learn(fitness, totals)

        if not self.exchange.speaks:
            return []
        self.evaluator.route.expect(lambda: islands.training_seeds(generation + 1))
        return self.scorer.reports(totals)

    def _evaluate_held_out(self) -> list[HeldOutReport]:
        return self.held_out.play() if self.exchange.speaks else []

    def _share(self, reports: list[IslandReport], held_out: list[HeldOutReport]) -> RankReport:
        own = RankReport(
            islands=reports,
            held_out=held_out,
            seconds=round(time.perf_counter() - self.began, 6),
            checkpoint_is_due=self.checkpointer.is_due,
        )
        return self.exchange.whole_report(own)

    def _note_evaluation(self, row: Row, held_out: list[HeldOutReport]) -> Row:
        row = evaluated_row(row, held_out, by_island=self.config.islands > 1)
        for report in held_out:
            index = report["island"]
            best = best_of(report["returns"])
            if best is not None:
                self.records[index] = max(self.records[index], best)
        self.held_out.note(held_out, row)
        return row

    def _finish(self, row: Row) -> Row:
        """A stop between evaluations adds one. A resumed run is as if it had not been made."""
        if not self.config.evaluates_after(row["generation"]):
            whole = self._share([], self._evaluate_held_out())
            row = self._note_evaluation(row | {"seconds": whole["seconds"]}, whole["held_out"])
            self.checkpointer.save_policies(row)
        if self.recorder:
            self.recorder.finish(row, self.checkpointer.archive.best)
        return row
