"""The one loop: ask, evaluate, tell, record. Every rank runs it, on the islands that it holds."""

import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from neuroevo.errors import TrainingError
from neuroevo.evaluation.batch_evaluator import BatchEvaluator
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.settings.config import TIME_LIMIT_REACHED
from neuroevo.system.activity import listening
from neuroevo.system.console import say
from neuroevo.training.callbacks import Callback, Callbacks
from neuroevo.training.checkpointer import Checkpointer
from neuroevo.training.exchange import Exchange, RankReport
from neuroevo.training.held_out import HeldOut
from neuroevo.training.islands import Islands
from neuroevo.training.migration import Migration
from neuroevo.training.pacing import OutOfTime, Pacing
from neuroevo.training.race import dropouts
from neuroevo.training.reports import (
    HeldOutReport,
    IslandReport,
    best_of,
    evaluated_row,
    generation_row,
    with_initial_evaluation,
    with_rate,
)
from neuroevo.training.scores import Scorer
from neuroevo.training.watchdog import Watchdog


class Start(NamedTuple):
    """Where a run stands before its next generation."""

    row: Row | None  # the last generation's
    records: list[float]  # each island's best held-out return
    env_steps: int  # a distillation spends some before its first generation
    seconds: float
    stop_reason: str | None = None  # if the run stays stopped, and is only tested again


class Stop(NamedTuple):
    reason: str
    row: Row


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
        try:
            reason = self._loop(Callbacks(callbacks, self.islands, self.exchange))
        except OutOfTime as cut:
            reason = self._after_a_cut(cut)
        except BaseException as error:
            self.checkpointer.save_after(error)
            raise
        row = self.checkpointer.whole.row
        assert row is not None
        self.checkpointer.save()
        return Stop(reason, self._finish(row))

    def _loop(self, callbacks: Callbacks) -> str:
        row = self.start.row
        if row is None and self.start.env_steps:  # from here on the run needs no teacher
            self.checkpointer.save()
        reason = self.start.stop_reason or self.config.stop_reason(row)
        while not reason:
            row, checkpoint_is_due = self._generation(row)
            self.checkpointer.mark(row)
            reason = self.config.stop_reason(row)
            if self.recorder:
                self.recorder.record(row, max(self.records), last=reason is not None)
            if checkpoint_is_due:
                self.checkpointer.save()

            answer = callbacks.call(row)
            if answer["logged"]:
                row = row | answer["logged"]
                self.checkpointer.mark(row)
                if self.recorder:
                    self.recorder.amend(row, answer["logged"])
                if checkpoint_is_due:
                    self.checkpointer.save()
            if answer["stop"]:
                reason = reason or "stopped by a callback"
        return reason

    def _after_a_cut(self, cut: OutOfTime) -> str:
        if self.checkpointer.whole.row is None:
            raise TrainingError(
                f"the time limit came before the first generation had ended ({cut}). Raise "
                "--time-limit, or lower --population, --episodes, --eval-episodes or "
                "--max-episode-steps."
            )
        say(f"the time limit cuts short {cut}")
        self.checkpointer.undo()
        return TIME_LIMIT_REACHED

    def _watching(self, work: str, may_cut: bool = True) -> AbstractContextManager[None]:
        """Ranks must agree on where a run stops, so only a lone one cuts a generation short."""
        deadline = math.inf
        if may_cut and self.config.time_limit and self.exchange.layout.ranks == 1:
            deadline = self.began + self.config.time_limit
        show = self.recorder.progress.update_within if self.recorder else None
        return listening(Pacing(work, show, deadline))

    def _generation(self, previous: Row | None) -> tuple[Row, bool]:
        """Gives its row, and whether a checkpoint is due."""
        config = self.config
        done = previous["generation"] if previous else 0
        generation = done + 1
        if (config.restart_after or config.auto_restart) and config.evaluates_after(done):
            leader = self.records.index(max(self.records)) if config.islands > 1 else None
            self.islands.help_stalled(done, spared=leader)

        initial = []
        if previous is None:
            with self._watching("the evaluation before generation 1"):
                initial = self.exchange.of_all_islands(self._evaluate_held_out())
        with self._watching(f"generation {generation}"):
            own_reports = self._train(generation)
        held_out = []
        if config.evaluates_after(generation):
            with self._watching(f"the evaluation after generation {generation}", may_cut=False):
                held_out = self._evaluate_held_out()
        whole = self._share(own_reports, held_out)
        reports = whole["islands"]
        self.watchdog.check(reports, generation, max(self.records), self.evaluator.route.overflow)
        steps_before = previous["env_steps"] if previous else self.start.env_steps
        row = generation_row(
            generation, steps_before, reports, whole["seconds"], by_island=config.islands > 1
        )
        if initial:
            row = with_initial_evaluation(row, initial)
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
        seconds_before = previous["seconds"] if previous else self.start.seconds
        return with_rate(row, steps_before, seconds_before), whole["checkpoint_is_due"]

    def _train(self, generation: int) -> list[IslandReport]:
        """Asks, evaluates and tells. The device has all of that to do before the host waits."""
        islands = self.islands
        if not islands.running:
            self.exchange.of_whole_island([])
            return []
        if not self.scorer or len(self.scorer.indices) != len(islands.running):
            self.scorer = Scorer(islands.running, self.exchange, self.config.episodes)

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
        before = islands.searches.location()
        islands.learn(fitness, totals)

        if not self.exchange.speaks:
            return []
        self.evaluator.route.expect(lambda: islands.training_seeds(generation + 1))
        restarts = [island.standing.restarts for island in islands.running]
        return self.scorer.reports(totals, before, islands.searches.location(), restarts)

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
            with self._watching("the last evaluation", may_cut=False):
                whole = self._share([], self._evaluate_held_out())
            row = self._note_evaluation(row | {"seconds": whole["seconds"]}, whole["held_out"])
            self.checkpointer.save_policies(row)
        if self.recorder:
            self.recorder.finish(row, self.checkpointer.archive.best)
        return row
