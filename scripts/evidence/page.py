"""Writes results/README.md from the records of the runs and the figures of the benchmarks."""

import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evidence import jobs as plan
from evidence.baselines import random_returns
from evidence.jobs import Goal, Job
from evidence.plots import plot_studies
from evidence.records import Record
from evidence.toys import SPACES
from neuroevo.system.console import counted
from neuroevo.system.numbers import count_text, duration_text

SPEED = Path("results/speed.json")
TEMPLATE = Path(__file__).with_name("page.md")
SCORE_HEADING = ("Task", "Policy", "Goal", "Median", "Each seed", "Budget", "Env steps", "Time")
UNBUDGETED_HEADING = [column for column in SCORE_HEADING if column != "Budget"]


class Peer(NamedTuple):
    title: str
    work: str  # with {} for the case
    unit: str


PEERS = {
    "evosax": Peer("evosax + gymnax", "PGPE, MLP of 16, {}", "steps/s"),
    "kozax": Peer("Kozax, rollouts alone", "GP, {}", "steps/s"),
    "evotorch": Peer("EvoTorch", "PGPE, {}", "steps/s"),
    "operon": Peer("Operon", "trees of 57 nodes, {} rows", "nodes x rows/s"),
}

Runs = list[Record | None]  # by seed; None for a run that has not finished
Groups = dict[str, Runs]


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float) -> str:
    if abs(value) >= 1000:
        return f"{value:.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}"


def _median(runs: Runs) -> float | None:
    return statistics.median(run["mean"] for run in runs if run) if all(runs) else None


def _returns(runs: Runs) -> str:
    return ", ".join(number(run["mean"]) if run else "-" for run in runs)


def _summary(runs: Runs) -> list[str]:
    """The median, and each seed's return."""
    median = _median(runs)
    return ["-" if median is None else f"**{number(median)}**", _returns(runs)]


def _costs(runs: Runs) -> list[str]:
    steps = ", ".join(count_text(run["env_steps"]) if run else "-" for run in runs)
    times = ", ".join(duration_text(run["seconds"]) if run else "-" for run in runs)
    return [steps, times]


def _method(runs: Runs) -> str:
    done = [run for run in runs if run]
    if not done:
        return "-"
    sizes = "/".join(str(run["nodes"]) for run in done if run["nodes"])
    if sizes:
        return f"{done[0]['kind']}, {sizes} nodes"
    return f"{done[0]['algo']}, {done[0]['kind']}"


def _verdict(runs: Runs, goal: float) -> str:
    median = _median(runs)
    return f"{goal} (missed)" if median is not None and median < goal else str(goal)


def _share(env: str, median: float, preset: float) -> str:
    """How far a return is along the way from a random policy's to the preset's."""
    random = random_returns([env])[env]
    return f"**{(median - random) / (preset - random):.0%}**"


def _score_row(env: str, runs: Runs, goal: Goal) -> list[str]:
    verdict = _verdict(runs, goal.score)
    return [env, _method(runs), verdict, *_summary(runs), count_text(goal.budget), *_costs(runs)]


def _scores(groups: Groups) -> str:
    rows = []
    for name, task in plan.SCORED.items():
        for kind, score in {"network": task.network_goal, "formula": task.formula_goal}.items():
            runs = groups[f"scores/{name}/{kind}"]
            rows.append(_score_row(task.env, runs, Goal(task.budget, score)))
    for name, goal in plan.FROM_SCRATCH.items():
        rows.append(_score_row(plan.TASKS[name], groups[f"scores/{name}/gp"], goal))
    return table(SCORE_HEADING, rows)


def _unbudgeted_row(env: str, runs: Runs, goal: float) -> list[str]:
    return [env, _method(runs), _verdict(runs, goal), *_summary(runs), *_costs(runs)]


def _long(groups: Groups) -> str:
    rows = []
    for name, task in plan.LONG.items():
        for kind, goal in {"network": task.network_goal, "formula": task.formula_goal}.items():
            runs = groups[f"scores/{name}-long/{kind}"]
            rows.append(_unbudgeted_row(plan.TASKS[name], runs, goal))
    return table(UNBUDGETED_HEADING, rows)


def _teachers(groups: Groups) -> str:
    rows = []
    for name, task in plan.LONG.items():
        runs = groups[plan.teacher_group(name)]
        command = f"neuroevo train {plan.TASKS[name]} {task.teacher}".strip()
        seeds = ", ".join(map(str, task.formula_seeds))
        rows.append([f"`{command}`", seeds, _returns(runs), _costs(runs)[1]])
    return table(("Teacher", "Seeds", "Each seed", "Time"), rows)


def _defaults(groups: Groups) -> str:
    """Only the tasks that have a finished run, since a random policy takes a while to play."""
    rows = []
    for name in plan.DEFAULTS_TASKS:
        env = plan.TASKS[name]
        runs = groups[f"studies/defaults/{name}"]
        median, preset = _median(runs), _median(groups[f"scores/{name}/network"])
        if preset is None or median is None:
            continue
        winners = ", ".join(run["algo"] for run in runs if run)
        ends = [number(random_returns([env])[env]), number(preset)]
        share = _share(env, median, preset)
        rows.append([env, *ends, share, _returns(runs), winners, _costs(runs)[1]])
    return table(("Task", "Random", "Preset", "Defaults", "Each seed", "From", "Time"), rows)


