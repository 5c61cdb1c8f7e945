"""What one island has beside its search, and how that is stored."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import IslandHeader, Stored, prefixed, under
from neuroevo.settings.config import IslandConfig
from neuroevo.training.islands.archive import Archive
from neuroevo.training.islands.stagnation import Stagnation


@dataclass(frozen=True)
class Island:
    index: int  # among all of the run's islands
    key: Key
    config: IslandConfig
    stagnation: Stagnation = field(default_factory=Stagnation)
    archive: Archive = field(default_factory=Archive)

    @property
    def search_key(self) -> Key:
        """Each restart has random streams of its own."""
        restarts = self.stagnation.restarts
        return self.key / "restart" / restarts if restarts else self.key


@dataclass(frozen=True)
class IslandState:
    """An island between two generations."""

    search: dict[str, Tensor]
    normalizer: Normalizer
    stagnation: Stagnation
    archive: Archive

    def stored(self) -> Stored[IslandHeader]:
        search = {name: tensor.cpu().numpy() for name, tensor in self.search.items()}
        arrays = prefixed("search/", search) | {"normalizer": self.normalizer.state}
        policies = [policy.stored() for policy in self.archive.policies]
        for index, policy in enumerate(policies):
            arrays |= prefixed(f"policy{index}/", policy.arrays)
        header = IslandHeader(
            standing=self.stagnation.header(), policies=[policy.header for policy in policies]
        )
        return Stored(arrays, header)

    @classmethod
    def from_stored(cls, stored: Stored[IslandHeader]) -> "IslandState":
        arrays, header = stored
        policies = [
            restore_policy(Stored(under(f"policy{index}/", arrays), policy))
            for index, policy in enumerate(header["policies"])
        ]
        for policy in policies:
            if not {"eval_return", "generation", "island"} <= policy.details.keys():
                raise ValueError("a policy lacks its validation return or its origin")
        return cls(
            search={name: torch.tensor(array) for name, array in under("search/", arrays).items()},
            normalizer=Normalizer(arrays["normalizer"]),
            stagnation=Stagnation.from_header(header["standing"]),
            archive=Archive(tuple(policies)),
        )
