"""Keeps a run's folder, dashboards and progress display up to date."""

import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing

from neuroevo.runs.archive import SavedArchive, read_archive
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.clip import film_best
from neuroevo.runs.folder import RunFolder
from neuroevo.runs.loggers import Logger
from neuroevo.runs.metrics import MetricsFile, Row, before_training, first_row, read_metrics
from neuroevo.runs.policies import RecordedPolicy, save_policies
from neuroevo.runs.progress import Progress
from neuroevo.runs.summary import SUMMARY, Summary, read_summary, write_summary
from neuroevo.settings.config import Config
from neuroevo.settings.registry import LOGGERS
from neuroevo.system.console import live_text
from neuroevo.system.lazy import find

# With --log-every 0, dashboards get each of the first generations, and then at most one per gap.
UNTHINNED_GENERATIONS = 100
THINNED_GAP = 0.1  # seconds


class Recorder:
    def __init__(
        self, folder: RunFolder, config: Config, loggers: Collection[str], start: Row | None
    ) -> None:
        """Continues after `start`, the checkpoint's row, and drops what was recorded past it."""
        self.run_folder = folder
        self.folder = folder.location
        self.finished = False
        self.may_have_summary = True  # of an earlier stop, which the next generation outdates
        self.config = config
        self.saved_at = time.monotonic()
        self.logged: Row = start or {"generation": 0, "seconds": 0.0}
        self.last_logged_in: dict[str, int] = {}  # the generation, for each name from a callback
        self.loggers: list[Logger] = []
        with ExitStack() as stack:
            self.metrics = stack.enter_context(closing(MetricsFile(self.folder)))
            self.metrics.rewind(start)
            for name in loggers:
                logger = find(LOGGERS[name].logger)(self.folder, config, self.logged["generation"])
                self.loggers.append(logger)
                stack.callback(self._close_logger, logger)
                if start:
                    self._catch_up(logger, start)
            self.progress = Progress(config, start, stack.enter_context(live_text()))
            self.close = stack.pop_all().close

    def _close_logger(self, logger: Logger) -> None:
        logger.close(self.finished)

    def _catch_up(self, logger: Logger, start: Row) -> None:
        """Sends the rows up to the checkpoint's that the dashboard has lost or never had."""
        kept = logger.kept
        initial = before_training(first_row(self.folder))
        if initial and kept == 0:
            logger.log(initial)
        if kept < start["generation"] - 1:
            for row in read_metrics(self.folder)[:-1]:
                if row["generation"] > kept and self._is_due(row):
                    logger.log(row)
        if kept < start["generation"]:
            logger.log(start)

    def _log(self, row: Row) -> None:
        for logger in self.loggers:
            logger.log(row)
        self.logged = row

    def _log_additions(self, row: Row) -> None:
        """Sends the row, or what it has gained since it was sent."""
        if self.logged["generation"] != row["generation"]:
            self._log(row)
            return
        added = [name for name in row if name not in self.logged]
        if added:
            for logger in self.loggers:
                logger.log({name: row[name] for name in ("generation", "env_steps", *added)})
            self.logged = row

    def _is_due(self, row: Row) -> bool:
        if "eval_return" in row:
            return True
        if self.config.log_every:
            return row["generation"] % self.config.log_every == 0
        gap = abs(row["seconds"] - self.logged["seconds"])
        return row["generation"] <= UNTHINNED_GENERATIONS or gap >= THINNED_GAP

    def record(self, row: Row, best_return: float, last: bool) -> None:
        """Records a generation's row. The `last` one reaches the dashboards through `finish`."""
        self.run_folder.require_in_place()
        if self.may_have_summary:
            (self.folder / SUMMARY).unlink(missing_ok=True)
            self.may_have_summary = False
        self.metrics.append(row)
        initial = before_training(row)
        if initial:  # a dashboard has this as the start of its curve
            self._log(initial)
        if not last and self._is_due(row):
            self._log(row)
        self.progress.update(row, best_return)

    def amend(self, row: Row, names: Collection[str]) -> None:
        """Takes the last row again, with these values from callbacks.

        The dashboards thin them as they do the rest, but get any that is not logged every time.
        """
        self.run_folder.require_in_place()
        self.metrics.replace_last(row)
        is_sparse = any(self.last_logged_in.get(name) != row["generation"] - 1 for name in names)
        self.last_logged_in.update(dict.fromkeys(names, int(row["generation"])))
        if is_sparse or self.logged["generation"] == row["generation"]:
            self._log_additions(row)

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.config.checkpoint_every

    def save(
        self, checkpoint: Checkpoint, front: Sequence[RecordedPolicy], last: RecordedPolicy
    ) -> None:
        self.metrics.sync()  # the checkpoint must never be ahead of the metrics
        self.run_folder.require_in_place()
        checkpoint.save(self.folder)
        self.save_policies(front, last)
        self.saved_at = time.monotonic()

    def save_policies(self, front: Sequence[RecordedPolicy], last: RecordedPolicy) -> None:
        self.run_folder.require_in_place()
        save_policies(self.folder, front, last)

    def save_archive(self, archive: SavedArchive | None) -> None:
        if archive:
            self.run_folder.require_in_place()
            archive.save(self.folder)

    def log_archive(self, row: Row) -> None:
        """Sends the dashboards the heat map or the front, if the run has several answers."""
        archive = read_archive(self.folder) if self.loggers else None
        if archive and len(archive) > 1:
            from neuroevo.runs.archive_plot import archive_picture

            picture = archive_picture(archive)
            for logger in self.loggers:
                logger.log_picture("archive", picture, row)

    def finish(self, row: Row, best: RecordedPolicy | None) -> None:
        """Records the last row again, with the evaluation that the stop may have added."""
        self.run_folder.require_in_place()
        self.metrics.rewind(row)
        self.finished = True
        self._log_additions(row)
        if best is None:
            return
        for logger in self.loggers:
            logger.log_policy(best, row)
        gif = film_best(self.folder, self.config) if self.config.clip else None
        if gif:
            for logger in self.loggers:
                logger.log_clip(gif, row)

    def finalize(self, summary: Summary) -> None:
        """Writes the summary, unless it has no test and the one saved at this generation stands."""
        self.run_folder.require_in_place()
        if not summary["test_episodes"] and read_summary(self.folder, summary["generation"]):
            return
        write_summary(self.folder, summary)
        for logger in self.loggers:
            logger.log_summary(summary)
