"""What the benchmarks share."""

import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import neuroevo
from neuroevo.system.resources import usable_cores
from neuroevo.system.versions import versions

Figures = dict[str, Any]


def command(*arguments: object) -> str:
    """What `neuroevo ARGUMENTS` prints, from a process of its own."""
    words = [sys.executable, "-m", "neuroevo", *map(str, arguments)]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{shlex.join(words[2:])} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def history(env: str, **settings: Any) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        return neuroevo.train(env, out=Path(folder, "run"), quiet=True, **settings).history


def steady_rate(rows: list[dict[str, Any]]) -> float:
    """Live env steps a second over whole generations, after the first (which may compile) and up to the stop."""
    first, last = rows[0], rows[-2]
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def training_rate(env: str, seconds: float = 4, **settings: Any) -> float:
    """With the algorithm, held-out evaluation, metrics.jsonl and TensorBoard all included."""
    history(env, generations=1, **settings)
    rows = history(env, time_limit=seconds, **settings)
    return steady_rate(rows if len(rows) > 3 else history(env, generations=4, **settings))


def machine() -> Figures:
    info = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    name = next(
        (line.partition(":")[2].strip() for line in info if line.startswith("model name")),
        platform.machine(),
    )
    return {"processor": name, "cores": usable_cores(), "versions": versions()}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: rounded(item) for name, item in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
