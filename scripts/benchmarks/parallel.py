"""Ranks and loggers."""

import os
import statistics
from typing import Any
from unittest import mock

from benchmarks.measure import Figures, Settings, history, steady_rate

# W&B stays on this machine.
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_X_DISABLE_STATS": "true",
    "WANDB_X_DISABLE_META": "true",
    "WANDB_X_DISABLE_MACHINE_INFO": "true",
    "WANDB_BASE_URL": "http://127.0.0.1:9",
    "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": "http://127.0.0.1:9",
}


def _ratio(changed: Settings, **common: Any) -> Figures:
    """The median of three pairs of runs, one with the changed settings and one without."""
    ratios = []
    for _ in range(3):
        plain = history("HalfCheetah-v5", **{"algo": "pgpe"} | common)
        other = history("HalfCheetah-v5", **{"algo": "pgpe"} | common | changed)
        ratios.append(steady_rate(other) / steady_rate(plain))
    return {
        "ratio": statistics.median(ratios),
        "seconds_a_generation": plain[-1]["seconds"] / len(plain),
    }


def ranks(device: str) -> Figures:
    """Two ranks of one thread against one, on fused HalfCheetah."""
    common = {"threads": 1, "generations": 12, "device": device}
    return {
        "4 islands": _ratio({"processes": 2}, islands=4, population=96, **common),
        "1 island": _ratio({"processes": 2}, population=384, **common),
        "gp, 2 islands": _ratio({"processes": 2}, algo="gp", islands=2, **common),
        "gp, 1 island": _ratio({"processes": 2}, algo="gp", **common),
    }


def loggers(device: str) -> Figures:
    """TensorBoard and offline W&B taking every generation of 4 islands, against no logger."""
    common = {
        "islands": 4,
        "population": 56,
        "generations": 30,
        "log_every": 1,
        "logger": "none",
        "device": device,
    }
    with mock.patch.dict(os.environ, OFFLINE):
        return _ratio({"logger": "tensorboard wandb"}, **common)
