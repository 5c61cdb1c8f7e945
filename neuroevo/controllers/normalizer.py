"""The running mean and deviation of observations, on the host. normalize.cu does the same."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# In deviations. An observation that has hardly varied must not swamp the rest when it does.
INPUT_CLIP = 10.0


@dataclass(frozen=True)
class Normalizer:
    # Float64 [3, inputs]: the count, the mean, and the sum of squared distances from the mean.
    state: np.ndarray

    @classmethod
    def identity(cls, inputs: int) -> "Normalizer":
        return cls(np.zeros((3, inputs)))

    @classmethod
    def from_scaling(cls, scaling: np.ndarray, count: float) -> "Normalizer":
        """Makes the statistics of `count` observations that would have given this scaling."""
        mean, inverse = scaling.astype(np.float64)
        with np.errstate(divide="ignore"):
            return cls(np.array([np.full_like(mean, count), mean, count / inverse**2]))

    def hiding(self, inputs: Sequence[int]) -> "Normalizer":
        """Gives these inputs an infinite variance, so that a network always reads them as 0."""
        state = self.state.copy()
        state[2, list(inputs)] = np.inf
        return Normalizer(state)

    def frozen(self) -> "Normalizer":
        """Returns the same scaling, from so many observations that no run can move it."""
        return self.from_scaling(self.scaling, 2**50)

    @functools.cached_property
    def scaling(self) -> np.ndarray:
        """The observation scaling that kernels read: the mean and 1 / std, as float32 [2, inputs].

        An input that has not varied counts as having a deviation of 1.
        """
        count, mean, spread = self.state
        variance = spread / np.maximum(count, 1)
        varies = variance > (1e-6 * mean) ** 2 + 1e-24
        return np.array([mean, 1 / np.sqrt(np.where(varies, variance, 1.0))], np.float32)

    def updated(
        self, added: int, moments: np.ndarray, origin: np.ndarray | None = None
    ) -> "Normalizer":
        """Takes in `added` observations x, given as their sums [2, inputs] of d and d^2.

        d is x - `origin`, which by default is this scaling's mean.
        """
        count, mean, spread = self.state
        sums, squares = moments
        added_mean = (self.scaling[0] if origin is None else origin) + sums / added
        added_spread = np.maximum(squares - sums**2 / added, 0)
        # Chan, Golub and LeVeque's rule for merging two samples.
        shift = added_mean - mean
        total = count + added
        spread = spread + added_spread + shift**2 * (count * added / total)
        return Normalizer(np.array([total, mean + shift * (added / total), spread]))
