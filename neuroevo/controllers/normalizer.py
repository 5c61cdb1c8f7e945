"""The running mean and deviation of observations."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Normalizer:
    state: Tensor  # float64 [3, inputs]: count, mean, and the sum of squared distances from the mean

    @classmethod
    def identity(cls, inputs: int, device: torch.device) -> "Normalizer":
        return cls(torch.zeros(3, inputs, dtype=torch.float64, device=device))

    @classmethod
    def from_table(cls, table: Tensor, count: float) -> "Normalizer":
        """As if `count` observations had given this table."""
        mean, inverse = table.double()
        return cls(torch.stack([torch.full_like(mean, count), mean, count / inverse.square()]))

    def table(self) -> Tensor:
        """Float32 [2, inputs] for the kernels: the mean, and 1 / deviation (1 where an input has not varied)."""
        count, mean, spread = self.state
        variance = spread / count.clamp(min=1)
        varies = variance > (1e-6 * mean).square() + 1e-24
        return torch.stack([mean, torch.where(varies, variance.rsqrt(), 1.0)]).float()

    def updated(self, added: int, moments: Tensor) -> "Normalizer":
        """Takes in `added` observations, given as their sums of d and d^2 with d = x - the table's mean."""
        count, mean, spread = self.state
        batch_mean = mean.float().double() + moments[0] / added
        batch_spread = (moments[1] - moments[0].square() / added).clamp(min=0)
        # Chan, Golub and LeVeque's rule for merging two samples.
        shift, total = batch_mean - mean, count + added
        spread = spread + batch_spread + shift.square() * (count * added / total)
        return Normalizer(torch.stack([total, mean + shift * (added / total), spread]))
