"""A run's folder, as Python sees it."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuroevo.controllers.controller import Controller, Policy
from neuroevo.controllers.policy_file import load, restore_policy
from neuroevo.errors import UserError
from neuroevo.runs.archive import SavedArchive, read_archive
from neuroevo.runs.folder import BEST, require_run
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.metrics import Row, read_metrics
from neuroevo.runs.summary import Summary, read_summary, score_text
from neuroevo.settings.config import Config
from neuroevo.settings.saved import resumed_config
from neuroevo.system.console import counted
from neuroevo.system.numbers import count_text, duration_text, return_text


class Entry:
    """A policy of a run's archive, with its mean return and its measures by name."""

    def __init__(self, archive: SavedArchive, number: int, controller: Controller | None) -> None:
        self.number = number  # for --entry
        self.eval_return = float(archive.returns[number])
        self.measures = {
            name: values[number] if values.ndim > 1 else float(values[number])
            for name, values in archive.measures.items()
        }
        self._archive = archive
        self._controller = controller

    @functools.cached_property
    def policy(self) -> Policy:
        policy = restore_policy(self._archive.stored_policy(self.number))
        if self._controller:
            self._controller.equip(policy)
        return policy

    def __repr__(self) -> str:
        return f"<entry {self.number}: return {return_text(self.eval_return)}, {self.measures}>"


@dataclass(frozen=True)
class Run:
    """A training run, as `train` returns it. `Run(path)` opens a saved one.

    It stands for its folder wherever a path is taken, and displays as a plot in a notebook.
    """

    path: Path
    stop_reason: str = ""  # stays empty for a saved run that has not finished
    last_row: Row = field(default_factory=dict, repr=False)
    rank: int = field(default=0, repr=False)  # under torchrun, of the process that got this
    _controller: Controller | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.stop_reason:
            return
        object.__setattr__(self, "path", Path(self.path).expanduser().absolute())
        require_run(self.path)
        if self.history:
            object.__setattr__(self, "last_row", self.history[-1])
            reason = self._config.stop_reason(self.last_row) or ""
            object.__setattr__(
                self, "stop_reason", self.summary["stop_reason"] if self.summary else reason
            )

    def __fspath__(self) -> str:
        return str(self.path)

    @functools.cached_property
    def _config(self) -> Config:
        return resumed_config(read_config(require_run(self.path)), {})

    @property
    def settings(self) -> dict[str, Any]:
        """The run's settings, as in config.toml."""
        return self._config.flat()

    @functools.cached_property
    def best(self) -> Policy:
        """The policy with the best validation return."""
        if not (self.path / BEST).exists():
            cause = "every validation failed" if self.stop_reason else "none is saved yet"
            raise UserError(f"the run in {self.path} has no best policy: {cause}")
        policy = load(self.path)
        if self._controller:
            self._controller.equip(policy)
        return policy

    @functools.cached_property
    def archive(self) -> list[Entry]:
        """The policies worth keeping, from the highest return down: cells, a front, or the best."""
        saved = read_archive(self.path)
        return [Entry(saved, each, self._controller) for each in range(len(saved))] if saved else []

    @functools.cached_property
    def history(self) -> list[Row]:
        """The rows of metrics.jsonl."""
        return read_metrics(self.path)

    @functools.cached_property
    def summary(self) -> Summary | None:
        """The content of summary.json, with `test_return`. None if the run has no such file."""
        return read_summary(self.path, self.last_row.get("generation", 0))

    def _repr_png_(self) -> bytes:
        from neuroevo.comparison.details import run_picture

        return run_picture(self.path)


def closing_lines(run: Run) -> list[str]:
    """Describes how a run that has just stopped went, with its test return first."""
    row = run.last_row
    summary = run.summary
    lines = []
    if summary and score_text(summary):
        lines.append(score_text(summary))
    lines.append(
        f"{run.stop_reason}: {counted(row['generation'], 'generation')}, "
        f"{count_text(row['env_steps'])} env steps, {duration_text(row['seconds'])}"
    )
    if summary and summary["eval_return"] is not None:
        score = return_text(summary["eval_return"])
        maker = " of PPO" if summary.get("best_algo") == "ppo" else ""
        generation = summary["best_generation"]
        lines.append(f"best validation return {score}, in generation {generation}{maker}")
    if summary and "archive" in summary and (archive := read_archive(run.path)):
        lines.append(f"archive: {archive.describe()}; --entry N picks one")
    return lines
