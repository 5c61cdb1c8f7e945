"""A comparison as rows of text, for the terminal and the page alike."""

import math
from collections import Counter
from collections.abc import Callable

from neuroevo.comparison.groups import Group
from neuroevo.comparison.reading import Record
from neuroevo.settings.config import Config
from neuroevo.settings.fields import fields_of, value_text
from neuroevo.settings.registry import algorithm_row
from neuroevo.system.console import printable
from neuroevo.system.numbers import count_text, duration_text, return_text

Table = list[list[str]]  # the first row is the heading
Row = dict[str, str]  # each column's heading, and the cell under it

_MISSING = "-"


def _cell(to_text: Callable[[float], str], value: float) -> str:
    return to_text(value) if math.isfinite(value) else _MISSING


def _table(rows: list[Row]) -> Table:
    heading = list(rows[0])
    return [heading, *(list(row.values()) for row in rows)]


def _run_count(group: Group) -> str:
    """For example "5", or "5 (2 running)"."""
    states = Counter(record.state for record in group.records if record.state != "finished")
    if not states:
        return str(len(group.records))
    unfinished = ", ".join(f"{count} {state}" for state, count in states.items())
    return f"{len(group.records)} ({unfinished})"


def _summary_row(group: Group) -> Row:
    summary = group.summary()
    mean = _cell(return_text, summary["best_mean"])
    if math.isfinite(summary["best_interval"]):
        mean += f" +- {return_text(summary['best_interval'])}"

    cost = _MISSING
    if math.isfinite(summary["seconds_to_target"]):
        steps = count_text(summary["env_steps_to_target"])
        cost = f"{steps} steps, {duration_text(summary['seconds_to_target'])}"

    return {
        "group": group.label,
        "runs": _run_count(group),
        "best: median": _cell(return_text, summary["best_median"]),
        "mean, 95%": mean,
        "env steps": _cell(count_text, summary["env_steps"]),
        "time": _cell(duration_text, summary["seconds"]),
        "target": _cell(return_text, group.target),
        "reached": f"{summary['reached']}/{len(group.records)}",
        "after": cost,
    }


def summary_table(groups: list[Group]) -> Table:
    """A row per group."""
    return _table([_summary_row(group) for group in groups])


def _has_setting(group: Group, name: str) -> bool:
    algorithm_settings = algorithm_row(group.records[0].settings["algo"]).settings
    return name in fields_of(Config) or name in fields_of(algorithm_settings)


def _setting_cell(value: object) -> str:
    return _MISSING if value is None else printable(value_text(value))


def settings_table(groups: list[Group]) -> Table:
    """A row per setting that differs, and a column per group.

    An algorithm's own setting is compared only between the groups that have it.
    """
    table = [["setting", *(group.label for group in groups)]]
    for name in groups[0].differing:
        distinct = {repr(group.differing[name]) for group in groups if _has_setting(group, name)}
        if len(distinct) > 1:
            table.append([name, *(_setting_cell(group.differing[name]) for group in groups)])
    return table


def _run_row(group: Group, record: Record) -> Row:
    return {
        "run": printable(str(record.path)),
        "group": group.label,
        "seed": str(record.settings["seed"]),
        "state": record.state,
        "best": _cell(return_text, record.last("best")),
        "env steps": _cell(count_text, record.last("env_steps")),
        "time": _cell(duration_text, record.last("seconds")),
    }


def runs_table(groups: list[Group]) -> Table:
    """A row per run."""
    return _table([_run_row(group, record) for group in groups for record in group.records])
