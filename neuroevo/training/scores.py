"""What a generation's episodes come to for each member, on the host."""

from dataclasses import dataclass

import numpy as np
import torch

from neuroevo.evaluation.results import Evaluation, sum_over_episodes
from neuroevo.tasks.measures import SURVIVAL_BONUS


@dataclass(frozen=True)
class Scores:
    """One table with a row per member, so that it leaves the device, or a rank, in one piece."""

    table: np.ndarray

    @classmethod
    def of(cls, evaluation: Evaluation) -> "Scores":
        bonuses = evaluation.measures[SURVIVAL_BONUS]
        columns = torch.stack([evaluation.returns, bonuses, evaluation.lengths.double()], 2)
        by_episode = torch.cat([columns, evaluation.moments.flatten(2)], 2)
        table = sum_over_episodes(by_episode).cpu().numpy().copy()
        table[:, :2] /= by_episode.shape[1]
        return cls(table)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, members: slice | np.ndarray) -> "Scores":
        return Scores(self.table[members])

    @property
    def returns(self) -> np.ndarray:
        """Each member's mean; NaN if any of its episodes failed."""
        return self.table[:, 0]

    @property
    def bonuses(self) -> np.ndarray:
        """The part of each mean return that was paid for surviving."""
        return self.table[:, 1]

    @property
    def steps(self) -> int:
        """Of all the members."""
        return int(self.table[:, 2].sum())

    @property
    def moments(self) -> np.ndarray:
        """[2, inputs], summed over all the members."""
        return self.table[:, 3:].sum(0).reshape(2, -1)

    def fitness(self, survival_scale: float) -> np.ndarray:
        """The return with only this share of its survival bonus."""
        return self.returns - (1 - survival_scale) * self.bonuses