def _ppo(groups: Groups) -> str:
    rows = [
        _unbudgeted_row(plan.TASKS[name], groups[f"scores/{name}-ppo/network"], goal)
        for name, goal in plan.PPO_GOALS.items()
    ]
    return table(UNBUDGETED_HEADING, rows)


def _toys(groups: Groups) -> str:
    rows = []
    for space in SPACES:
        medians = [_median(groups[f"toys/{arm}/{space}"]) for arm in plan.TOY_ARMS]
        rows.append([space, *("-" if each is None else f"{abs(each):.0%}" for each in medians)])
    return table(("Action space", "Defaults", "PGPE"), rows)


def _memory(groups: Groups) -> str:
    rows = [
        _score_row(plan.TASKS[name], groups[f"memory/{name}"], goal)
        for name, goal in plan.MEMORY_GOALS.items()
    ]
    return table(SCORE_HEADING, rows)


def _others(groups: Groups) -> str:
    rows = []
    for name in (*plan.CLASSIC, *plan.SINGLE):
        for kind in ("network", "gp"):
            runs = groups.get(f"scores/{name}/{kind}")
            if runs:
                rows.append([plan.TASKS[name], _method(runs), _returns(runs), *_costs(runs)])
    return table(("Task", "Policy", "Return", "Env steps", "Time"), rows)


def _robot_task(robot: plan.Single) -> str:
    return f"{robot.env} {robot.flags.removeprefix('--env-args ')}".strip()


def _robot_learners(groups: Groups) -> str:
    rows = []
    for name, robot in plan.ROBOTS.items():
        arms = (groups[f"studies/robots/{name}/{algo}"] for algo in plan.ROBOT_LEARNERS)
        rows.append([_robot_task(robot), *map(_returns, arms)])
    return table(("Task", "PPO", "OpenAI-ES, linear"), rows)


def _robots(groups: Groups) -> str:
    rows = []
    for name, robot in plan.ROBOTS.items():
        for kind in ("network", "formula"):
            for seed, run in enumerate(groups.get(f"scores/{name}/{kind}", [])):
                if run:
                    figures = ", ".join(
                        f"{key} {value:g}" for key, value in run["measures"].items()
                    )
                    rows.append(
                        [_robot_task(robot), _method([run]), str(seed), figures, *_costs([run])]
                    )
    return table(("Task", "Policy", "Seed", "Figures", "Env steps", "Time"), rows)


def _distillation(groups: Groups) -> str:
    rows = []
    for name in plan.TEACHERS:
        row = [plan.TASKS[name]]
        for kind in ("teacher", "formula"):
            runs = groups[f"distill/{name}/{kind}"]
            row += [_method(runs), _returns(runs)]
        rows.append(row)
    return table(("Task", "Teacher", "Return", "Formula", "Return"), rows)


def _study(groups: Groups, name: str, heading: Sequence[str]) -> str:
    rows = [
        [*(plan.TASKS.get(part, part) for part in group.split("/")[2:]), *_summary(runs)]
        for group, runs in groups.items()
        if group.startswith(f"studies/{name}/")
    ]
    return table((*heading, "Median", "Each seed"), rows)


def _peer_row(peer: Peer, case: str, figures: dict[str, float]) -> list[str]:
    sides = [figures["neuroevo"], figures["peer"]]
    if case == "solve":  # its figures are times, so less is faster
        work = "a process that solves CartPole"
        cells = [f"{side:.1f} s" for side in sides]
        times_as_fast = 1 / figures["ratio"]
    else:
        work = peer.work.format(case)
        cells = [f"{count_text(side)} {peer.unit}" for side in sides]
        times_as_fast = figures["ratio"]
    return [peer.title, work, *cells, f"**{times_as_fast:.3g}**"]


def _peers() -> str:
    measured = json.loads(SPEED.read_text()) if SPEED.exists() else {}
    rows = [
        _peer_row(peer, case, figures)
        for name, peer in PEERS.items()
        for case, figures in measured.get(name, {}).get("figures", {}).items()
    ]
    return table(("Peer", "Work", "neuroevo", "Peer's", "Times as fast"), rows)


def _machine_line(machine: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    return f"- {machine['processor']}, {counted(machine['cores'], 'core')}: {versions}"


def _machines(records: Iterable[Record]) -> str:
    return "\n".join(dict.fromkeys(_machine_line(record["machine"]) for record in records))


def write_page(jobs: list[Job], records: dict[str, Record]) -> None:
    groups: Groups = {}
    for job in jobs:
        groups.setdefault(job.group, []).append(records.get(job.name))
    plot_studies(
        {group: [run for run in runs if run] for group, runs in groups.items()},
        Path("results/studies.png"),
    )
    page = TEMPLATE.read_text().format(
        scores=_scores(groups),
        long=_long(groups),
        teachers=_teachers(groups),
        ppo=_ppo(groups),
        defaults=_defaults(groups),
        toys=_toys(groups),
        memory=_memory(groups),
        others=_others(groups),
        robots=_robots(groups),
        robot_learners=_robot_learners(groups),
        distillation=_distillation(groups),
        algorithms=_study(groups, "algorithms", ("Task", "Algorithm")),
        noise=_study(groups, "noise", ("Task", "Noise")),
        pbt=_study(groups, "pbt", ("Task", "Learners")),
        offers=_study(groups, "offers", ("Task", "Offer", "Run")),
        peers=_peers(),
        machines=_machines(records.values()),
    )
    Path("results/README.md").write_text(page)
