"""The one loop: ask, evaluate, tell, record. Every rank runs it, on the islands that it holds."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from neuroevo.errors import TrainingError
from neuroevo.evaluation.simulator import Simulator
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.settings.config import TIME_LIMIT_REACHED
from neuroevo.system import clock
from neuroevo.system.activity import listening
from neuroevo.system.console import counted, say
from neuroevo.training.callbacks import Callback, Callbacks
from neuroevo.training.checkpointer import Checkpointer
from neuroevo.training.exchange import Exchange, RankReport
from neuroevo.training.fitness import Scorer
from neuroevo.training.islands.islands import Islands
from neuroevo.training.islands.migration import Migration
from neuroevo.training.islands.racing import dropouts
from neuroevo.training.islands.validation import Validation
from neuroevo.training.pacing import NO_DEADLINE, Deadline, OutOfTime, Pacing
from neuroevo.training.reporting.reports import (
    IslandReport,
    ValidationReport,
    best_of,
    evaluated_row,
    generation_row,
    with_initial_evaluation,
    with_rate,
)
from neuroevo.training.reporting.watchdog import Watchdog

# A batch may run past the time limit by a share of that, or by a least number of seconds.
GRACE_SHARE = 0.1
LEAST_GRACE = 1.0
FIRST_GRACE = 10.0  # seconds for the first generation, without which the run has nothing
INITIAL_SHARE = 0.25  # of the time limit, for the validation before training, which is only logged


class Start(NamedTuple):
    """Where a run stands before its next generation."""

    row: Row | None  # the last generation's
    records: list[float]  # each island's best validation return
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
        simulator: Simulator,
        exchange: Exchange,
        checkpointer: Checkpointer,
        recorder: Recorder | None,
        start: Start,
    ) -> None:
        self.config = islands.config
        self.islands = islands
        self.simulator = simulator
        self.exchange = exchange
        self.checkpointer = checkpointer
        self.recorder = recorder
        self.watchdog = Watchdog(self.config)
        self.start = start
        self.records = list(start.records)
        self.began = clock.now() - start.seconds
        self.validation = Validation(islands, simulator)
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
                "--time-limit, or lower --population, --episodes or --max-episode-steps."
            )
        say(f"the time limit cuts short {cut}")
        self.checkpointer.undo()
        return TIME_LIMIT_REACHED

    def _deadline(self, least_grace: float = LEAST_GRACE) -> Deadline:
        limit = self.config.time_limit
        if not limit:
            return NO_DEADLINE
        return Deadline(self.began + limit, max(GRACE_SHARE * limit, least_grace))

    def _watching(self, work: str, deadline: Deadline) -> AbstractContextManager[None]:
        show = self.recorder.progress.update_within if self.recorder else None
        return listening(Pacing(work, show, deadline))

    def _generation(self, previous: Row | None) -> tuple[Row, bool]:
        """Gives its row, and whether a checkpoint is due."""
        config = self.config
        previous = previous or {
            "generation": 0,
            "env_steps": self.start.env_steps,
            "seconds": self.start.seconds,
        }
        done = previous["generation"]
        generation = done + 1
        if (config.restart_after or config.auto_restart) and config.evaluates_after(done):
            leader = self.records.index(max(self.records)) if config.islands > 1 else None
            self.islands.help_stalled(done, spared=leader)

        initial = (
            [] if done else self.exchange.all_gather_by_island(self._validate_before_training())
        )
        deadline = self._deadline(LEAST_GRACE if done else FIRST_GRACE)
        if self.exchange.layout.ranks > 1:  # which wait for each other inside a generation
            deadline = NO_DEADLINE
        with self._watching(f"generation {generation}", deadline):
            own_reports = self._train(generation)
        whole = self._validate_and_share(own_reports, config.evaluates_after(generation))
        reports = whole["islands"]
        self.watchdog.check(reports, generation, max(self.records), self.simulator.backend.overflow)
        row = generation_row(previous, reports, whole["seconds"], by_island=config.islands > 1)
        if initial:
            row = with_initial_evaluation(row, initial)
        if whole["validation"]:
            row = self._note_evaluation(row, whole["validation"])

        migrates = len(reports) > 1 and config.migration_every > 0
        if migrates and generation % config.migration_every == 0:
            migration = Migration(self.islands, self.simulator, self.exchange, generation, reports)
            migrated = migration.run()
            row["env_steps"] += migrated.env_steps
            row["migrations"] = migrated.islands
        if config.races_after(generation):
            self.islands.retire(dropouts(whole["validation"], self.records, config.race_share))
        return with_rate(row, previous), whole["checkpoint_is_due"]

    def _train(self, generation: int) -> list[IslandReport]:
        """Asks, evaluates and tells. The device has all of that to do before the host waits."""
        islands = self.islands
        if not islands.running:
            self.exchange.all_gather_shards([])
            return []
        if not self.scorer or len(self.scorer.indices) != len(islands.running):
            self.scorer = Scorer(islands.running, self.exchange, self.config.episodes)

        scores = []
        share = self.scorer.own_share(islands.ask())
        if share:
            seeds = islands.training_seeds(generation)
            horizon = self.config.training_horizon
            evaluation = self.simulator.evaluate(
                share, islands.normalizers.scaling, seeds, horizon, measured=False
            )
            scores = self.scorer.own_scores(share, evaluation)
        fitness, chunk_totals = self.exchange.all_gather_shards(scores)
        totals = self.scorer.island_totals(chunk_totals)
        before = islands.searches.location()
        islands.learn(fitness, totals)

        if not self.exchange.is_leader:
            return []
        self.simulator.backend.expect(lambda: islands.training_seeds(generation + 1))
        restarts = [island.stagnation.restarts for island in islands.running]
        return self.scorer.reports(totals, before, islands.searches.location(), restarts)

    def _validate_before_training(self) -> list[ValidationReport]:
        """Gives up at once if it would take much of the time limit."""
        deadline = NO_DEADLINE
        if self.config.time_limit:
            deadline = Deadline(-math.inf, max(INITIAL_SHARE * self.config.time_limit, LEAST_GRACE))
        with suppress(OutOfTime), self._watching("the evaluation before training", deadline):
            return self.validation.play() if self.exchange.is_leader else []
        return []

    def _validate(self) -> list[ValidationReport]:
        """Raises OutOfTime, unless the run has no policy yet. Then it plays fewer episodes."""
        deadline = self._deadline()
        try:
            with self._watching("the evaluation", deadline):
                return self.validation.play()
        except OutOfTime as cut:
            if max(self.records) > -math.inf:
                raise
            share = deadline.grace / cut.projected_seconds
        episodes = max(int(share * self.config.eval_episodes), 1)
        say(f"the time limit leaves room for only {counted(episodes, 'validation episode')}")
        return self.validation.play(episodes)

    def _validate_and_share(self, reports: list[IslandReport], validates: bool) -> RankReport:
        """Gathers every rank's reports. If one runs out of time, all raise OutOfTime."""
        validation = []
        cut = ""
        try:
            validation = self._validate() if validates and self.exchange.is_leader else []
        except OutOfTime as error:
            cut = str(error)
        own = RankReport(
            islands=reports,
            validation=validation,
            seconds=round(clock.now() - self.began, 6),
            checkpoint_is_due=self.checkpointer.is_due,
            cut=cut,
        )
        whole = self.exchange.whole_report(own)
        if whole["cut"]:
            raise OutOfTime(whole["cut"])
        return whole

    def _note_evaluation(self, row: Row, validation: list[ValidationReport]) -> Row:
        row = evaluated_row(row, validation, by_island=self.config.islands > 1)
        episodes = min((report["episodes"] for report in validation), default=math.inf)
        if episodes < self.config.eval_episodes:
            row["eval_episodes"] = episodes
        for report in validation:
            index = report["island"]
            best = best_of(report["returns"])
            if best is not None:
                self.records[index] = max(self.records[index], best)
        self.validation.note(validation, row)
        return row

    def _finish(self, row: Row) -> Row:
        """A stop between evaluations adds one. A resumed run is as if it had not been made."""
        if not self.config.evaluates_after(row["generation"]):
            with suppress(OutOfTime):
                whole = self._validate_and_share([], validates=True)
                row = self._note_evaluation(
                    row | {"seconds": whole["seconds"]}, whole["validation"]
                )
                self.checkpointer.save_policies(row)
        if self.recorder:
            self.recorder.finish(row, self.checkpointer.archive.best)
        return row
