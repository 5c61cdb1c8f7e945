"""neuroevo and each peer, timed back to back. Each peer gets an environment of its own."""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import classic, trees
from benchmarks.measure import Figures, Pair, median_pair, training_rate
from benchmarks.mujoco_tasks import LINEAR
from neuroevo.kernels.cache import cache_folder
from neuroevo.system.resources import usable_cores

PACKAGES = {
    "jax": ("jax==0.10.2", "evosax==0.3.2", "gymnax==1.1.0", "kozax==0.1.5"),
    "evotorch": ("torch==2.13.0", "evotorch==0.6.1", "gymnasium[mujoco]==1.4.0"),
    "operon": ("pyoperon==0.6.2",),
}
PAIRS = 3


@functools.cache
def _python(group: str) -> Path:
    folder = cache_folder() / "peers" / group
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "-q", *PACKAGES[group]], check=True, stdout=sys.stderr
        )
        (folder / "ready").touch()
    return folder / "bin/python"


def _theirs(group: str, script: str, *arguments: object) -> float:
    path = Path(__file__).parents[1] / "peers" / script
    command = [str(word) for word in (_python(group), path, usable_cores(), *arguments)]
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    if result.returncode:
        raise RuntimeError(f"{script} failed:\n{result.stderr}")
    return json.loads(result.stdout.splitlines()[-1])["rate"]


def _figures(pair: Pair) -> Figures:
    return pair.figures("peer", ours="neuroevo")


def _compared(ours: Callable[[], float], theirs: Callable[[], float]) -> Figures:
    return _figures(median_pair(Pair(ours(), theirs()) for _ in range(PAIRS)))


def evosax(device: str) -> Figures:
    """The `pgpe` and `solve` benchmarks against hand-tuned evosax + gymnax, with warm caches."""
    figures = {
        env: _compared(
            functools.partial(training_rate, env, device=device, population=256, **classic.PGPE),
            functools.partial(_theirs, "jax", "evosax_pgpe.py", env),
        )
        for env in classic.TASKS
    }
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(1 + PAIRS):
            began = time.perf_counter()
            _theirs("jax", "evosax_pgpe.py", "CartPole-v1", cache)
            times.append(time.perf_counter() - began)
    solving = Pair(classic.solve(device)["seconds"], statistics.median(times[1:]))
    return figures | {"solve": _figures(solving)}


def kozax(device: str) -> Figures:
    """The `gp` benchmark against Kozax's rollouts alone."""
    peer = functools.partial(_theirs, "jax", "kozax_rollouts.py")
    return {"Pendulum-v1": _compared(lambda: classic.gp(device)["steps_per_second"], peer)}


def evotorch(device: str) -> Figures:
    """PGPE on --sim mujoco, and on the fused kernel, against EvoTorch's GymNE; one pair each."""
    figures = {}
    for env in ("HalfCheetah-v5", "Hopper-v5"):
        for policy, hidden in {"linear": None, "mlp": (64, 64)}.items():
            settings = LINEAR | {
                "policy": policy,
                "hidden": hidden,
                "population": 128,
                "device": device,
            }
            peer = _theirs("evotorch", "evotorch_pgpe.py", env, policy)
            for sim, steps in {"mujoco": 250, "fused": 1000}.items():
                own = training_rate(env, 3, sim=sim, max_episode_steps=steps, **settings)
                figures[f"{env} {policy} {sim}"] = _figures(Pair(own, peer))
    return figures


def operon(device: str) -> Figures:
    """The `gpops` benchmark against Operon."""
    figures = {}
    for name, functions in trees.FUNCTION_SETS.items():
        forest = trees.trees_of_57_nodes(2000, functions, device)
        for rows, count in trees.SHAPES:
            figures[f"{name} {rows}"] = _compared(
                functools.partial(trees.rate, forest[:count], rows, device),
                functools.partial(
                    _theirs, "operon", "operon_trees.py", count, rows, *functions.split()
                ),
            )
    return figures
