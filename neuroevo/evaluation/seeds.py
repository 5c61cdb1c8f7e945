"""The seeds of episodes. Replays count up from 0, so the three kinds never share a start."""

from neuroevo.kernels.random import Key

HELD_OUT_SEEDS = range(2**29, 2**30)
TRAINING_SEEDS = range(2**30, 2**31)


def episode_seeds(key: Key, count: int, among: range) -> tuple[int, ...]:
    first = int(key)
    return tuple(among[(first + episode) % len(among)] for episode in range(count))
