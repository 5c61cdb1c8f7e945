"""Whole training runs of large networks under low-rank noise."""

import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Figures, Pair, command, median_pair, training_rate
from neuroevo.runs.metrics import read_metrics


def low_rank_training(device: str) -> Figures:
    """OpenAI-ES on HalfCheetah with an MLP 128x128 and noise of rank 1, against a linear policy."""

    def rate(**policy: object) -> float:
        return training_rate(
            "HalfCheetah-v5", algo="openes", population=256, device=device, **policy
        )

    pair = median_pair(
        Pair(rate(hidden=(128, 128), noise_rank=1), rate(policy="linear")) for _ in range(3)
    )
    return pair.figures("linear")


def million(device: str) -> Figures:
    """Peak host memory of a process that trains an MLP 1000x1000 with 4,096 members at rank 1.

    Run it alone, since the peak is that of the largest process that has ended so far.
    """
    flags = "--algo openes --hidden 1000 1000 --noise-rank 1 --population 4096 --generations 3"
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        short = ("--max-episode-steps", 20, "--device", device, "--out", run)
        command("train", "HalfCheetah-v5", *flags.split(), *short)
        rows = read_metrics(run)
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "peak_bytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit,
        "seconds_a_generation": rows[1]["seconds"] - rows[0]["seconds"],
    }
