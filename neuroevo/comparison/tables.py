"""A comparison as rows of text, for the terminal, the page and a .csv file."""

import csv
import io
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from neuroevo.comparison.cautions import contested
from neuroevo.comparison.groups import Group, differing
from neuroevo.comparison.scores import TEST, GroupSummary, Scores
from neuroevo.settings.fields import value_text
from neuroevo.system.console import printable
from neuroevo.system.numbers import count_text, duration_text, return_text

Table = list[list[str]]  # the first row is the heading
Cells = dict[str, str]  # each column's heading, and the cell under it

_MISSING = "-"


def _cell(to_text: Callable[[float], str], value: float) -> str:
    return to_text(value) if math.isfinite(value) else _MISSING


def _interval(to_text: Callable[[float], str], ends: Sequence[float]) -> str:
    return " to ".join(map(to_text, ends)) if all(map(math.isfinite, ends)) else _MISSING


def _table(rows: list[Cells]) -> Table:
    """Puts a heading above the rows. The table is empty if there are none."""
    return [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []


def _run_count(summary: GroupSummary) -> str:
    """Counts a group's runs, as in "5" or "5 (2 running)"."""
    states = Counter(run["state"] for run in summary["runs"] if run["state"] != "finished")
    unfinished = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"{len(summary['runs'])} ({unfinished})" if states else str(len(summary["runs"]))


def _summary_row(summary: GroupSummary, scores: Scores) -> Cells:
    row = {
        "group": summary["label"],
        "runs": _run_count(summary),
        f"{scores.kind}: {scores.statistic}": _cell(return_text, summary["score"]),
        "95% interval": _interval(return_text, summary["score_interval"]),
    }
    if scores.kind == TEST:
        row["best validation"] = _cell(return_text, summary["best_median"])
    for name in dict.fromkeys(name for each in scores.summaries for name in each["archive"]):
        row[name] = _cell("{:.4g}".format, summary["archive"].get(name, math.nan))
    reached = f"{summary['reached']}/{len(summary['runs'])}"
    cost = _MISSING
    if math.isfinite(summary["seconds_to_target"]):
        steps = count_text(summary["env_steps_to_target"])
        cost = f"{steps} steps, {duration_text(summary['seconds_to_target'])}"
    return row | {
        "env steps": _cell(count_text, summary["env_steps"]),
        "time": _cell(duration_text, summary["seconds"]),
        "target": _cell(return_text, summary["target"]),
        "reached": reached if math.isfinite(summary["target"]) else _MISSING,
        "after": cost,
    }


def summary_table(scores: Scores) -> Table:
    """Makes a table with a row per group."""
    return _table([_summary_row(summary, scores) for summary in scores.summaries])


def aggregate_table(scores: Scores) -> Table:
    """Makes a table with a row per method that has scores on all of several tasks."""
    three_places = "{:.3f}".format
    rows = [
        {
            "on all tasks": aggregate["method"],
            "runs": str(aggregate["runs"]),
            "normalized score: iqm": three_places(aggregate["iqm"]),
            "95% interval": _interval(three_places, aggregate["interval"]),
        }
        for aggregate in scores.aggregates
    ]
    return _table(rows)


def improvement_table(scores: Scores, of_all_pairs: bool = False) -> Table:
    """Makes a table of the chance that the leading method, or each, beats each lower one."""
    two_places = "{:.2f}".format
    rows = [
        {
            "a run of": each["method"],
            "beats one of": each["over"],
            "with probability": two_places(each["probability"]),
            "95% interval": _interval(two_places, each["interval"]),
        }
        for each in scores.improvements
        if of_all_pairs or each["method"] == scores.improvements[0]["method"]
    ]
    return _table(rows)


def _setting_cell(value: object) -> str:
    return _MISSING if value is None else printable(value_text(value))


def settings_table(task: str, on_task: Sequence[Group]) -> Table:
    """Tabulates by method the settings that differ. The table is empty if none does."""
    names = contested(on_task)
    if "policy" in differing([group.settings for group in on_task]) and "policy" not in names:
        names.append("policy")
    if all(group.method == group.settings.get("algo") for group in on_task):
        names = [name for name in names if name != "algo"]
    rows = [
        {f"settings on {task}": group.method}
        | {name: _setting_cell(group.settings.get(name)) for name in names}
        for group in on_task
    ]
    return _table(rows) if names else []


def runs_table(scores: Scores) -> Table:
    """Makes a table with a row per run."""
    rows = [
        {
            "run": printable(run["path"]),
            "group": summary["label"],
            "seed": str(run["seed"]),
            "state": run["state"],
            "test return": _cell(return_text, run["test_return"]),
            "best validation": _cell(return_text, run["best"]),
            "env steps": _cell(count_text, run["env_steps"]),
            "time": _cell(duration_text, run["seconds"]),
        }
        for summary in scores.summaries
        for run in summary["runs"]
    ]
    return _table(rows)


def _csv_cell(value: Any) -> Any:
    """Formats a cell. Text that a spreadsheet would run as a formula gets an apostrophe."""
    if isinstance(value, float):
        if not math.isfinite(value):
            return ""
        return int(value) if value.is_integer() else value
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    text = value_text(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def csv_text(scores: Scores) -> str:
    """Writes a row per run, with its full scores and the settings in which the groups differ."""
    rows = []
    for group, summary in zip(scores.groups, scores.summaries, strict=True):
        for record, run in zip(group.records, summary["runs"], strict=True):
            row: dict[str, Any] = {"task": group.task, "method": group.method}
            row |= {"score_kind": scores.kind, **run}
            settings = group.settings | record.settings
            rows.append(row | {name: settings.get(name) for name in summary["settings"]})
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(rows[0])
    writer.writerows([_csv_cell(value) for value in row.values()] for row in rows)
    return file.getvalue()
