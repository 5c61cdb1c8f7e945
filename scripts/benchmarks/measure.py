"""What the benchmarks share."""

import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import neuroevo
from neuroevo.runs.metrics import simulated_steps
from neuroevo.system.resources import usable_cores
from neuroevo.system.versions import versions

Figures = dict[str, Any]
Settings = dict[str, Any]  # keywords of neuroevo.train


class Pair(NamedTuple):
    """Our figure and a rival's, measured back to back."""

    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def figures(self, theirs: str, ours: str = "steps_per_second") -> Figures:
        """Returns both figures under these names, and their ratio."""
        return {ours: self.ours, theirs: self.theirs, "ratio": self.ratio}


def median_pair(pairs: Iterable[Pair]) -> Pair:
    """The pair with the median ratio."""
    ordered = sorted(pairs, key=lambda pair: pair.ratio)
    return ordered[len(ordered) // 2]


def command(*arguments: object) -> str:
    """What `neuroevo ARGUMENTS` prints, from a process of its own."""
    words = [sys.executable, "-m", "neuroevo", *map(str, arguments)]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{shlex.join(words[2:])} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def history(env: Any, **settings: Any) -> list[dict[str, Any]]:
    """Of a run whose generations all follow one pattern, and that ends with no test."""
    settings = {"eval_early": False, "test_episodes": 0} | settings
    with tempfile.TemporaryDirectory() as folder:
        return neuroevo.train(env, out=Path(folder, "run"), quiet=True, **settings).history


def steady_rate(rows: list[dict[str, Any]]) -> float:
    """Live env steps per second, without the first generation and the last.

    The first may compile, and the last may have an evaluation that the stop added.
    """
    first = rows[0]
    last = rows[-2]
    return (simulated_steps(last) - simulated_steps(first)) / (last["seconds"] - first["seconds"])


def training_rate(env: Any, seconds: float = 4, **settings: Any) -> float:
    """With the algorithm, validation, metrics.jsonl and TensorBoard all included."""
    history(env, generations=1, **settings)
    rows = history(env, time_limit=seconds, **settings)
    return steady_rate(rows if len(rows) > 3 else history(env, generations=4, **settings))


def _processor() -> str:
    if platform.system() == "Linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()


def machine() -> Figures:
    return {"processor": _processor(), "cores": usable_cores(), "versions": versions()}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: rounded(item) for name, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
