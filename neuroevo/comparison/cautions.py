"""What makes a comparison less than fair."""

import math
from collections.abc import Sequence

from neuroevo.comparison.groups import FINGERPRINT_NAMES, UNEQUAL_BUDGETS, Group, by_task, differing
from neuroevo.settings.fields import fields_of, flag, value_text
from neuroevo.settings.layers import RUN_FIELDS
from neuroevo.settings.registry import algorithm_row, controller_row
from neuroevo.system.console import counted, printable
from neuroevo.system.numbers import count_text, median
from neuroevo.system.user_code import UNNAMED, short_name

MOST_SPELLED_OUT = 3  # settings in one warning; the rest are only named


def _applies(name: str, group: Group) -> bool:
    """Whether the group's method could have had another value of this setting."""
    first = group.records[0].settings
    controller = controller_row(first["policy"])
    if name in group.mixed:
        return False
    if name in FINGERPRINT_NAMES.values():
        return name in group.settings
    if name in ("hidden", "activation"):
        return controller.uses_hidden
    if name == "policy":
        return controller.genome != "trees"
    table = name.partition(".")[0]
    return table in RUN_FIELDS or table in fields_of(algorithm_row(first["algo"]).settings)


def contested(on_task: Sequence[Group]) -> list[str]:
    """Lists the settings that differ between those of a task's groups that have them."""
    names = []
    for name in differing([group.settings for group in on_task]):
        having = [{name: group.settings.get(name)} for group in on_task if _applies(name, group)]
        if differing(having):
            names.append(name)
    return names


def _values_text(values: dict[str, str]) -> str:
    """Turns each method's value into text such as "linear for a and b, mlp for c"."""
    methods: dict[str, list[str]] = {}
    for method, value in values.items():
        methods.setdefault(value or "none", []).append(method)
    parts = []
    for value, sharing in methods.items():
        names = sharing if len(sharing) <= 2 else [sharing[0], f"{len(sharing) - 1} more"]
        parts.append(f"{value} for {' and '.join(names)}")
    return ", ".join(parts)


def _confounders(task: str, on_task: Sequence[Group]) -> list[str]:
    compared = {name for group in on_task for name in group.compared}
    # One algorithm's sigma or learning rate does not mean what another's does.
    comparable = {*RUN_FIELDS, "population"} - {"sim"}
    for algo in {group.settings.get("algo") for group in on_task}:
        alike = [group for group in on_task if group.settings.get("algo") == algo]
        comparable |= set(contested(alike)) - {"sim"}
    parts: list[str] = []
    for name in contested(on_task):
        if name in compared or name not in comparable:
            continue
        having = [group for group in on_task if _applies(name, group)]
        values = {group.method: value_text(group.settings.get(name)) for group in having}
        is_spelled_out = len(parts) < MOST_SPELLED_OUT
        parts.append(f"{name} ({_values_text(values)})" if is_spelled_out else name)
    return [f"on {task} the methods also differ in {', '.join(parts)}"] if parts else []


def _unequal_budgets(task: str, on_task: Sequence[Group]) -> list[str]:
    """Warns of unequal env steps, apart from runs with a target, which had all they needed."""
    spent = {}
    for group in on_task:
        finished = [record for record in group.records if record.state == "finished"]
        steps = median(record.env_steps for record in finished)
        if math.isfinite(steps) and group.settings.get("target") is None:
            spent[group.method] = steps
    if not spent or max(spent.values()) <= UNEQUAL_BUDGETS * min(spent.values()):
        return []
    amounts = _values_text({method: count_text(steps) for method, steps in spent.items()})
    limits = {group.settings.get("max_env_steps") for group in on_task}
    remedy = "give all the same --max-env-steps"
    if len(limits) == 1 and None not in limits:
        remedy = "one generation is much of --max-env-steps, so raise that or lower --population"
    return [f"on {task} the methods had unequal env steps ({amounts}); {remedy}"]


def _unequal_tests(task: str, on_task: Sequence[Group]) -> list[str]:
    """Warns of unequal tests. A method's runs share their episodes, so its interval hides luck."""
    counts = {}
    for group in on_task:
        typical = median(record.test_episodes or math.nan for record in group.records)
        if math.isfinite(typical):
            counts[group.method] = f"{typical:g}"
    if len(set(counts.values())) < 2:
        return []
    return [
        f"on {task} the methods were tested on unequal numbers of episodes "
        f"({_values_text(counts)}); set --test-episodes"
    ]


def _unlike_archives(task: str, on_task: Sequence[Group]) -> list[str]:
    layouts = [record.archive_layout for group in on_task for record in group.records]
    present = [layout for layout in layouts if layout is not None]
    if all(layout == present[0] for layout in present):
        return []
    return [
        f"on {task} the archives are laid out differently, so their metrics do not compare; "
        "give all runs the same --reference, --bounds and --cells"
    ]


def _within(group: Group) -> list[str]:
    if group.mixed:
        return [f"{group.label} mixes runs that differ in {', '.join(group.mixed)}"]
    if len({record.settings["seed"] for record in group.records}) < len(group.records):
        return [f"{group.label} has a seed more than once, so its interval is too narrow"]
    return []


def _won_by_ppo(group: Group) -> list[str]:
    """Warns where --try-ppo has made a method's score that of another algorithm."""
    won = [run for run in group.records if run.best_algo == "ppo" != run.settings["algo"]]
    if not won:
        return []
    return [
        f"in {len(won)} of {counted(len(group.records), 'run')} of {group.label}, PPO made the "
        f"best policy; train with --algo {won[0].settings['algo']} to compare that algorithm alone"
    ]


def _versions(groups: Sequence[Group]) -> list[str]:
    """Says why runs of the same settings are not in one group."""
    found = []
    for setting in ("env", "algo", "policy"):
        digests: dict[str, set[str | None]] = {}
        for group in groups:
            # An env's arguments may name other files, and a module's size follows from its task.
            where = group.task if setting == "policy" else ""
            arguments = (
                value_text(group.records[0].settings["env_args"]) if setting == "env" else ""
            )
            name = " ".join([short_name(group.settings.get(setting, "")), arguments, where]).strip()
            digests.setdefault(name, set()).add(group.settings.get(FINGERPRINT_NAMES[setting]))
        found += [
            f"the runs of {flag(setting)} {name} differ in code or files, so they are kept apart"
            for name, versions in digests.items()
            if len(versions) > 1
        ]
    return found


def cautions(groups: Sequence[Group]) -> list[str]:
    tasks = by_task(groups)
    methods = {group.method for group in groups}
    found = _versions(groups)
    if len(tasks) > 1 and len(groups) < len(tasks) * len(methods):
        found.append(
            "these runs are on different tasks, whose returns do not compare, and not every "
            f"method has runs on each: {'; '.join(tasks)}"
        )
    for task, on_task in tasks.items():
        found += _confounders(task, on_task)
        found += _unequal_budgets(task, on_task)
        found += _unequal_tests(task, on_task)
        found += _unlike_archives(task, on_task)
        is_unknown = task == UNNAMED and "env_code" not in on_task[0].settings  # formats 1 and 2
        if is_unknown and len(on_task) > 1:
            found.append("these runs' envs have no name, so they are taken to be the same task")
        simulators = {record.settings["sim"] for group in on_task for record in group.records}
        if len(simulators) > 1:
            found.append(
                f"on {task} the runs used different simulators: {', '.join(sorted(simulators))}"
            )
    for group in groups:
        found += _within(group) + _won_by_ppo(group)
        found += [f"{run.path}: {caveat}" for run in group.records for caveat in run.caveats]
    return [printable(caution) for caution in found]
