"""Writes results/README.md from the records of the runs and the figures of the benchmarks."""

import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from evidence import jobs as plan
from evidence.jobs import Job
from evidence.plots import plot_studies
from evidence.records import Record
from neuroevo.system.numbers import count_text, duration_text

SPEED = Path("results/speed.json")
TEMPLATE = Path(__file__).with_name("page.md")
PEERS = {
    "evosax": ("evosax + gymnax", "PGPE, MLP of 16, {}", "steps/s"),
    "kozax": ("Kozax, rollouts alone", "GP, {}", "steps/s"),
    "evotorch": ("EvoTorch", "PGPE, {}", "steps/s"),
    "operon": ("Operon", "trees of 57 nodes, {} rows", "nodes x rows/s"),
}

Groups = dict[str, list[Record | None]]  # by seed; None for a run that has not finished


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def number(value: float) -> str:
    return (
        f"{value:.0f}"
        if abs(value) >= 1000
        else f"{value:.1f}"
        if abs(value) >= 10
        else f"{value:.2f}"
    )


def _median(runs: list[Record | None]) -> float | None:
    return statistics.median(run["mean"] for run in runs if run) if all(runs) else None


def _summary(runs: list[Record | None]) -> list[str]:
    """The median, and each seed's return."""
    median = _median(runs)
    return [
        "-" if median is None else f"**{number(median)}**",
        ", ".join(number(r["mean"]) if r else "-" for r in runs),
    ]


def _costs(runs: list[Record | None]) -> list[str]:
    columns = (("env_steps", count_text), ("seconds", duration_text))
    return [", ".join(text(run[name]) if run else "-" for run in runs) for name, text in columns]


def _method(runs: list[Record | None]) -> str:
    done = [run for run in runs if run]
    sizes = "/".join(str(run["nodes"]) for run in done if run["nodes"])
    return (
        "-"
        if not done
        else f"{done[0]['kind']}, {sizes} nodes"
        if sizes
        else "{algo}, {kind}".format(**done[0])
    )


def _scores(groups: Groups) -> str:
    goals = [
        (name, kind, budget, goal)
        for name, (_, budget, *both) in plan.SCORED.items()
        for kind, goal in zip(("network", "formula"), both, strict=True)
    ] + [(name, "gp", *each) for name, each in plan.FROM_SCRATCH.items()]
    rows = []
    for name, kind, budget, goal in goals:
        runs = groups[f"scores/{name}/{kind}"]
        median = _median(runs)
        verdict = f"{goal}" + (" (missed)" if median is not None and median < goal else "")
        rows.append(
            [
                plan.TASKS[name],
                _method(runs),
                verdict,
                *_summary(runs),
                count_text(budget),
                *_costs(runs),
            ]
        )
    return table(
        ("Task", "Policy", "Goal", "Median", "Seeds 0, 1, 2", "Budget", "Env steps", "Time"), rows
    )


def _others(groups: Groups) -> str:
    rows = [
        [plan.TASKS[name], _method(runs), _summary(runs)[1], *_costs(runs)]
        for name in (*plan.CLASSIC, *plan.SINGLE)
        for kind in ("network", "gp")
        if (runs := groups.get(f"scores/{name}/{kind}"))
    ]
    return table(("Task", "Policy", "Return", "Env steps", "Time"), rows)


def _distillation(groups: Groups) -> str:
    rows = []
    for name in plan.TEACHERS:
        pair = [groups[f"distill/{name}/{kind}"] for kind in ("teacher", "formula")]
        rows.append(
            [
                plan.TASKS[name],
                *(cell for runs in pair for cell in (_method(runs), _summary(runs)[1])),
            ]
        )
    return table(("Task", "Teacher", "Return", "Formula", "Return"), rows)


def _study(groups: Groups, name: str, heading: Sequence[str]) -> str:
    rows = [
        [*(plan.TASKS.get(part, part) for part in group.split("/")[2:]), *_summary(runs)]
        for group, runs in groups.items()
        if group.startswith(f"studies/{name}/")
    ]
    return table((*heading, "Median", "Each seed"), rows)


def _peers() -> str:
    measured, rows = json.loads(SPEED.read_text()) if SPEED.exists() else {}, []
    for name, (peer, work, unit) in PEERS.items():
        for case, figures in measured.get(name, {}).get("figures", {}).items():
            sides = [figures[side] for side in ("neuroevo", "peer")]
            if case == "solve":
                rows.append(
                    [peer, "a process that solves CartPole", *(f"{side:.1f} s" for side in sides)]
                )
            else:
                rows.append(
                    [peer, work.format(case), *(f"{count_text(side)} {unit}" for side in sides)]
                )
            rows[-1].append(f"**{figures['ratio'] ** (-1 if case == 'solve' else 1):.3g}**")
    return table(("Peer", "Work", "neuroevo", "Peer's", "Times as fast"), rows)


def _machines(records: Iterable[Record]) -> str:
    def text(machine: dict[str, object], versions: dict[str, str]) -> str:
        return f"- {machine['processor']}, {machine['cores']} cores: {', '.join(map(' '.join, versions.items()))}"

    return "\n".join(
        dict.fromkeys(text(each["machine"], each["machine"]["versions"]) for each in records)
    )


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
        others=_others(groups),
        distillation=_distillation(groups),
        algorithms=_study(groups, "algorithms", ("Task", "Algorithm")),
        islands=_study(groups, "islands", ("Search",)),
        population=_study(groups, "population", ("Population",)),
        peers=_peers(),
        machines=_machines(records.values()),
    )
    Path("results/README.md").write_text(page)
