"""Times rows of scripts/gpu_check, one after another, and adds a line of JSON to a file for each.

It stops at a row that fails, since an error can leave the GPU unusable to this process.
"""

import argparse
import contextlib
import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import neuroevo
from benchmarks import trees
from benchmarks.gpu_rows import (
    ROWS,
    BareWarp,
    Breeding,
    Evosax,
    Loss,
    PPOTraining,
    Row,
    Settings,
    Training,
)
from benchmarks.measure import Figures, rounded
from neuroevo.algorithms import GeneticProgramming
from neuroevo.evaluation.lockstep.accelerated import model_for
from neuroevo.evaluation.lockstep.warp import CONSTRAINT_ROWS, CONTACTS
from neuroevo.kernels import ops
from neuroevo.kernels.cache import cache_folder
from neuroevo.runs.metrics import simulated_steps
from neuroevo.settings.layers import RUN_FIELDS, algorithm_fields
from neuroevo.tasks.catalog import open_task

TINY = 16  # members, trees, rows, worlds or steps
FEWEST_REPEATS = 2


class Skipped(Exception):
    """This machine or this checkout cannot run the row. The text says why."""


class _Timed(Exception):
    """Ends a run from its callback. A run that stops by itself goes on to check its policy."""


@dataclass(frozen=True)
class Bench:
    device: str
    seconds: float  # that a row is timed for, at the least
    tiny: bool = False

    def size(self, full: int, tiny: int = TINY) -> int:
        return min(full, tiny) if self.tiny else full

    def clock(self) -> float:
        """The time once the device has finished its work."""
        if self.device != "cpu":
            torch.cuda.synchronize()
        return time.perf_counter()

    def median_seconds(self, call: Callable[[], object]) -> float:
        """After one call to warm up."""
        call()
        times: list[float] = []
        while len(times) < FEWEST_REPEATS or sum(times) < self.seconds / 2:
            began = self.clock()
            call()
            times.append(self.clock() - began)
        return statistics.median(times)


@dataclass
class _Tally:
    repeats: int = 0
    steps: int = 0
    seconds: float = 0

    def add(self, steps: int, seconds: float) -> None:
        self.repeats += 1
        self.steps += steps
        self.seconds += seconds

    def figures(self, name: str) -> Figures:
        return {name: self.steps / self.seconds, f"{name}_ms": 1000 * self.seconds / self.repeats}


class _Stopwatch:
    """Times whole generations of a run, and then the rollouts alone in some more.

    Timing a rollout makes the host wait for it, which would slow a whole generation.
    """

    def __init__(self, bench: Bench, worlds: int, times_rollouts: bool) -> None:
        self.bench = bench
        self.worlds = worlds
        self.times_rollouts = times_rollouts
        self.whole = _Tally()
        self.kernel = _Tally()
        self.rollout = ops.rollout
        self.generations_with_kernel_timed = 0
        self.last_steps = 0
        self.last_time: float | None = None

    @property
    def has_timed_whole(self) -> bool:
        return self.whole.repeats >= FEWEST_REPEATS and self.whole.seconds >= self.bench.seconds

    def timed_rollout(self, *arguments: Any, **keywords: Any) -> Any:
        if not self.has_timed_whole:
            return self.rollout(*arguments, **keywords)
        began = self.bench.clock()
        results = self.rollout(*arguments, **keywords)
        seconds = self.bench.clock() - began
        _, lengths, *_ = results
        if lengths.numel() == self.worlds:  # and so not validation episodes
            self.kernel.add(int(lengths.sum()), seconds)
        return results

    def after_generation(self, row: dict[str, Any]) -> None:
        now = time.perf_counter()
        if self.has_timed_whole:
            self.generations_with_kernel_timed += 1
        elif self.last_time is not None:  # the first generation may compile
            self.whole.add(simulated_steps(row) - self.last_steps, now - self.last_time)
        self.last_steps = simulated_steps(row)
        self.last_time = now

        wanted = max(FEWEST_REPEATS, self.whole.repeats // 4) if self.times_rollouts else 0
        if self.has_timed_whole and self.generations_with_kernel_timed >= wanted:
            raise _Timed


def training_settings(row: Training, bench: Bench) -> Settings:
    unknown = row.settings.keys() - RUN_FIELDS.keys() - algorithm_fields().keys()
    if unknown:
        raise Skipped(f"this checkout has no setting {min(unknown)}")
    settings = row.settings | {
        "sim": row.sim,
        "device": bench.device,
        "islands": bench.size(row.islands, 2),
        "population": bench.size(row.members),
        "episodes": bench.size(row.episodes, 2),
        "generations": 10**9,
        "eval_early": False,
        "test_episodes": 0,
    }
    if bench.tiny:
        settings |= {"max_episode_steps": TINY, "eval_episodes": 1}
    return settings


def _train(env: str, settings: Settings, callback: Callable[[dict[str, Any]], None]) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(_Timed):
        neuroevo.train(env, out=Path(folder, "run"), quiet=True, callbacks=callback, **settings)


def _stop_at_once(row: dict[str, Any]) -> None:
    raise _Timed


def _training(row: Training, bench: Bench) -> Figures:
    """Live env steps per second, and milliseconds per generation and per rollout."""
    settings = training_settings(row, bench)
    is_fused = row.sim == "fused"
    if is_fused:  # loads the kernels that only some generations launch
        _train(row.env, settings | {"eval_every": 1, "migration_every": 1}, _stop_at_once)

    worlds = settings["islands"] * settings["population"] * settings["episodes"]
    watch = _Stopwatch(bench, worlds, times_rollouts=is_fused)
    with mock.patch.object(ops, "rollout", watch.timed_rollout):
        _train(row.env, settings, watch.after_generation)
    figures = watch.whole.figures("whole")
    if is_fused:
        if not watch.kernel.repeats:
            raise RuntimeError(f"no call of ops.rollout played a generation's {worlds} episodes")
        figures |= watch.kernel.figures("kernel")
        figures["share"] = figures["whole"] / figures["kernel"]
    return figures


def _ppo(row: PPOTraining, bench: Bench) -> Figures:
    """Env steps per second, and milliseconds per generation."""
    settings = {
        "algo": "ppo",
        "preset": "none",
        "device": bench.device,
        "hidden": row.hidden,
        "num_envs": bench.size(row.worlds),
        "rollout_steps": bench.size(row.steps),
        "generations": 10**9,
        "eval_every": 10**9,
        "eval_episodes": 1,
    }
    watch = _Stopwatch(bench, worlds=0, times_rollouts=False)
    _train(row.env, settings, watch.after_generation)
    return watch.whole.figures("whole")


def _loss(row: Loss, bench: Bench) -> Figures:
    count = bench.size(row.trees)
    rows = bench.size(row.rows)
    distinct = min(count, 10_000)
    forest = trees.trees_of_57_nodes(distinct, trees.FUNCTION_SETS[row.functions], bench.device)
    forest = forest[torch.arange(count, device=bench.device) % distinct]
    table = 2 * torch.rand(rows, 11, generator=torch.Generator().manual_seed(0)) - 1
    x = table[:, :10].contiguous().to(bench.device)
    y = table[:, 10].contiguous().to(bench.device)
    seconds = bench.median_seconds(lambda: forest.loss(x, y))
    return {"gpops": int(forest.nodes.sum()) * rows / seconds, "ms": 1000 * seconds}


def _breeding(row: Breeding, bench: Bench) -> Figures:
    count = bench.size(row.trees)
    search = GeneticProgramming(10, device=bench.device, population=count, max_nodes=64, depth=6)
    fitness = torch.rand(count, generator=torch.Generator().manual_seed(0)).to(bench.device)

    def breed() -> None:
        search.ask()
        search.tell(fitness)

    return {"ms": 1000 * bench.median_seconds(breed)}


def _evosax(row: Evosax, bench: Bench) -> Figures:
    script = Path(__file__).parents[1] / "peers" / "evosax_pgpe.py"
    options = [f"--members={bench.size(row.members)}", f"--seconds={bench.seconds}"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "jax")}
    command = [sys.executable, str(script), "1", "Pendulum-v1", *options]
    output = subprocess.check_output(command, env=environment, text=True)
    return {"whole": json.loads(output.splitlines()[-1])["rate"]}


