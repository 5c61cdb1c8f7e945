"""One island's state, and how that is stored."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch

from neuroevo.algorithms.base import State
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import IslandHeader, Stored, prefixed
from neuroevo.settings.config import IslandConfig
from neuroevo.training.islands.archive import Archive
from neuroevo.training.islands.stagnation import Stagnation


@dataclass(frozen=True)
class Island:
    index: int  # among all of the run's islands
    key: Key
    settings: IslandConfig
    stagnation: Stagnation = field(default_factory=Stagnation)
    archive: Archive = field(default_factory=Archive)
    # Only in a snapshot, or once the island has retired. While it runs, the learner holds this.
    learner_state: State = field(default_factory=dict)

    @property
    def learner_key(self) -> Key:
        """The key of its learner's random draws, which is new after each restart."""
        restarts = self.stagnation.restarts
        return self.key / "restart" / restarts if restarts else self.key

    def stored(self) -> Stored[IslandHeader]:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.learner_state.items()}
        policies = [policy.stored() for policy in self.archive.policies]
        for index, policy in enumerate(policies):
            arrays |= prefixed(f"policy{index}/", policy.arrays)
        header = IslandHeader(
            standing=self.stagnation.header(), policies=[policy.header for policy in policies]
        )
        return Stored(arrays, header)

    def restored(self, stored: Stored[IslandHeader]) -> Self:
        """Returns this island in the state that a checkpoint holds."""
        policies = tuple(f"policy{index}/" for index in range(len(stored.header["policies"])))
        return replace(
            self,
            stagnation=Stagnation.from_header(stored.header["standing"]),
            archive=Archive.from_stored(stored),
            learner_state={
                name: torch.tensor(array)
                for name, array in stored.arrays.items()
                if not name.startswith(policies)
            },
        )
