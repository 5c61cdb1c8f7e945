"""Operators that draw random numbers."""

import functools
import math

from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines


@functools.cache
def _drawing(name: str, pairs: int) -> Kernel:
    """Returns the kernel in which `pairs` of draws make one item of work."""
    return Kernel(name, defines(vectors=2, pairs=pairs))


@operator()
def noise(like: Tensor, size: int, key: int, normal: bool) -> Tensor:
    values = launcher.uninitialized(like, size)
    pairs = launcher.span(like)
    launch(_drawing("noise", pairs), locals(), -(-size // (2 * pairs)), 100 * pairs)
    return values


@operator()
def sample(
    keys: Tensor,
    edges: Tensor,
    centers: Tensor,
    deviations: Tensor,
    sources: Tensor | None,
    members: int,
    most_rows: int,
    rank: int,
    mirrored: bool,
) -> tuple[Tensor, Tensor]:
    """Draws every island's noise and members. With `sources`, they are factors of this `rank`."""
    islands, genes = centers.shape
    width = genes if sources is None else len(sources)
    drawn = launcher.uninitialized(centers, islands, most_rows, width)
    made = launcher.uninitialized(centers, members, width)
    pairs = launcher.span(centers)
    parts = math.ceil(most_rows * width / (2 * pairs))
    launch(
        _drawing("sample", pairs),
        locals(),
        islands * parts,
        100 * pairs,
        noise=drawn,
        members=made,
        left_scale=1 / math.sqrt(max(rank, 1)),
    )
    return drawn, made


@operator()
def uniform_states(seeds: Tensor, ranges: Tensor) -> Tensor:
    """Draws states [groups, episodes, state] from seeds [groups, episodes], ranges [state, 2]."""
    state = len(ranges)
    initial_states = launcher.uninitialized(seeds, *seeds.shape, state)
    launch(Kernel("uniform_states"), locals(), seeds.numel(), 300)
    return initial_states


@operator("generators", "states", "commands")
def restart(
    restarting: Tensor, ranges: Tensor, generators: Tensor, states: Tensor, commands: Tensor
) -> None:
    """Draws new states for the envs of a mask, and advances their generators."""
    launch(Kernel("restart"), locals(), len(states), 20, state=len(ranges))
