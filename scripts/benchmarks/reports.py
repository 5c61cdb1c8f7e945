"""Sweeping and comparing runs."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import neuroevo
from benchmarks.measure import Figures, command


def _made_up_metrics(seed: int) -> str:
    """10,000 generations of a random walk, of which every fifth is evaluated."""
    returns = np.random.default_rng(seed).normal(0.1, 5, 10_000).cumsum().tolist()
    lines = []
    for generation, value in enumerate(returns, 1):
        row = {
            "generation": generation,
            "env_steps": 1000 * generation,
            "seconds": generation / 100,
            "failed": 0,
            "return_mean": value,
            "return_max": value,
        }
        if generation % 5 == 0:
            row["eval_return"] = value
        lines.append(json.dumps(row) + "\n")
    return "".join(lines)


def _made_up_run(model: Path, index: int) -> Path:
    """A copy of the model. Each ten in a row differ only by seed."""
    run = model.with_name(f"run{index}")
    shutil.copytree(model, run)
    config = (run / "config.toml").read_text()
    config = config.replace("seed = 0", f"seed = {index % 10}")
    config = config.replace("episodes = 8", f"episodes = {1 + index // 10}")
    (run / "config.toml").write_text(config)
    (run / "metrics.jsonl").write_text(_made_up_metrics(index))
    return run


def _page_figures(runs: list[Path], page: Path) -> Figures:
    began = time.perf_counter()
    command("compare", *runs, "--out", page)
    return {"seconds": time.perf_counter() - began, "megabytes": page.stat().st_size / 1e6}


def compare(device: str) -> Figures:
    """`compare` to a page on 10 and on 100 runs of 10,000 generations, with made-up metrics."""
    with tempfile.TemporaryDirectory() as folder:
        model = neuroevo.train(
            "Pendulum-v1", generations=1, logger="none", out=Path(folder, "model"), quiet=True
        )
        runs = [_made_up_run(model.path, index) for index in range(100)]
        page = Path(folder, "page.html")
        _page_figures(runs[:1], page)  # warms the caches
        few = _page_figures(runs[:10], page)
        many = _page_figures(runs, page)
    return {"10": few, "100": many, "ratio": many["seconds"] / few["seconds"]}


def sweep(device: str) -> Figures:
    """The wall time of `sweep` for 18 runs of 3 s with no final test, against their training."""
    runs = ["Hopper-v5", "Pendulum-v1", "--algo", "pgpe", "openes", "gp", "--test-episodes", 0]
    runs += ["--devices", device]
    with tempfile.TemporaryDirectory() as folder:
        command("sweep", *runs, "--generations", 1, "--out", Path(folder, "compiling"))
        out = Path(folder, "timed")
        began = time.perf_counter()
        command("sweep", *runs, "--seeds", "0-2", "--time-limit", 3, "--out", out)
        seconds = time.perf_counter() - began
        training = sum(neuroevo.Run(run).last_row["seconds"] for run in out.glob("*/*/seed?"))
    return {"seconds": seconds, "training": training, "ratio": seconds / training}
