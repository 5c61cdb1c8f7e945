"""Tests and times neuroevo on this machine's GPU, within one budget of time.

First the tests run and every row compiles, side by side. Then the rows are timed one at a time,
with the machine to themselves. The file is written again after each result.
"""

import argparse
import collections
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.gpu_jobs import ROOT, Job, Results
from benchmarks.gpu_rows import ROWS

BUDGET = 540  # seconds
COMPILING_SHARE = 0.45  # of the budget, at the most
ROW_LIMIT = 90  # seconds
ROW_SECONDS = 2  # that a row is timed for, at the least
MOST_PROCESSES = 16  # each takes about half a GB of the GPU's memory
POLL = 0.05  # seconds
TESTS = "tests"
TIMER = ["-m", "benchmarks.gpu_timing"]
PYTEST = ["-m", "pytest", "-m", "gpu", "-p", "benchmarks.gpu_tests", "-p", "no:cacheprovider"]
NO_TESTS_LEFT = 5  # pytest's exit status, as for an empty share
# g++ takes minutes to optimize the tree kernels, and the tests need only their bits.
UNOPTIMIZED_CXX = """sh -c 'exec {} "$@" -O0' c++"""
DESCRIBE = """
import sys, torch
where = torch.cuda.get_device_name() if sys.argv[1] == "cuda" else "the CPU"
print(where, "with torch", torch.__version__)
"""


