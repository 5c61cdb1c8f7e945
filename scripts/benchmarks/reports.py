"""Comparing runs."""

import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import neuroevo
from benchmarks.measure import Figures, command


def compare(device: str) -> Figures:
    """`compare` to a page on 10 and on 100 runs of 10,000 generations, whose metrics are made up."""
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        model = neuroevo.train(
            "Pendulum-v1", generations=1, logger="none", out=Path(folder, "model"), quiet=True
        )
        runs = [shutil.copytree(model.path, Path(folder, f"run{index}")) for index in range(100)]
        for index, run in enumerate(runs):
            config = (run / "config.toml").read_text().replace("seed = 0", f"seed = {index % 10}")
            (run / "config.toml").write_text(
                config.replace("episodes = 8", f"episodes = {1 + index // 10}")
            )
            returns = np.random.default_rng(index).normal(0.1, 5, 10_000).cumsum().tolist()
            rows = (
                {
                    "generation": number,
                    "env_steps": 1000 * number,
                    "seconds": number / 100,
                    "failed": 0,
                }
                | dict.fromkeys(
                    ("return_mean", "return_max", "eval_return")[: 2 + (number % 5 == 0)], value
                )
                for number, value in enumerate(returns, 1)
            )
            (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        for count in (1, 10, 100):  # the first warms the caches
            began, page = time.perf_counter(), Path(folder, "page.html")
            command("compare", *runs[:count], "--out", page)
            figures[str(count)] = {
                "seconds": time.perf_counter() - began,
                "megabytes": page.stat().st_size / 1e6,
            }
    return {
        "10": figures["10"],
        "100": figures["100"],
        "ratio": figures["100"]["seconds"] / figures["10"]["seconds"],
    }
