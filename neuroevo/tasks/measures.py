"""Measures: named numbers that describe an episode, beside its return and its length.

A task gives a value of each at every step. An episode's measure is their mean, except for the
survival bonus, which is a part of the return and so is their sum.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from neuroevo.errors import UserError

SURVIVAL_BONUS = "survival_bonus"
FINAL_OBSERVATION = "final_observation"
EFFORT = "effort"  # which every task has, unless it declares its own
ACTION_EFFORT = "effort/"  # the former's name among a step's measures
REWARD_TERM = "reward/"  # starts the name of a measure that is a named term of the reward
MEASURE = "measure/"  # starts the name of any other among the metrics

Measures = Mapping[str, Any]  # arrays of any library, with worlds along their first axis


class Bound(NamedTuple):
    """The most that a metric may be, and what it means if it is more."""

    most: float
    meaning: str


def declared_measures(measures: Any) -> Measures:
    """Checks what a user's task gave as its own measures."""
    if not isinstance(measures, Mapping) or not all(isinstance(name, str) for name in measures):
        raise UserError(
            f"a task's measures must be a dict from names to arrays, not {measures!r:.60}"
        )
    for name in (SURVIVAL_BONUS, FINAL_OBSERVATION):
        if name in measures:
            raise UserError(f"every task has the measure {name}; give yours another name")
    return measures


def mean_measures(measures: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Averages each measure over its first axis. Element i of an array is named NAME/i."""
    means = {}
    for name, values in measures.items():
        if values.ndim == 1:
            means[name] = float(values.mean())
        else:
            means |= {f"{name}/{i}": float(mean) for i, mean in enumerate(values.mean(0).flat)}
    return means


@dataclass(frozen=True)
class MeasureLayout:
    """Where each measure is when a world's values lie side by side in one row."""

    shapes: Mapping[str, tuple[int, ...]]  # of one world's value

    @classmethod
    def of(cls, measures: Measures) -> "MeasureLayout":
        return cls({name: tuple(values.shape[1:]) for name, values in measures.items()})

    @property
    def width(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def split(self, rows: Any) -> dict[str, Any]:
        """Splits rows [..., width] into a view [..., *shape] for each measure."""
        views = {}
        start = 0
        for name, shape in self.shapes.items():
            end = start + math.prod(shape)
            views[name] = rows[..., start:end].reshape((*rows.shape[:-1], *shape))
            start = end
        return views
