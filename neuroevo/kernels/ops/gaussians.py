"""Operators that move every island's Gaussian."""

import functools
import math

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines, include


@functools.cache
def _summing(span: int) -> Kernel:
    return Kernel("noise_sums", defines(span=span))


@operator()
def noise_sums(
    noise: Tensor,
    weights: Tensor,
    edges: Tensor,
    layers: Tensor,
    shapes: list[int],
    rank: int,
    mirrored: bool,
    wants_squares: bool,
) -> Tensor:
    """Sums the weighted noise. `shapes` repeats each layer's inputs and outputs on the host."""
    islands, most_rows, width = noise.shape
    span = launcher.span(noise)
    genes = 0
    parts = 0
    for inputs, outputs in zip(shapes[::2], shapes[1::2], strict=True):
        genes += (inputs + 1) * outputs
        parts += (inputs + 1) * math.ceil(outputs / span)
    # Few genes need short chunks to fill a GPU. The order of an island's sums follows from this,
    # so it may depend on nothing but the genes.
    chunk = max(128, genes // 64)
    chunks = math.ceil(most_rows / chunk)
    sums = launcher.uninitialized(noise, islands, chunks, 2, genes)
    launch(
        _summing(span),
        locals(),
        islands * chunks * parts,
        min(chunk, most_rows) * max(rank, 1) * (span // 2 + 10),
    )
    return sums


@operator()
def search_step(
    header: str,
    islands: Tensor,
    sums: Tensor,
    centers: Tensor,
    deviations: Tensor,
    memories: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the next centers, deviations and memories, by the step that `header` defines."""
    count, remembered, genes = memories.shape
    new_centers = launcher.uninitialized(centers, count, genes)
    new_deviations = launcher.uninitialized(centers, count, genes)
    new_memories = launcher.uninitialized(centers, count, remembered, genes, dtype=torch.float64)
    launch(
        Kernel("search_step", include(header)),
        locals(),
        count * launcher.warp_size(centers),
        50 * genes,
        chunks=sums.shape[1],
    )
    return new_centers, new_deviations, new_memories
