"""A run's folder across its ranks. The first rank of each disk writes the whole of it, so none need be shared."""

import contextlib
import uuid
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError
from neuroevo.parallel.team import Team
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.folder import CONFIG, JOB, RunFolder, require_run, require_unused
from neuroevo.runs.metrics import METRICS
from neuroevo.settings import layers
from neuroevo.settings.config import Config
from neuroevo.system.files import write_atomically


class Storage:
    def __init__(self, path: Path | None, team: Team, resuming: bool) -> None:
        """`path` is None for a new folder under runs/."""
        self.team, self.resuming, self.path = team, resuming, path or Path()
        self.named, self.location = path is not None, self.path.absolute()
        self.writes = (
            team.local_rank == 0 if team.size == team.local_size else self._is_first_on_its_disk()
        )
        self.folder: RunFolder | None = None
        self.settings: layers.Layer = {}
        self.copied: tuple[bytes, Checkpoint | None] | None = (
            None  # from the node that was furthest
        )

    def _is_first_on_its_disk(self) -> bool:
        """Each node leaves a mark beside the folder and looks for the earlier nodes'."""
        team, attempt = self.team, self.team.gather(uuid.uuid4().hex)[0]
        marks = [
            self.location.with_name(f".{self.location.name}.{attempt}.{rank}")
            for rank in range(team.rank + 1)
        ]
        if team.local_rank == 0:
            marks[-1].parent.mkdir(parents=True, exist_ok=True)
            marks[-1].touch()
        try:
            team.gather()
            first = team.local_rank == 0 and not any(mark.exists() for mark in marks[:-1])
            team.gather()
        finally:
            marks[-1].unlink(missing_ok=True)
        return first

    def _continues(self) -> bool:
        """torchrun restarts by running the same command again, so there `train` carries on its own job's folder."""
        with contextlib.suppress(OSError):
            return (self.path / CONFIG).is_file() and (
                self.resuming
                or (len(self.team.job) > 0 and (self.path / JOB).read_text() == self.team.job)
            )
        return False

    def recover(self) -> tuple[layers.Layer, Checkpoint | None]:
        """The saved settings and the newest whole checkpoint of any node. Both are empty for a new run."""
        team, checkpoint = self.team, None
        found: dict[str, Any] = {}
        if self.writes and self.named and self._continues():
            self.folder = RunFolder(self.path)
            found = {"settings": layers.read_file(self.path / CONFIG)}
            try:
                checkpoint = Checkpoint.load(self.path)
                found["generation"] = (
                    checkpoint.row["generation"] if checkpoint and checkpoint.row else 0
                )
            except UserError as error:
                found |= {"generation": -1, "damage": str(error)}
        elif self.writes and self.named and (not self.resuming or team.size > team.local_size):
            require_unused(self.path)

        everyone = {rank: each for rank, each in enumerate(team.gather(found)) if each}
        if not everyone:
            if self.resuming:
                require_run(self.path)
            return {}, None
        source = max(everyone, key=lambda rank: everyone[rank]["generation"])
        if everyone[source]["generation"] <= 0 and (
            damaged := [each["damage"] for each in everyone.values() if "damage" in each]
        ):
            raise UserError(damaged[0])
        self.settings = layers.read_layer(everyone[source]["settings"])
        if any(
            layers.changed_settings(each["settings"], self.settings) for each in everyone.values()
        ):
            raise UserError(f"{self.path} holds different runs on different nodes")
        if team.size > 1:
            metrics = self.path / METRICS
            sent = (
                [
                    metrics.read_bytes() if metrics.exists() else b"",
                    checkpoint and checkpoint.pack(),
                ]
                if team.rank == source
                else None
            )
            rows, packed = team.gather(sent)[source]
            checkpoint = Checkpoint.unpack(*packed) if packed else None
            self.copied = (rows, checkpoint) if team.rank != source else None
        return self.settings, checkpoint

    def open(self, config: Config) -> RunFolder | None:
        """This rank's folder, made or brought up to date. None if another rank writes it."""
        if (
            self.settings
            and not self.resuming
            and layers.changed_settings(self.settings, config.flat())
        ):
            raise UserError(
                f"{self.path} holds this job's run with other settings; choose another --out"
            )
        if self.folder:
            self.folder.write_config(config)
        elif self.writes:
            self.folder = RunFolder.create(self.path if self.named else None, config, self.team.job)
            self.path, self.location = self.folder.path, self.folder.location
        if self.folder and self.copied:
            rows, checkpoint = self.copied
            write_atomically(self.location / METRICS, rows)
            if checkpoint:
                checkpoint.save(self.location)
        return self.folder

    def discard(self) -> None:
        if self.folder:
            self.folder.discard()

    def close(self) -> None:
        if self.folder:
            self.folder.close()
