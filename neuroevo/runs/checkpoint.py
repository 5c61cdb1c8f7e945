"""The checkpoint: all that the next generation depends on.

It is by island, so any number of ranks can resume it.
"""

from dataclasses import dataclass
from pathlib import Path

from neuroevo.errors import UserError
from neuroevo.runs.folder import CHECKPOINT
from neuroevo.runs.formats.container import MALFORMED, read_container, write_container
from neuroevo.runs.formats.schema import (
    Arrays,
    CheckpointHeader,
    IslandHeader,
    PolicyHeader,
    Stored,
    prefixed,
)
from neuroevo.runs.metrics import Row


@dataclass(frozen=True)
class Checkpoint:
    row: Row | None  # the last generation's; None before the first
    islands: list[Stored[IslandHeader]]
    # From --init, whose file may change or go. Restarts and a module's buffers need it.
    start: Stored[PolicyHeader] | None

    @property
    def generation(self) -> int:
        return self.row["generation"] if self.row else 0

    def stored(self) -> Stored[CheckpointHeader]:
        arrays = prefixed("start/", self.start.arrays) if self.start else {}
        for index, island in enumerate(self.islands):
            arrays |= prefixed(f"island{index}/", island.arrays)
        header = CheckpointHeader(
            row=self.row,
            islands=[island.header for island in self.islands],
            start=self.start.header if self.start else None,
        )
        return Stored(arrays, header)

    @classmethod
    def from_stored(cls, stored: Stored[CheckpointHeader]) -> "Checkpoint":
        by_owner: dict[str, Arrays] = {}
        for name, array in stored.arrays.items():
            owner, _, rest = name.partition("/")
            by_owner.setdefault(owner, {})[rest] = array
        islands = [
            Stored(by_owner[f"island{index}"], header)
            for index, header in enumerate(stored.header["islands"])
        ]
        start = stored.header["start"]
        return cls(
            stored.header["row"], islands, Stored(by_owner["start"], start) if start else None
        )

    def save(self, folder: Path) -> None:
        write_container(folder / CHECKPOINT, "checkpoint", self.stored())

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint | None":
        """None if the run has not made one yet."""
        path = folder / CHECKPOINT
        if not path.exists():
            return None
        try:
            stored = read_container(path, "checkpoint")
        except UserError as error:
            raise UserError(
                f"{error}. Without that file, `resume` repeats the run from its start."
            ) from None
        try:
            return cls.from_stored(stored)
        except MALFORMED as error:
            raise UserError(f"{path} is not a valid checkpoint: {error}") from None
