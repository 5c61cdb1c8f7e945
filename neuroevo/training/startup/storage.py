"""A run's folder across its ranks.

The first rank of each disk writes the whole of it, so no disk need be shared.
"""

import uuid
from pathlib import Path
from typing import TypedDict

from neuroevo.errors import UserError
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.fingerprint import Fingerprint, read_fingerprint, write_fingerprint
from neuroevo.runs.folder import CONFIG, JOB, RunFolder, require_run, require_unused
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.formats.schema import Stored
from neuroevo.runs.metrics import METRICS
from neuroevo.settings.config import Config
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.settings.saved import changed_settings
from neuroevo.system.console import warn
from neuroevo.system.files import write_atomically


def _with_migrated_arguments(settings: Layer, checkpoint: Checkpoint | None) -> Layer:
    """Adds a subclassed walker's `walk_defaults`, which only its checkpoint's migration knows."""
    arguments = checkpoint.task["env_args"] if checkpoint and checkpoint.task else {}
    if "walk_defaults" not in arguments:
        return settings
    migrated = {"walk_defaults": arguments["walk_defaults"]}
    return settings | {"env_args": migrated | settings.get("env_args", {})}


class _Found(TypedDict):
    """What a rank found on its disk."""

    settings: Layer
    fingerprint: Fingerprint | None
    generation: int  # of the checkpoint; 0 if there is none, and -1 if it is damaged
    damage: str


class Storage:
    def __init__(self, path: Path | None, group: ProcessGroup, resuming: bool) -> None:
        """`path` is None for a new folder under runs/."""
        self.group = group
        self.resuming = resuming
        self.is_named = path is not None
        self.path = path or Path()
        self.location = self.path.absolute()
        self.has_other_nodes = group.size > group.local_size
        self.writes = (
            self._is_first_on_its_disk() if self.has_other_nodes else group.local_rank == 0
        )
        self.folder: RunFolder | None = None
        self.saved_settings: Layer = {}  # empty for a new run
        self.saved_fingerprint: Fingerprint | None = None
        # The metrics and the checkpoint of the node that got furthest, if that was another.
        self.received: tuple[bytes, Checkpoint | None] | None = None

    def _is_first_on_its_disk(self) -> bool:
        """Each node leaves a mark beside the folder, and looks for the marks of earlier nodes."""
        group = self.group
        attempt = group.broadcast(uuid.uuid4().hex)
        *earlier_marks, own_mark = (
            self.location.with_name(f".{self.location.name}.{attempt}.{rank}")
            for rank in range(group.rank + 1)
        )
        if group.local_rank == 0:
            own_mark.parent.mkdir(parents=True, exist_ok=True)
            own_mark.touch()
        try:
            group.barrier()
            is_first = group.local_rank == 0 and not any(mark.exists() for mark in earlier_marks)
            group.barrier()
        finally:
            own_mark.unlink(missing_ok=True)
        return is_first

    def _continues(self) -> bool:
        """torchrun restarts by running the same command again, so `train` continues its own job."""
        try:
            if not (self.path / CONFIG).is_file():
                return False
            job = self.group.job
            return self.resuming or (job != "" and (self.path / JOB).read_text() == job)
        except OSError:
            return False

    def recover(self) -> Checkpoint | None:
        """Returns the newest intact checkpoint of any node, and sets `saved_settings`."""
        local: _Found | None = None
        checkpoint = None
        if self.writes and self.is_named and self._continues():
            self.folder = RunFolder(self.path)
            local = _Found(
                settings=read_config(self.path / CONFIG),
                fingerprint=read_fingerprint(self.path),
                generation=0,
                damage="",
            )
            try:
                checkpoint = Checkpoint.load(self.path)
                local["generation"] = checkpoint.generation if checkpoint else 0
                local["settings"] = _with_migrated_arguments(local["settings"], checkpoint)
            except UserError as error:
                local["generation"] = -1
                local["damage"] = str(error)
        elif self.writes and self.is_named and (not self.resuming or self.has_other_nodes):
            require_unused(self.path)

        found = {rank: each for rank, each in enumerate(self.group.all_gather(local)) if each}
        if not found:
            if self.resuming:
                require_run(self.path)
            return None
        source = self._choose_source(found)
        return self._spread(checkpoint, source) if self.group.size > 1 else checkpoint

    def _choose_source(self, found: dict[int, _Found]) -> int:
        source = max(found, key=lambda rank: found[rank]["generation"])
        damages = [each["damage"] for each in found.values() if each["damage"]]
        if damages and found[source]["generation"] <= 0:
            raise UserError(damages[0])
        self.saved_settings = read_layer(found[source]["settings"])
        self.saved_fingerprint = found[source]["fingerprint"]
        if any(changed_settings(each["settings"], self.saved_settings) for each in found.values()):
            raise UserError(f"{self.path} holds different runs on different nodes")
        return source

    def _spread(self, checkpoint: Checkpoint | None, source: int) -> Checkpoint | None:
        """Gives every rank the source's checkpoint and metrics."""
        local = None
        if self.group.rank == source:
            path = self.path / METRICS
            metrics = path.read_bytes() if path.exists() else b""
            local = (metrics, checkpoint.stored() if checkpoint else None)
        metrics, stored = self.group.all_gather(local)[source]
        if self.group.rank == source:
            return checkpoint
        checkpoint = Checkpoint.from_stored(Stored(*stored)) if stored else None
        self.received = (metrics, checkpoint)
        return checkpoint

    def open(self, config: Config, fingerprint: Fingerprint) -> RunFolder | None:
        """Makes or updates this rank's folder. Returns None if another rank writes it."""
        is_restart = self.saved_settings and not self.resuming
        if is_restart and changed_settings(self.saved_settings, config.flat()):
            raise UserError(
                f"{self.path} holds this job's run with other settings; choose another --out"
            )
        if is_restart and self.group.job == "none" and not self.group.was_restarted:
            warn(
                f"{self.path} already holds a run with these settings, and this continues it, "
                "since torchrun gave both jobs the id none; for a new run, choose another --out"
            )
        if self.folder:
            self.folder.write_config(config)
        elif self.writes:
            self.folder = RunFolder.create(
                self.path if self.is_named else None, config, self.group.job
            )
            self.path = self.folder.path
            self.location = self.folder.location
        if self.folder:
            write_fingerprint(self.location, fingerprint)
        if self.folder and self.received:
            metrics, checkpoint = self.received
            write_atomically(self.location / METRICS, metrics)
            if checkpoint:
                checkpoint.save(self.location)
        return self.folder

    def discard(self) -> None:
        if self.folder:
            self.folder.discard()

    def close(self) -> None:
        if self.folder:
            self.folder.close()
