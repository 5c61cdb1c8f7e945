"""Sorts runs into groups: one for each method on each task."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from neuroevo.comparison.reading import Record
from neuroevo.errors import unknown
from neuroevo.runs.folder import BEST
from neuroevo.settings.fields import canonical_key, value_text
from neuroevo.settings.layers import RUN_FIELDS, algorithm_fields
from neuroevo.settings.registry import controller_row
from neuroevo.settings.resolve import TABLES
from neuroevo.system.console import printable
from neuroevo.system.user_code import short_name

# Settings whose names start with one of these do not keep runs apart: the seed, and those that
# change what is recorded and not what is learned.
_BOOKKEEPING = (
    "seed",
    "out",
    "logger",
    "log_every",
    "checkpoint_every",
    "clip",
    "rank_timeout",
    "wandb_",
    "eval_early",
    "test_episodes",
)
# These change only how long a run takes. They keep runs apart only if a seed has been repeated.
_HARDWARE = ("threads", "processes", "device")
_OF_THE_TASK = ("env", "max_episode_steps", "env_code")  # and each of the env's arguments
# The parts of a run's fingerprint keep runs apart as settings do, under these names.
FINGERPRINT_NAMES = {
    "env": "env_code",
    "algo": "algo_code",
    "policy": "policy_code",
    "start": "start",
    "edits": "edits",
}
UNEQUAL_BUDGETS = 1.1  # a ratio of env steps

Values = dict[str, Any]  # settings by name; a table's entry is named as in env_args.KEY


@dataclass(frozen=True)
class Group:
    """The runs of one method on one task. Unless --by merged them, they differ only by seed."""

    task: str
    method: str
    label: str  # tells it from all other groups
    records: list[Record]
    settings: Values  # those that all of its runs share
    compared: tuple[str, ...]  # the settings that name its method
    mixed: tuple[str, ...]  # the settings in which its runs differ
    target: float = math.nan  # the return that its runs are timed to


def is_of_the_task(name: str) -> bool:
    return name in _OF_THE_TASK or name.startswith("env_args.")


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def differing(many: Sequence[Values]) -> list[str]:
    """Lists the settings that are not the same in all, the best known first."""
    names = dict.fromkeys(
        ("env", "algo", "preset", "policy", *(name for each in many for name in each))
    )
    return [name for name in names if len({_key(each.get(name)) for each in many}) > 1]


def _learning_settings(record: Record, named: Sequence[str]) -> Values:
    """Returns the settings that affect learning, apart from the seed, and any that are `named`."""
    ignored: tuple[str, ...] = _BOOKKEEPING
    if not controller_row(record.settings["policy"]).uses_hidden:
        ignored += ("hidden", "activation")
    settings: Values = {}
    for name, value in record.settings.items():
        if name in TABLES:
            settings |= {f"{name}.{key}": item for key, item in value.items()}
        elif name in named or not name.startswith(ignored):
            settings[name] = value

    # Each seed's formula may come from that seed's network, so the seed is cut from its path.
    teacher = Path(settings.get("teacher", ""))
    if teacher.name == BEST:
        settings["teacher"] = str(teacher.parent).removesuffix(str(record.settings["seed"]))
    for key, name in FINGERPRINT_NAMES.items():
        if key in record.fingerprint:
            settings[name] = record.fingerprint[key]
    return settings


def _without_per_seed_inits(records: list[Record], every: list[Values]) -> list[Values]:
    """Treats initial weights or a teacher as a part of the seed, where each seed has its own."""
    bare = [{name: each[name] for name in each if name != "start"} for each in every]
    alike: dict[str, list[Record]] = {}
    for each, record in zip(bare, records, strict=True):
        alike.setdefault(_key(each), []).append(record)

    def varies_by_seed(runs: list[Record]) -> bool:
        inits = {run.fingerprint.get("start") for run in runs}
        seeds = {run.settings["seed"] for run in runs}
        return len(inits) == 1 or len(inits) == len(seeds) == len(runs)

    by_seed = {key for key, runs in alike.items() if varies_by_seed(runs)}
    return [one if _key(one) in by_seed else other for one, other in zip(bare, every, strict=True)]


def _without_needless_hardware(records: list[Record], every: list[Values]) -> list[Values]:
    bare = [{name: each[name] for name in each if name not in _HARDWARE} for each in every]
    runs = {
        (_key(each), record.settings["seed"]) for each, record in zip(bare, records, strict=True)
    }
    return bare if len(runs) == len(records) else every


def _has_versions(records: list[Record], setting: str) -> bool:
    """Whether one value of this setting stands for different code in different runs."""
    versions = {(record.settings[setting], record.fingerprint.get(setting)) for record in records}
    return len(versions) > len({value for value, _ in versions})


def _read_names(names: Sequence[str], records: list[Record]) -> list[str]:
    """Spells the names of --by as `Values` does. A table's name stands for all of its entries."""
    entries = {
        f"{table}.{key}": None
        for record in records
        for table in TABLES
        for key in record.settings.get(table, ())
    }
    known = [*RUN_FIELDS, *algorithm_fields(), *entries]
    found = []
    for given in names:
        table, dot, key = given.partition(".")
        name = canonical_key(table) + dot + key
        if name not in known:
            raise unknown("setting", given, known)
        is_table = name in TABLES
        found += [each for each in entries if each.startswith(name)] if is_table else [name]
        if name in ("algo", "policy") and _has_versions(records, name):
            found.append(FINGERPRINT_NAMES[name])
    return found


