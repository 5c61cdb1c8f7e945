"""A segment of experience, and the stochastic policy that collects it."""

import enum
from typing import NamedTuple

import numpy as np

from neuroevo.controllers.spaces import Choices, Space
from neuroevo.kernels.source import defines
from neuroevo.system.lazy import Tensor


class StochasticPolicy(NamedTuple):
    """A network whose outputs are a Gaussian's mean, or the logits of some choices."""

    genome: Tensor  # float32 [genes]
    log_std: Tensor  # float32 [outputs], in the units of the outputs
    observation_scaling: Tensor  # float32 [2, inputs]


class Segment(NamedTuple):
    """The same number of steps of each of some worlds, whose episodes may end and start within it.

    An episode that a time limit cuts is followed by an idle row, with its last observation.
    """

    observations: Tensor  # float32 [steps + 1, worlds, inputs + those of the critic alone]
    samples: Tensor  # float32 [steps, worlds, outputs]: before scaling and clipping, or one-hot
    log_probabilities: Tensor  # float32 [steps, worlds]
    rewards: Tensor  # float32 [steps, worlds]
    events: Tensor  # uint8 [steps, worlds]; see `kernels.status.Event`


class Mirror(NamedTuple):
    """Reflects a vector: element i of its image is signs[i] times its element partners[i]."""

    partners: np.ndarray
    signs: np.ndarray


class Count(enum.IntEnum):
    """The rows of what cuda/rollout/count_episodes.cu keeps for each world."""

    RETURN = 0  # of its episode so far
    LENGTH = 1
    LAST_RETURN = 2  # of its last whole episode
    LAST_LENGTH = 3  # not above 0 until it has had one
    STEPS = 4  # in the latest segment
    FAILURES = 5


def distribution_defines(actions: Space) -> str:
    """Returns the part of a kernel's specialization that says how actions are distributed."""
    if isinstance(actions, Choices):
        return defines(choices=", ".join(map(str, actions.counts)))
    return ""
