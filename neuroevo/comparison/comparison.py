"""Compares runs. The command line calls this too."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroevo.comparison.cautions import cautions
from neuroevo.comparison.groups import by_task, group_records
from neuroevo.comparison.reading import read_records
from neuroevo.comparison.scores import Aggregate, GroupSummary, Improvement, Profile, Scores
from neuroevo.comparison.settings import FORMATS, CompareSettings
from neuroevo.comparison.tables import (
    aggregate_table,
    csv_text,
    improvement_table,
    settings_table,
    summary_table,
)
from neuroevo.errors import UserError
from neuroevo.system.console import say, table_text, warn
from neuroevo.system.files import PathLike, output_path, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison:
    """The result of `compare`. It prints as tables, and displays as a figure in a notebook.

    Its attributes are as in the output of `compare --json`.
    Matplotlib is imported only for a picture.
    """

    def __init__(self, folders: Sequence[Path], settings: CompareSettings) -> None:
        records = read_records(folders, settings.metric)
        self._settings = settings
        self._scores = Scores(
            group_records(records, settings.by, settings.target), settings.statistic
        )
        self.warnings = cautions(self._scores.groups)

    @property
    def score(self) -> str:
        """Which kind of score the runs are compared by."""
        return self._scores.kind

    @property
    def groups(self) -> list[GroupSummary]:
        return self._scores.summaries

    @property
    def aggregate(self) -> list[Aggregate]:
        return self._scores.aggregates

    @property
    def probability_of_improvement(self) -> list[Improvement]:
        return self._scores.improvements

    @property
    def performance_profiles(self) -> list[Profile]:
        return self._scores.profiles

    def as_dict(self) -> dict[str, Any]:
        return {
            "score": self.score,
            "statistic": self._settings.statistic,
            "groups": self.groups,
            "aggregate": self.aggregate,
            "probability_of_improvement": self.probability_of_improvement,
            "performance_profiles": self.performance_profiles,
            "normalization": {task: each._asdict() for task, each in self._scores.scales.items()},
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        scores = self._scores
        tables = [summary_table(scores), aggregate_table(scores)]
        tables += [settings_table(*each) for each in by_task(scores.groups).items()]
        tables.append(improvement_table(scores))
        return "\n\n".join([*(table_text(table) for table in tables if table), scores.explanation])

    def figure(self) -> "Figure":
        """Returns the Matplotlib figure that `save` writes, for changes of your own."""
        from neuroevo.comparison.figure import main_figure
        from neuroevo.system.plotting import styled

        with styled():
            return main_figure(self._scores, self._settings.axis, self._settings.metric)

    def _picture(self, kind: str, dpi: int = 200) -> bytes:
        from neuroevo.system.plotting import rendered

        return rendered(self.figure, kind, dpi)

    def _repr_png_(self) -> bytes:
        return self._picture("png", dpi=130)

    def save(self, path: PathLike) -> Path:
        """Writes a .pdf, .svg or .png figure, an .html page, or a .csv table of the runs."""
        file = output_path(path, FORMATS)
        kind = file.suffix.lower().removeprefix(".")
        if kind == "csv":
            content = csv_text(self._scores).encode(errors="replace")
        elif kind == "html":
            from neuroevo.comparison.page import html_page

            content = html_page(self._scores, self._picture("svg"), self.warnings).encode()
        else:
            content = self._picture(kind)
        write_atomically(file, content)
        return file


def _paths(given: PathLike | Iterable[Any]) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [Path(given).expanduser()]
    if not isinstance(given, Iterable):
        raise UserError(f"compare takes runs and paths, not a {type(given).__name__}")
    return [path for each in given for path in _paths(each)]


def compare(
    *runs: PathLike | Iterable[PathLike], out: PathLike | Iterable[PathLike] = (), **settings: Any
) -> Comparison:
    """Compares runs, given as `Run`s, their folders, or folders that hold some.

    `out` is one or more files to save. `settings` are the other flags of `neuroevo compare`:
    by, statistic, metric, x and target.
    """
    given = {name: value for name, value in settings.items() if value is not None}
    chosen = CompareSettings.from_keywords(given)
    files = [output_path(file, FORMATS) for file in _paths(out or ())]
    folders = _paths(runs)
    if not folders:
        raise UserError("name at least one run to compare")
    comparison = Comparison(folders, chosen)
    for caution in comparison.warnings:
        warn(caution)
    for file in files:
        say(f"wrote {comparison.save(file)}")
    return comparison