def _word(name: str, value: Any) -> str:
    """Writes a setting as a part of a label."""
    if name in ("env", "algo", "policy"):
        return short_name(value) if ":" in value else value
    if name in FINGERPRINT_NAMES.values() and name != "edits" and value:
        value = "+".join(digest[:6] for digest in value.split("+"))
    return f"{name.rpartition('.')[2]}={'none' if value is None else value_text(value)}"


def _telling_apart(sets: Sequence[Sequence[Values]]) -> list[str]:
    """Picks few settings that tell the members of each set apart, the most telling first."""
    names = list(dict.fromkeys(name for many in sets for name in differing(many)))

    def kinds(chosen: list[str]) -> int:
        return sum(
            len({_key([each.get(name) for name in chosen]) for each in many}) for many in sets
        )

    chosen: list[str] = []
    while kinds(chosen) < kinds(names):
        chosen.append(max(names, key=lambda name: kinds([*chosen, name])))
    return sorted(chosen, key=names.index)


def _task_labels(tasks: list[Values]) -> list[str]:
    """Labels tasks by env, with arguments and time limit only where one env has several."""
    distinct = list({_key(task): task for task in tasks}.values())
    labels = []
    for task in tasks:
        names = _telling_apart([[other for other in distinct if other["env"] == task["env"]]])
        labels.append(" ".join(_word(name, task.get(name)) for name in ("env", *names)))
    if len(set(labels)) < len(distinct):  # two files have functions of one name
        return [f"{label} ({task['env']})" for label, task in zip(labels, tasks, strict=True)]
    return labels


def _compared(settings: Values, by_task: list[list[Values]]) -> tuple[str, ...]:
    """Returns the settings that tell this algorithm's groups apart on any task.

    Presets differ between tasks, so a method is named only by what differs within one.
    """
    alike = [[each for each in on_task if each["algo"] == settings["algo"]] for on_task in by_task]
    names = _telling_apart(alike)
    algos = {each["algo"] for on_task in by_task for each in on_task}
    return ("algo", *names) if len(algos) > 1 or not names else tuple(names)


def _labelled(groups: list[Group]) -> list[Group]:
    """Labels the groups. A lone run goes by its folder's name, unless that is a sweep's seedN."""
    has_tasks = len({group.task for group in groups}) > 1
    labels = []
    for group in groups:
        folder = group.records[0].path.absolute().name
        if len(group.records) == 1 and not folder.startswith("seed"):
            labels.append(folder)
        else:
            labels.append(f"{group.task} {group.method}" if has_tasks else group.method)

    labelled = []
    for group, label in zip(groups, labels, strict=True):
        unique = printable(label if labels.count(label) == 1 else str(group.records[0].path))
        namesakes = sum(
            (other.task, other.method) == (group.task, group.method) for other in groups
        )
        is_named_well = has_tasks and namesakes == 1
        labelled.append(
            replace(group, label=unique, method=group.method if is_named_well else unique)
        )
    return labelled


