"""Gathers values by island across the ranks of a run. With one rank, nothing is sent."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from neuroevo.kernels.transfer import download, upload
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.process_group import ProcessGroup

Item = TypeVar("Item")


class Exchange:
    """Every rank must make the same calls, in the same order."""

    def __init__(self, group: ProcessGroup, layout: Layout, device: torch.device) -> None:
        self.group = group
        self.layout = layout
        self.device = device
        self.is_leader = layout.is_leader

    def all_gather_shards(self, local: Sequence[Tensor]) -> Sequence[Tensor]:
        """Concatenates each tensor over the ranks that share this rank's island, if any do."""
        if not self.layout.sharded:
            return local
        return self._concatenate(local, self.layout.holders(self.layout.held[0]))

    def all_gather_named(self, local: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Does what `all_gather_shards` does, for tensors by name. A rank may have none."""
        if not self.layout.sharded:
            return dict(local)
        names = max(self.group.all_gather(list(local)), key=len)
        return dict(zip(names, self.all_gather_shards(list(local.values())), strict=True))

    def from_leader(self, local: Item) -> Item:
        """Returns what the leader of this rank's island has passed. The others' is not sent."""
        if not self.layout.sharded:
            return local
        leader = self.layout.holders(self.layout.held[0]).start
        return cast(Item, self.group.all_gather(local if self.is_leader else None)[leader])

    def all_gather_tensors(self, local: Sequence[Tensor]) -> Sequence[Tensor]:
        """Concatenates each tensor over the leaders, so that it covers every running island."""
        if self.layout.ranks == 1:
            return local
        return self._concatenate(local if self.is_leader else [], range(self.layout.ranks))

    def all_gather_by_island(self, local: Sequence[Item]) -> list[Item]:
        """Joins the leaders' lists, which each have an item for each of their islands."""
        parts = self.group.all_gather(list(local) if self.is_leader else [])
        return [item for part in parts for item in part]

    def _concatenate(self, local: Sequence[Tensor], ranks: Iterable[int]) -> list[Tensor]:
        messages = self.group.all_gather(list(map(download, local)))
        by_tensor = zip(*(messages[rank] for rank in ranks if messages[rank]), strict=True)
        return [upload(np.concatenate(parts), self.device) for parts in by_tensor]
