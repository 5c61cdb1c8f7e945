"""What one island has beside its search, and how that is stored."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import IslandHeader, StandingHeader, Stored, prefixed, under
from neuroevo.settings.config import IslandConfig
from neuroevo.training.archive import Archive


def _stored_return(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _restored_return(value: float | None) -> float:
    return -math.inf if value is None else value


@dataclass(frozen=True)
class Standing:
    """How an island has fared since it last started."""

    restarts: int = 0
    latest: float = -math.inf  # held-out return
    to_beat: float = -math.inf  # the held-out return above which it has made progress
    improved_in: int = 0  # generation
    at_last_migration: float = -math.inf  # its center's return when migrants were last tried
    retired: bool = False  # whether it has dropped out of a race

    def after_evaluation(self, latest: float, generation: int, gain: float) -> "Standing":
        """`gain` is the share by which the next return must rise to count as progress."""
        if latest <= self.to_beat:
            return replace(self, latest=latest)
        to_beat = latest + gain * abs(latest)
        return replace(self, latest=latest, to_beat=to_beat, improved_in=generation)

    def header(self) -> StandingHeader:
        return StandingHeader(
            restarts=self.restarts,
            latest=_stored_return(self.latest),
            to_beat=_stored_return(self.to_beat),
            improved_in=self.improved_in,
            at_last_migration=_stored_return(self.at_last_migration),
            retired=self.retired,
        )

    @classmethod
    def from_header(cls, header: StandingHeader) -> "Standing":
        return cls(
            restarts=header["restarts"],
            latest=_restored_return(header["latest"]),
            to_beat=_restored_return(header["to_beat"]),
            improved_in=header["improved_in"],
            at_last_migration=_restored_return(header["at_last_migration"]),
            retired=header["retired"],
        )


@dataclass(frozen=True)
class Island:
    index: int  # among all of the run's islands
    key: Key
    config: IslandConfig
    standing: Standing = Standing()
    archive: Archive = field(default_factory=Archive)

    @property
    def search_key(self) -> Key:
        """Each restart has random streams of its own."""
        restarts = self.standing.restarts
        return self.key / "restart" / restarts if restarts else self.key


@dataclass(frozen=True)
class IslandState:
    """An island between two generations."""

    search: dict[str, Tensor]
    normalizer: Normalizer
    standing: Standing
    archive: Archive

    def stored(self) -> Stored[IslandHeader]:
        search = {name: tensor.cpu().numpy() for name, tensor in self.search.items()}
        arrays = prefixed("search/", search) | {"normalizer": self.normalizer.state}
        policies = [policy.stored() for policy in self.archive.policies]
        for index, policy in enumerate(policies):
            arrays |= prefixed(f"policy{index}/", policy.arrays)
        header = IslandHeader(
            standing=self.standing.header(), policies=[policy.header for policy in policies]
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
                raise ValueError("a policy lacks its held-out return or its origin")
        return cls(
            search={name: torch.tensor(array) for name, array in under("search/", arrays).items()},
            normalizer=Normalizer(arrays["normalizer"]),
            standing=Standing.from_header(header["standing"]),
            archive=Archive(tuple(policies)),
        )
