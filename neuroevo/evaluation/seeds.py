"""The seeds of episodes. Replays count up from 0, so the three kinds never share a start."""

import numpy as np

from neuroevo.kernels.random import Key

VALIDATION_SEEDS = range(2**29, 2**30)
TRAINING_SEEDS = range(2**30, 2**31)


def seeds_from(keys: np.ndarray, count: int, among: range) -> np.ndarray:
    """Int64 [keys, count]: a run of consecutive seeds for each key's number."""
    return among.start + (keys[:, None] % len(among) + np.arange(count)) % len(among)


def episode_seeds(key: Key, count: int, among: range) -> tuple[int, ...]:
    return tuple(seeds_from(np.array([int(key)], np.int64), count, among)[0].tolist())
