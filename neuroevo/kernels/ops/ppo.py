"""Operators of PPO's update. A `specialization` has the networks' widths; see cuda/ppo/mlp.h."""

import functools
import math

import torch
from torch import Tensor

from neuroevo.kernels import launch as launcher
from neuroevo.kernels.launch import launch, operator
from neuroevo.kernels.source import Kernel, defines

BLOCK = 48  # rows
PADDING = 16  # floats that every row of weights or values is a multiple of
_MOST_CHUNKS = 64  # so that a large minibatch's partial gradients stay small


def padded(width: int) -> int:
    return PADDING * math.ceil(width / PADDING)


def _chunk_rows(size: int) -> int:
    """Depends on nothing but the size, since the order of a sum follows from it."""
    count = min(max(size // 256, 4), _MOST_CHUNKS)
    return BLOCK * math.ceil(size / (count * BLOCK))


@functools.cache
def _elementwise(name: str, on_cuda: bool, constants: str = "") -> Kernel:
    return Kernel(name, defines(vectors=0, span=1 if on_cuda else PADDING) + constants)


@operator()
def standardize(
    observations: Tensor, events: Tensor, columns: Tensor, scaling: Tensor, input_clip: float
) -> tuple[Tensor, Tensor]:
    """Returns the features [rows, width], and their moments [2, width] over the samples."""
    size, observed = observations.shape
    counted = events.numel()
    count = len(columns)
    width = scaling.shape[1]
    chunk = 32  # rows, which stay in the first-level cache while all of their features are made
    chunks = math.ceil(size / chunk)
    features = launcher.uninitialized(observations, size, width)
    moments = launcher.uninitialized(observations, chunks, 2, width, dtype=torch.float64)
    on_cuda = launcher.uses_cuda(observations.device)
    kernel = _elementwise("standardize", on_cuda, defines(input_clip=input_clip))
    launch(kernel, locals(), chunks * (width if on_cuda else width // PADDING), 100 * chunk)
    return features, moments.sum(0)


@operator()
def critic_values(
    specialization: str, parameters: Tensor, features: Tensor, workspace_size: int
) -> Tensor:
    size = len(features)
    chunk = _chunk_rows(size)
    items = math.ceil(size / chunk)
    values = launcher.uninitialized(features, size)
    workspace = launcher.uninitialized(features, items, workspace_size)
    launch(Kernel("critic_values", specialization), locals(), items, chunk * len(parameters) // 2)
    return values


@operator()
def advantages(
    rewards: Tensor, events: Tensor, values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    steps, worlds = rewards.shape
    advantages = launcher.uninitialized(rewards, steps, worlds)
    launch(Kernel("advantages", defines(vectors=0)), locals(), worlds, 10 * steps)
    return advantages


@operator()
def ppo_gradient(
    specialization: str,
    parameters: Tensor,
    log_std: Tensor,
    mean_limits: Tensor,
    rows: Tensor,
    batch: list[Tensor],
    workspace_size: int,
    clip_range: float,
    entropy_coef: float,
) -> Tensor:
    """Returns each chunk's gradient, followed by its statistics; see cuda/ppo/loss.h."""
    features, samples, log_probabilities, advantages, targets, events = batch
    size = len(rows)
    chunk = _chunk_rows(size)
    chunks = math.ceil(size / chunk)
    gradients = launcher.uninitialized(features, chunks, len(parameters) + 2 * PADDING)
    workspace = launcher.uninitialized(features, 2 * chunks, workspace_size)
    launch(Kernel("ppo_gradient", specialization), locals(), 2 * chunks, chunk * len(parameters))
    return gradients


@operator("outputs", "values")
def ppo_loss(
    specialization: str,
    outputs: Tensor,
    values: Tensor,
    log_std: Tensor,
    mean_limits: Tensor,
    rows: Tensor,
    batch: list[Tensor],
    clip_range: float,
    entropy_coef: float,
) -> Tensor:
    """Replaces outputs and values by their gradients. Returns each row's sums of loss.h."""
    _, samples, log_probabilities, advantages, targets, events = batch
    size, width = outputs.shape
    sums = launcher.uninitialized(outputs, size, width + 2 * PADDING)
    launch(Kernel("ppo_loss", specialization), locals(), size, 30 * width)
    return sums


@operator("parameters", "moments")
def adam(
    parameters: Tensor,
    moments: Tensor,
    gradient: Tensor,
    norms: Tensor,
    rates: Tensor,
    critic_place: list[int],
    max_norm: float,
    max_log_std: float,
) -> None:
    critic_first, critic_end = critic_place
    count = len(parameters)
    on_cuda = launcher.uses_cuda(parameters.device)
    launch(_elementwise("adam", on_cuda), locals(), count if on_cuda else count // PADDING, 30)
