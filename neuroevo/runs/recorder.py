"""Keeps a run's folder, dashboards and progress display up to date."""

import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.controllers.policy_file import BEST, LAST, save_policy
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.clip import film_best
from neuroevo.runs.folder import RunFolder
from neuroevo.runs.front import save_front
from neuroevo.runs.metrics import MetricsFile, Row, read_metrics
from neuroevo.runs.progress import Progress
from neuroevo.settings.config import Config

# With --log-every 0, dashboards get each of the first generations, and then at most one a gap.
UNTHINNED_GENERATIONS, THINNED_GAP = 100, 0.1


class Logger(Protocol):
    def log(self, row: Row) -> None: ...

    def log_policy(self, policy: Policy, row: Row) -> None: ...

    def log_clip(self, gif: Path, row: Row) -> None: ...

    def close(self) -> None: ...


class Recorder:
    def __init__(self, folder: RunFolder, config: Config, start: Row | None) -> None:
        """Continues after `start`, the checkpoint's row, and drops whatever was recorded past it."""
        self.folder, self.config = folder.location, config
        self.saved_at = time.monotonic()
        self.logged: Row = {"generation": 0, "seconds": 0.0}
        with ExitStack() as stack:
            self.metrics = stack.enter_context(closing(MetricsFile(self.folder)))
            self.metrics.rewind(start)
            self.loggers: list[Logger] = []
            generation = start["generation"] if start else 0
            if "tensorboard" in config.logger:
                from neuroevo.runs.loggers.tensorboard import TensorBoardLogger

                self.loggers.append(
                    stack.enter_context(closing(TensorBoardLogger(self.folder, config, generation)))
                )
                if start:
                    self._log(start)
            if "wandb" in config.logger:
                from neuroevo.runs.loggers.wandb import WandbLogger

                self.loggers.append(
                    wandb := stack.enter_context(
                        closing(WandbLogger(self.folder, config, generation))
                    )
                )
                for row in (
                    read_metrics(self.folder)[wandb.kept :] if wandb.kept < generation else ()
                ):
                    if self._is_due(row):
                        wandb.log(row)
            self.progress = stack.enter_context(closing(Progress(config, start)))
            self.close = stack.pop_all().close
        self.logged = start or self.logged

    def _log(self, row: Row) -> None:
        for logger in self.loggers:
            logger.log(row)
        self.logged = row

    def _is_due(self, row: Row) -> bool:
        if "eval_return" in row:
            return True
        if self.config.log_every:
            return row["generation"] % self.config.log_every == 0
        return (
            row["generation"] <= UNTHINNED_GENERATIONS
            or abs(row["seconds"] - self.logged["seconds"]) >= THINNED_GAP
        )

    def record(self, row: Row, best_return: float, last: bool) -> None:
        """The `last` row reaches the dashboards through `finish`."""
        self.metrics.append(row)
        if not last and self._is_due(row):
            self._log(row)
        self.progress.update(row, best_return if best_return > -math.inf else None)

    @property
    def checkpoint_is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.config.checkpoint_every

    def save(self, checkpoint: Checkpoint, kept: list[Policy], last: Policy) -> None:
        self.metrics.sync()  # the checkpoint must never be ahead of the metrics
        checkpoint.save(self.folder)
        self.save_policies(kept, last)
        self.saved_at = time.monotonic()

    def save_policies(self, kept: list[Policy], last: Policy) -> None:
        save_policy(last, self.folder / LAST)
        if kept:
            save_policy(kept[-1], self.folder / BEST)
        if front := [policy for policy in kept if isinstance(policy, TreePolicy)]:
            save_front(self.folder, front)

    def finish(self, row: Row, best: Policy | None) -> None:
        """Records the last row again, with the evaluation that the stop may have added."""
        self.metrics.rewind(row)
        if self.logged["generation"] != row["generation"]:
            self._log(row)
        elif "eval_return" in row.keys() - self.logged.keys():
            self._log(
                {name: row[name] for name in ("generation", *(row.keys() - self.logged.keys()))}
            )
        for logger in self.loggers if best else ():
            logger.log_policy(best, row)  # type: ignore[arg-type]
        if (
            self.config.clip
            and best
            and (gif := film_best(self.folder, self.config.max_episode_steps))
        ):
            for logger in self.loggers:
                logger.log_clip(gif, row)