def _bare_warp(row: BareWarp, bench: Bench) -> Figures:
    """Env steps per second over episodes of 50 steps, with the room that --sim warp starts with."""
    import mujoco_warp
    import warp

    warp.init()
    worlds = bench.size(row.worlds)
    steps = bench.size(50, 2)
    task = open_task(row.env, {}, None).mujoco_task
    host_model = model_for(task.model, "MuJoCo Warp")
    low, high = torch.from_numpy(host_model.actuator_ctrlrange).float().T
    draws = torch.rand(steps, worlds, len(low), generator=torch.Generator().manual_seed(0))
    controls = [warp.from_torch(each) for each in (low + (high - low) * draws).to(bench.device)]

    with warp.ScopedDevice(bench.device):
        model = mujoco_warp.put_model(host_model)
        model.opt.warn_overflow = 0
        data = mujoco_warp.make_data(host_model, worlds, nconmax=CONTACTS, njmax=CONSTRAINT_ROWS)

        def step() -> None:
            for _ in range(task.frame_skip):
                mujoco_warp.step(model, data)

        step()  # loads the kernels, which a capture may not do
        graph = None
        if bench.device != "cpu":
            with warp.ScopedCapture() as capture:
                step()
            graph = capture.graph

        def episode() -> None:
            mujoco_warp.reset_data(model, data)
            for control in controls:
                warp.copy(data.ctrl, control)
                if graph is None:
                    step()
                else:
                    warp.capture_launch(graph)

        return {"kernel": worlds * steps / bench.median_seconds(episode)}


_TIMERS: dict[type, Callable[[Any, Bench], Figures]] = {
    Training: _training,
    PPOTraining: _ppo,
    Loss: _loss,
    Breeding: _breeding,
    Evosax: _evosax,
    BareWarp: _bare_warp,
}


def _require_jax_on(device: str) -> None:
    import jax

    if device != "cpu" and jax.default_backend() != "gpu":
        raise Skipped("this JAX sees no GPU")


def result_of(row: Row, bench: Bench) -> Figures:
    try:
        if "jax" in row.needs:
            _require_jax_on(bench.device)
        return {"status": "passed"} | rounded(_TIMERS[type(row)](row, bench))
    except Skipped as reason:
        return {"status": "skipped", "reason": str(reason)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+")
    parser.add_argument("--records", type=Path, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    bench = Bench(arguments.device, arguments.seconds, arguments.tiny)
    for name in arguments.rows:
        result = result_of(ROWS[name], bench)
        with arguments.records.open("a") as records:
            print(json.dumps({name: result}), file=records)
        gc.collect()
        if bench.device != "cpu":
            torch.cuda.empty_cache()  # Warp and JAX cannot use what torch keeps


if __name__ == "__main__":
    main()
