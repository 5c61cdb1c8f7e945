"""A comparison as rows of text, for the terminal and the page alike. Each table's first row is its heading."""

import math
from collections import Counter
from collections.abc import Callable

from neuroevo.comparison.records import Group
from neuroevo.settings.config import ALGORITHM_SETTINGS, Config
from neuroevo.settings.fields import fields_of, value_text
from neuroevo.system.console import printable
from neuroevo.system.numbers import count_text, duration_text, return_text

Table = list[list[str]]


def _cell(text: Callable[[float], str], value: float) -> str:
    return text(value) if math.isfinite(value) else "-"


def summary_table(groups: list[Group]) -> Table:
    table = [
        [
            "group",
            "runs",
            "best: median",
            "mean, 95%",
            "env steps",
            "time",
            "target",
            "reached",
            "after",
        ]
    ]
    for group in groups:
        row, states = (
            group.summary(),
            Counter(each.state for each in group.records if each.state != "finished"),
        )
        unfinished = ", ".join(f"{count} {state}" for state, count in states.items())
        interval = (
            f" +- {return_text(row['best_interval'])}"
            if math.isfinite(row["best_interval"])
            else ""
        )
        steps, seconds = row["env_steps_to_target"], row["seconds_to_target"]
        table.append(
            [
                group.label,
                f"{len(group.records)}" + f" ({unfinished})" * bool(unfinished),
                _cell(return_text, row["best_median"]),
                _cell(return_text, row["best_mean"]) + interval,
                _cell(count_text, row["env_steps"]),
                _cell(duration_text, row["seconds"]),
                _cell(return_text, group.target),
                f"{row['reached']}/{len(group.records)}",
                f"{count_text(steps)} steps, {duration_text(seconds)}"
                if math.isfinite(seconds)
                else "-",
            ]
        )
    return table


def settings_table(groups: list[Group]) -> Table:
    """Those that differ. An algorithm's own setting counts only between the groups that have it."""
    table, common = [["setting", *(group.label for group in groups)]], fields_of(Config)
    for name in groups[0].differing:
        values = [group.differing[name] for group in groups]
        algos = [ALGORITHM_SETTINGS[group.records[0].settings["algo"]] for group in groups]
        held = {
            repr(value)
            for value, algo in zip(values, algos, strict=True)
            if name in common or hasattr(algo, name)
        }
        if len(held) > 1:
            table.append(
                [
                    name,
                    *("-" if value is None else printable(value_text(value)) for value in values),
                ]
            )
    return table


def runs_table(groups: list[Group]) -> Table:
    return [["run", "group", "seed", "state", "best", "env steps", "time"]] + [
        [
            printable(str(record.path)),
            group.label,
            str(record.settings["seed"]),
            record.state,
            _cell(return_text, record.last("best")),
            _cell(count_text, record.last("env_steps")),
            _cell(duration_text, record.last("seconds")),
        ]
        for group in groups
        for record in group.records
    ]
