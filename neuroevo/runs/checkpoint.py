"""The checkpoint: all that the next generation depends on.

It is by island, so any number of ranks can resume it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError
from neuroevo.runs.folder import CHECKPOINT, PREVIOUS_CHECKPOINT
from neuroevo.runs.formats.container import MALFORMED, read_container, write_container
from neuroevo.runs.formats.migrations import TooNew
from neuroevo.runs.formats.schema import (
    Arrays,
    CheckpointHeader,
    IslandHeader,
    PolicyHeader,
    Stored,
    TaskHeader,
    prefixed,
)
from neuroevo.runs.metrics import Row
from neuroevo.system.console import warn
from neuroevo.system.files import write_atomically


@dataclass(frozen=True)
class Checkpoint:
    row: Row | None  # the last generation's; None before the first
    islands: list[Stored[IslandHeader]]
    # From --init, whose file may change or go. Restarts and a module's buffers need it.
    start: Stored[PolicyHeader] | None
    task: TaskHeader | None
    settings: dict[str, Any] | None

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
            task=self.task,
            settings=self.settings,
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
            row=stored.header["row"],
            islands=islands,
            start=Stored(by_owner["start"], start) if start else None,
            task=stored.header["task"],
            settings=stored.header["settings"],
        )

    def save(self, folder: Path) -> None:
        """Saves it as the latest, which becomes the previous. The first checkpoint is both."""
        latest = folder / CHECKPOINT
        previous = folder / PREVIOUS_CHECKPOINT
        if latest.exists():
            write_atomically(previous, latest.read_bytes())
        write_container(latest, "checkpoint", self.stored())
        if not previous.exists():
            write_atomically(previous, latest.read_bytes())

    @classmethod
    def _read(cls, path: Path) -> "Checkpoint":
        stored = read_container(path, "checkpoint")
        try:
            return cls.from_stored(stored)
        except MALFORMED as error:
            raise UserError(f"{path} is not a valid checkpoint: {error}") from None

    @classmethod
    def is_intact(cls, path: Path) -> bool:
        try:
            cls._read(path)
        except UserError:
            return False
        return True

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint | None":
        """Loads the latest, or the previous if that is damaged or gone, or else returns None."""
        latest = folder / CHECKPOINT
        previous = folder / PREVIOUS_CHECKPOINT
        faults = [] if latest.exists() else [f"{latest} is missing"]
        for path in filter(Path.exists, (latest, previous)):
            try:
                checkpoint = cls._read(path)
            except TooNew:
                raise
            except UserError as error:
                faults.append(str(error))
                continue
            if faults:
                warn(f"{faults[0]}; taking {previous}, of generation {checkpoint.generation}")
            return checkpoint
        if not latest.exists() and not previous.exists():
            return None
        raise UserError(
            f"{'; '.join(faults)}. With no checkpoint file, `resume` repeats the run from its "
            "start, and keeps copies of its best policy and its metrics."
        )
