"""The running mean and deviation of observations. It is small, so it stays on the host."""

import functools
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Normalizer:
    state: (
        np.ndarray
    )  # float64 [3, inputs]: count, mean, and the sum of squared distances from the mean

    @classmethod
    def identity(cls, inputs: int) -> "Normalizer":
        return cls(np.zeros((3, inputs)))

    @classmethod
    def from_table(cls, table: np.ndarray, count: float) -> "Normalizer":
        """As if `count` observations had given this table."""
        mean, inverse = table.astype(np.float64)
        return cls(np.array([np.full_like(mean, count), mean, count / inverse**2]))

    @functools.cached_property
    def table(self) -> np.ndarray:
        """Float32 [2, inputs] for the kernels: the mean, and 1 / deviation (1 where an input has not varied)."""
        count, mean, spread = self.state
        variance = spread / np.maximum(count, 1)
        varies = variance > (1e-6 * mean) ** 2 + 1e-24
        return np.array([mean, 1 / np.sqrt(np.where(varies, variance, 1.0))], np.float32)

    def updated(self, added: int, moments: np.ndarray) -> "Normalizer":
        """Takes in `added` observations, given as their sums of d and d^2 with d = x - the table's mean."""
        count, mean, spread = self.state
        batch_mean = self.table[0] + moments[0] / added
        batch_spread = np.maximum(moments[1] - moments[0] ** 2 / added, 0)
        # Chan, Golub and LeVeque's rule for merging two samples.
        shift, total = batch_mean - mean, count + added
        spread = spread + batch_spread + shift**2 * (count * added / total)
        return Normalizer(np.array([total, mean + shift * (added / total), spread]))
