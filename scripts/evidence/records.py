"""Runs one job and scores it. results/runs.jsonl has a line for each that has finished."""

import contextlib
import functools
import io
import json
import shlex
import shutil
import statistics
import subprocess
from pathlib import Path
from typing import Any

import neuroevo
from benchmarks.measure import machine
from evidence.jobs import Job
from neuroevo.cli import main
from neuroevo.runs.metrics import Row, read_metrics
from neuroevo.system.files import write_atomically
from neuroevo.tasks.measures import MEASURE

RECORDS = Path("results/runs.jsonl")
EPISODES = 100
CURVE_POINTS = 12

Record = dict[str, Any]


@functools.cache
def commit() -> str | None:
    """Of the checkout, if this is one."""
    command = ["git", "rev-parse", "--short=7", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _lines() -> list[str]:
    return RECORDS.read_text().splitlines() if RECORDS.exists() else []


def _write_lines(lines: list[str]) -> None:
    write_atomically(RECORDS, "".join(f"{line}\n" for line in sorted(lines)).encode())


def read_records(jobs: list[Job]) -> dict[str, Record]:
    """Those that these jobs would make with the current presets."""
    saved = {record["name"]: record for record in map(json.loads, _lines())}
    return {
        job.name: saved[job.name]
        for job in jobs
        if saved.get(job.name, {}).get("fingerprint") == job.fingerprint
    }


def add_record(record: Record) -> None:
    lines = [line for line in _lines() if json.loads(line)["name"] != record["name"]]
    _write_lines([*lines, json.dumps(record)])


def keep_records_of(jobs: list[Job]) -> None:
    """Deletes the lines of runs that are no longer reported."""
    names = {job.name for job in jobs}
    _write_lines([line for line in _lines() if json.loads(line)["name"] in names])


def _command(job: Job, *words: object) -> str:
    log = job.folder.with_suffix(".log")
    with (
        log.open("a") as file,
        contextlib.redirect_stderr(file),
        contextlib.redirect_stdout(io.StringIO()) as out,
    ):
        status = main(list(map(str, words)))
    if status > 128:  # a signal stopped it
        raise KeyboardInterrupt
    if status:
        raise RuntimeError(f"{job.name} failed; see {log}")
    return out.getvalue()


def _train(job: Job) -> None:
    mark = job.folder.with_suffix(".fingerprint")
    mark.parent.mkdir(parents=True, exist_ok=True)
    is_current = mark.exists() and mark.read_text() == str(job.fingerprint)
    if is_current and (job.folder / "config.toml").exists():
        _command(job, "resume", job.folder)
        return
    shutil.rmtree(job.folder, ignore_errors=True)
    mark.write_text(str(job.fingerprint))
    # The replay that follows is a longer test than the run's own.
    flags = ("--threads", 1, "--device", "cpu", "--test-episodes", 0)
    _command(job, *shlex.split(job.command), *flags, "--out", job.folder)


def _curve(rows: list[Row]) -> list[float | None]:
    """The best validation return so far, at even shares of the run's env steps."""
    evaluated = [row for row in rows if "eval_return" in row]
    curve = []
    for point in range(1, CURVE_POINTS + 1):
        steps = rows[-1]["env_steps"] * point / CURVE_POINTS
        so_far = [round(row["eval_return"], 1) for row in evaluated if row["env_steps"] <= steps]
        curve.append(max(so_far, default=None))
    return curve


def run_job(job: Job) -> Record:
    if job.teacher:
        _train(job.teacher)  # only if its folder is gone
    _train(job)
    where = ("--sim", "fused") if job.group.startswith("studies") else ()
    scores = json.loads(
        _command(job, "replay", job.folder, "--episodes", EPISODES, "--json", *where)
    )
    rows = read_metrics(job.folder)
    best = neuroevo.load(job.folder)
    record = {
        "name": job.name,
        "command": f"neuroevo {job.command}",
        "fingerprint": job.fingerprint,
        "mean": round(scores["mean"], 2),
        "std": round(scores["std"], 2),
        "median_of_first_5": round(statistics.median(scores["returns"][:5]), 2),
        "env_steps": rows[-1]["env_steps"],
        "seconds": round(rows[-1]["seconds"], 1),
        "algo": best.details["algo"],
        "kind": " ".join(
            [best.details.get("origin", best.kind), *map(str, best.settings().get("hidden", ()))]
        ),
        "nodes": scores.get("nodes"),
        "curve": _curve(rows),
        "machine": machine(),
        "commit": commit(),
    }
    measures = {
        name.removeprefix(MEASURE): round(value, 3)
        for name, value in scores.get("figures", {}).items()
        if name.startswith(MEASURE)
    }
    return record | {"measures": measures} if measures else record
