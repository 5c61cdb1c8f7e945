"""The protocol of users' simulators that step many worlds at once, on torch tensors."""

from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class BatchedTask(Protocol):
    """A simulator of many worlds.

    It may also have `max_episode_steps`, `observation_names`, `action_names`, `close()`,
    `render()`, and `measures()`, which gives the latest step's tensors [worlds, ...] by name.
    """

    observation_space: Any  # of one world: a Gymnasium Box
    action_space: Any  # of one world: a Box of floats, or Discrete

    def reset(self, seeds: Tensor) -> Tensor:
        """Makes one world per seed, on the seeds' device, and gives their observations.

        Equal seeds start alike.
        """

    def step(self, actions: Tensor, live: Tensor) -> tuple[Tensor, ...]:
        """Gives observations, rewards, endings and optionally the survival bonus in each reward.

        Nothing reads the results of worlds outside `live`, so they may be stepped, skipped or
        reset. A reward of NaN fails that world's member. The next step writes over `actions` and
        `live`, so copy what you keep.
        """


def _shifted(x: Tensor, bits: int) -> Tensor:
    """Shifts right, filling with zeros."""
    return (x >> bits) & ((1 << 64 - bits) - 1)


def _mixed(x: Tensor) -> Tensor:
    """Applies SplitMix64's finalizer. An int64 wraps as a uint64 does."""
    x = (x ^ _shifted(x, 30)) * (0xBF58476D1CE4E5B9 - 2**64)
    x = (x ^ _shifted(x, 27)) * (0x94D049BB133111EB - 2**64)
    return x ^ _shifted(x, 31)


def uniform(seeds: Tensor, count: int) -> Tensor:
    """Draws float32 [worlds, count] in [0, 1). Each world's numbers depend on its seed alone."""
    steps = torch.arange(1, count + 1, device=seeds.device) * (0x9E3779B97F4A7C15 - 2**64)
    return _shifted(_mixed(_mixed(seeds)[:, None] + steps), 40).float() / 2**24
