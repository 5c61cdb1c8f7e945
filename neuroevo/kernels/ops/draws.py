"""Operators that draw random numbers."""

from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines

# By the pairs of draws in one item of work.
_NOISE = {pairs: Kernel("noise", defines(vectors=2, pairs=pairs)) for pairs in (1, 64)}


@operator()
def noise(like: Tensor, size: int, key: int, normal: bool) -> Tensor:
    values = launcher.uninitialized(like, size)
    pairs = 1 if launcher.uses_cuda(like.device) else 64
    launch(
        _NOISE[pairs],
        -(-size // (2 * pairs)),
        100 * pairs,
        values=values,
        size=size,
        key=key,
        normal=normal,
    )
    return values


@operator()
def uniform_starts(seeds: Tensor, ranges: Tensor) -> Tensor:
    """From seeds [groups, episodes] and ranges [state, 2] to states [groups, episodes, state]."""
    state = len(ranges)
    starts = launcher.uninitialized(seeds, *seeds.shape, state)
    launch(
        Kernel("uniform_starts"),
        seeds.numel(),
        300,
        seeds=seeds,
        ranges=ranges,
        starts=starts,
        state=state,
    )
    return starts
