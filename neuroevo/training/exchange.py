"""What the ranks of a run tell each other while it trains. With one rank, nothing is sent."""

from collections.abc import Iterable, Sequence
from typing import TypedDict, TypeVar

import numpy as np
import torch
from torch import Tensor

from neuroevo.errors import TrainingError
from neuroevo.kernels.transfer import download, upload
from neuroevo.parallel.layout import Layout
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.metrics import Row
from neuroevo.training.reporting.reports import IslandReport, ValidationReport

Item = TypeVar("Item")


class RankReport(TypedDict):
    """What a rank tells the others after a generation."""

    islands: list[IslandReport]
    validation: list[ValidationReport]
    seconds: float
    checkpoint_is_due: bool
    cut: str  # how far its validation had got when the time limit cut it; empty if it ended


class _Fingerprint(TypedDict):
    row: Row | None
    checksum: int


class Exchange:
    def __init__(self, group: ProcessGroup, layout: Layout, device: torch.device) -> None:
        self.group = group
        self.layout = layout
        self.device = device

    @property
    def is_leader(self) -> bool:
        """Whether this rank evaluates its islands' candidates and reports for them."""
        return self.layout.is_leader

    def _joined(self, own: Sequence[Tensor], ranks: Iterable[int]) -> list[Tensor]:
        """Each tensor, joined with its counterparts on these ranks. A rank may have none."""
        messages = self.group.all_gather(list(map(download, own)))
        by_tensor = zip(*(messages[rank] for rank in ranks if messages[rank]), strict=True)
        return [upload(np.concatenate(parts), self.device) for parts in by_tensor]

    def all_gather_shards(self, own: Sequence[Tensor]) -> Sequence[Tensor]:
        """Given tensors over this rank's share of an island, if it is one that ranks share."""
        if not self.layout.sharded:
            return own
        return self._joined(own, self.layout.holders(self.layout.held[0]))

    def all_gather_tensors(self, own: Sequence[Tensor]) -> Sequence[Tensor]:
        """Given tensors over this rank's running islands."""
        if self.layout.ranks == 1:
            return own
        return self._joined(own if self.is_leader else [], range(self.layout.ranks))

    def all_gather_by_island(self, own: Sequence[Item]) -> list[Item]:
        """An item for each island of the run, given one for each that this rank speaks for."""
        parts = self.group.all_gather(list(own) if self.is_leader else [])
        return [item for part in parts for item in part]

    def whole_report(self, own: RankReport) -> RankReport:
        """Of every island. Rank 0 decides for all when to save."""
        ranks: list[RankReport] = self.group.all_gather(own)
        return RankReport(
            islands=[report for rank in ranks for report in rank["islands"]],
            validation=[report for rank in ranks for report in rank["validation"]],
            # A rank's clock runs on while it waits for another to compile.
            seconds=min(rank["seconds"] for rank in ranks),
            checkpoint_is_due=ranks[0]["checkpoint_is_due"],
            cut=max(rank["cut"] for rank in ranks),
        )

    def anyone(self, says_yes: bool) -> bool:
        return any(self.group.all_gather(says_yes))

    def require_in_step(self, row: Row | None, checksum: int) -> None:
        """All ranks have the same row, and those that share an island have the same state."""
        own = _Fingerprint(row=row, checksum=checksum)
        holders = self.layout.holders(self.layout.held[0])
        for rank, theirs in enumerate(self.group.all_gather(own)):
            if theirs["row"] != row or (rank in holders and theirs["checksum"] != checksum):
                raise TrainingError(
                    f"ranks {self.group.rank} and {rank} have drifted apart; do they run on unlike "
                    "processors, or does an algorithm of your own draw without using its seed?"
                )