class Report:
    """The JSON file, and a line on stdout for each entry."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: Results = {}

    def add(self, name: str, result: dict[str, Any], aloud: bool = True) -> None:
        if self.entries.get(name) != result:
            self.entries[name] = result
            draft = self.path.with_name(self.path.name + ".part")
            draft.write_text(json.dumps(self.entries, indent=2) + "\n")
            draft.replace(self.path)
        if aloud:
            print(f"{name}: {json.dumps(result)}", flush=True)


def _skipped(reason: str) -> dict[str, Any]:
    return {"status": "skipped", "reason": reason}


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # of its package
        return False


def _output_of(*command: str) -> str | None:
    try:
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if result.returncode else result.stdout.strip()


def describe(device: str) -> dict[str, Any]:
    found = _output_of(sys.executable, "-c", DESCRIBE, device)
    if found is None:
        return _skipped("this Python has no torch that sees a GPU")
    commit = _output_of("git", "describe", "--always", "--dirty")
    return {"status": "passed", "result": found, "commit": commit}


def environment_of_tests() -> dict[str, str]:
    """The tests compare with CPU kernels, which only ziglang optimizes quickly."""
    compiler = os.environ.get("CXX")
    if not compiler and _is_installed("ziglang"):
        return {}
    return {"CXX": UNOPTIMIZED_CXX.format(compiler or "c++")}


def summary_of_tests(jobs: list[Job]) -> dict[str, Any]:
    tests = {name: result for job in jobs for name, result in job.results().items()}
    counts = collections.Counter(result["status"] for result in tests.values())
    summary: dict[str, Any] = {"status": "passed", "counts": dict(counts)}
    never_began = [
        job for job in jobs if job.exit_status not in (None, NO_TESTS_LEFT) and not job.results()
    ]
    if never_began:
        summary |= {"status": "failed", "output": never_began[0].output()}
    elif counts["failed"]:
        summary["status"] = "failed"
    elif counts["unfinished"] or any(job.is_running for job in jobs):
        summary["status"] = "unfinished"
    elif not counts["passed"]:
        summary["status"] = "skipped"
    others = {name: result for name, result in tests.items() if result["status"] != "passed"}
    return summary | {"not_passed": others}


class Check(NamedTuple):
    report: Report
    device: str
    tiny: bool
    processes: int

    def _timer(self, rows: list[str], seconds: float) -> Job:
        options = [f"--device={self.device}", f"--seconds={seconds}"]
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # JAX would take the whole card
        if self.tiny:
            options.append("--tiny")
        if self.device == "cpu":
            environment["JAX_PLATFORMS"] = "cpu"
        return Job([*TIMER, *rows, *options], environment)

    def _testers(self) -> list[Job]:
        shares = max(1, self.processes // 2)
        options = ["--continue-on-collection-errors", f"--shares={shares}"]
        return [
            Job([*PYTEST, *options, f"--share={share}"], environment_of_tests())
            for share in range(shares)
        ]

    def compile_and_test(self, rows: list[str], with_tests: bool, deadline: float) -> None:
        """A row compiles by running briefly. If that fails, its timed run will say why."""
        waiting = collections.deque(rows)
        with ExitStack() as jobs:
            testers = self._testers() if with_tests else []
            running = [jobs.enter_context(closing(job)) for job in testers]
            while (waiting or running) and time.monotonic() < deadline:
                while waiting and len(running) < self.processes:
                    job = self._timer([waiting.popleft()], seconds=0)
                    running.append(jobs.enter_context(closing(job)))
                time.sleep(POLL)
                running = [job for job in running if job.is_running]
                if testers:
                    self.report.add(TESTS, summary_of_tests(testers), aloud=False)
            if testers:
                summary = summary_of_tests(testers)
                self.report.add(TESTS, summary, aloud=False)
                print(f"{TESTS}: {summary['status']} {json.dumps(summary['counts'])}", flush=True)

    def _await_row(self, job: Job, name: str, deadline: float) -> dict[str, Any]:
        began = time.monotonic()
        while True:
            was_running = job.is_running
            results = job.results()
            if name in results:
                return results[name]
            if not was_running:
                return {"status": "failed", "output": job.output()}
            if time.monotonic() > deadline:
                return _skipped("out of time")
            if time.monotonic() > began + ROW_LIMIT:
                return {"status": "failed", "output": f"not finished after {ROW_LIMIT} s"}
            time.sleep(POLL)

    def time_rows(self, rows: list[str], deadline: float) -> None:
        """One process times them all, unless a row ends it or hangs; then another carries on."""
        waiting = collections.deque(rows)
        while waiting and time.monotonic() < deadline:
            seconds = 0 if self.tiny else ROW_SECONDS
            with closing(self._timer(list(waiting), seconds)) as job:
                while waiting:
                    name = waiting.popleft()
                    self.report.add(name, self._await_row(job, name, deadline))
                    if name not in job.results():
                        break
        for name in waiting:
            self.report.add(name, _skipped("out of time"))


def _arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/gpu_check", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("gpu_check.json"))
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="TEXT",
        help=f"only the rows with one of these in their names; '{TESTS}' names the tests",
    )
    parser.add_argument("--list", action="store_true", help="print the names and run nothing")
    parser.add_argument("--budget", type=float, default=BUDGET, help="seconds for the whole check")
    parser.add_argument(
        "--processes",
        type=int,
        default=min(os.cpu_count() or 1, MOST_PROCESSES),
        help="processes that compile or test at once",
    )
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, to try the check itself")
    arguments = parser.parse_args(words)
    arguments.names = [
        name for name in (TESTS, *ROWS) if any(text in name for text in arguments.only)
    ]
    if not arguments.names:
        parser.error("--only matches no row; --list shows them")
    if arguments.processes < 1:
        parser.error("--processes must be at least 1")
    return arguments


def main(words: list[str] | None = None) -> int:
    began = time.monotonic()
    arguments = _arguments(words)
    if arguments.list:
        print("\n".join(arguments.names))
        return 0

    report = Report(arguments.file)
    machine = describe(arguments.device)
    report.add("gpu", machine)
    if machine["status"] != "passed":
        return 0

    runnable = []
    for name in arguments.names:
        needs = ("pytest", "hypothesis") if name == TESTS else ROWS[name].needs
        missing = [module for module in needs if not _is_installed(module)]
        if missing:
            report.add(name, _skipped(f"needs {', '.join(missing)}"))
        else:
            report.add(name, {"status": "unfinished"}, aloud=False)
            runnable.append(name)

    rows = [name for name in runnable if name != TESTS]
    compiling = arguments.budget * COMPILING_SHARE if rows else arguments.budget
    check = Check(report, arguments.device, arguments.tiny, arguments.processes)
    check.compile_and_test(rows, TESTS in runnable, began + compiling)
    check.time_rows(rows, began + arguments.budget)
    print(f"wrote {report.path}")
    return int(
        any(entry["status"] in ("failed", "unfinished") for entry in report.entries.values())
    )


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # ends the jobs
    sys.exit(main())
