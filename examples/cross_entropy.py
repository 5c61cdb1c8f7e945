"""The cross-entropy method, as an algorithm of your own for `neuroevo train`.

    neuroevo train CartPole-v1 --algo examples/cross_entropy.py:CrossEntropy \
        --algo-args elite_share=0.2

The trainer does the rest: episodes, the normalizer, logs, checkpoints and the best policy.
"""

import torch
from torch import Tensor

from neuroevo import UserError


class CrossEntropy:
    """Samples from a Gaussian, and fits the next Gaussian to the best of the samples.

    `center`, `seed` and `population` come from the trainer, and the others from --algo-args:

    - elite_share: the share of the population that the Gaussian is fitted to
    - sigma: each parameter's first deviation
    - min_sigma: its smallest deviation, so that the search does not stop early
    """

    def __init__(
        self,
        center: Tensor,
        *,
        seed: int,
        population: int,
        elite_share: float = 0.25,
        sigma: float = 0.5,
        min_sigma: float = 0.02,
    ) -> None:
        if not 0 < elite_share <= 1:
            raise UserError(f"elite_share must be above 0 and at most 1, not {elite_share}")
        self.population = population
        self.elite_count = max(1, round(elite_share * population))
        self.min_sigma = min_sigma
        self.mean = center  # [parameters], on the run's device
        self.sigma = torch.full_like(center, sigma)
        # On the CPU, so that its saved state loads whichever device the run resumes on.
        self.generator = torch.Generator().manual_seed(seed)

    def ask(self) -> Tensor:
        """The members to evaluate, as [population, parameters]."""
        noise = torch.randn(self.population, len(self.mean), generator=self.generator)
        self.members = self.mean + self.sigma * noise.to(self.mean.device)
        return self.members

    def tell(self, fitness: Tensor) -> None:
        """Takes each member's fitness, where higher is better."""
        best_first = fitness.argsort(descending=True, stable=True)
        elites = self.members[best_first[: self.elite_count]]
        self.mean = elites.mean(0)
        self.sigma = elites.std(0, correction=0).clamp(min=self.min_sigma)

    @property
    def champion(self) -> Tensor:
        """The best guess so far, as [1, parameters]."""
        return self.mean[None]

    def state_dict(self) -> dict[str, Tensor]:
        """All that changes along a run, so that `neuroevo resume` continues it exactly."""
        return {"mean": self.mean, "sigma": self.sigma, "generator": self.generator.get_state()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        # The run may resume on another device than the one that saved it.
        self.mean = state["mean"].to(self.mean.device)
        self.sigma = state["sigma"].to(self.sigma.device)
        self.generator.set_state(state["generator"])
