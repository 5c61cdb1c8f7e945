"""The global random generators of Python, NumPy and torch, which users' code may draw from."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np

from neuroevo.system.lazy import torch


def seed_global_generators(seed: int) -> None:
    """Seeds the global generators. Torch's is seeded only if it is imported."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def keeping_host_generators() -> Iterator[None]:
    """Restores Python's and NumPy's generators after a block. It does not import torch."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def keeping_global_generators(gpus: tuple[int, ...] = ()) -> Iterator[None]:
    """Restores all global generators after a block, for work in the user's own process."""
    with keeping_host_generators(), torch.random.fork_rng(devices=gpus):
        yield


@contextlib.contextmanager
def seeded_global_generators(seed: int, device: "torch.device") -> Iterator[None]:
    """Seeds the global generators, and the device's, for the length of a block."""
    gpus = (device.index,) if device.type == "cuda" else ()
    with keeping_global_generators(gpus):
        seed_global_generators(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