def _default_target(on_task: list[Group]) -> float:
    """Returns the target that all runs were given, or else the highest that each median met.

    A group counts only if most of its runs have learned. If none has, there is no target: NaN.
    """
    targets = {record.settings.get("target") for group in on_task for record in group.records}
    if len(targets) == 1 and None not in targets:
        return on_task[0].records[0].settings["target"]
    medians = []
    for group in on_task:
        bests = [record.best for record in group.records if math.isfinite(record.best)]
        learned = sum(record.has_learned for record in group.records)
        if bests and 2 * learned > len(group.records):
            medians.append(statistics.median_low(bests))
    return min(medians, default=math.nan)


def _at_equal_steps(on_task: list[Group]) -> list[Group]:
    """Cuts runs that had one --max-env-steps at the fewest steps that any of them took.

    A run ends with the generation that passes its limit, so large generations get more steps.
    """
    records = [record for group in on_task for record in group.records]
    limits = {record.settings.get("max_env_steps", math.inf) for record in records}
    if len(on_task) < 2 or len(limits) > 1:
        return on_task
    (limit,) = limits
    spent = [record.env_steps for record in records if record.env_steps >= limit]
    if not spent or max(spent) <= UNEQUAL_BUDGETS * min(spent):
        return on_task
    budget = min(spent)
    cut = {record.path: record.within(budget) for record in records if record.env_steps > budget}
    # Going back to an older evaluation than the cut, or to none, would be less fair still.
    if any(math.isnan(record.best + record.last("best")) for record in cut.values()):
        return on_task
    return [
        replace(group, records=[cut.get(record.path, record) for record in group.records])
        for group in on_task
    ]


def by_task(groups: Sequence[Group]) -> dict[str, list[Group]]:
    tasks: dict[str, list[Group]] = {}
    for group in groups:
        tasks.setdefault(group.task, []).append(group)
    return tasks


def _gathered(records: list[Record], by: list[str]) -> list[Group]:
    """Sorts runs into groups that have no method or label yet."""
    every = _without_per_seed_inits(records, [_learning_settings(record, by) for record in records])
    if not set(by) & set(_HARDWARE):
        every = _without_needless_hardware(records, every)
    apart = set(by) - {"env"}
    tasks = [
        {name: value for name, value in each.items() if is_of_the_task(name) and name not in apart}
        for each in every
    ]
    members: dict[tuple[str, str], list[int]] = {}
    for index, task in enumerate(_task_labels(tasks)):
        method = [every[index].get(name) for name in by] if by else every[index]
        members.setdefault((printable(task), _key(method)), []).append(index)

    groups = []
    for (task, _), indices in members.items():
        mixed = differing([every[index] for index in indices])
        shared = {name: value for name, value in every[indices[0]].items() if name not in mixed}
        runs = [records[index] for index in indices]
        groups.append(Group(task, "", "", runs, shared, tuple(by), tuple(mixed)))
    return groups


def group_records(records: list[Record], by: Sequence[str], target: float | None) -> list[Group]:
    """Groups runs by task, in order of first runs. Without a `target`, each task gets its own."""
    tasks = by_task(_gathered(records, _read_names(by, records)))
    settings = [[group.settings for group in on_task] for on_task in tasks.values()]
    groups = []
    for on_task in map(_at_equal_steps, tasks.values()):
        task_target = _default_target(on_task) if target is None else target
        for group in on_task:
            compared = group.compared if by else _compared(group.settings, settings)
            method = " ".join(_word(name, group.settings.get(name)) for name in compared)
            method = printable(method or "all")
            groups.append(replace(group, method=method, compared=compared, target=task_target))
    if by:
        return [
            replace(group, label=f"{group.task} {group.method}" if len(tasks) > 1 else group.method)
            for group in groups
        ]
    return _labelled(groups)
