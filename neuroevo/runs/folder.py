"""The run folder. From the moment that it exists it holds a config, so it can be resumed."""

import contextlib
import itertools
import os
import re
import shutil
import time
from pathlib import Path

from filelock import FileLock, Timeout

from neuroevo.errors import TrainingError, UserError
from neuroevo.runs.fingerprint import FINGERPRINT
from neuroevo.runs.formats.config_file import config_text
from neuroevo.runs.metrics import METRICS
from neuroevo.settings.config import Config
from neuroevo.system.files import PARTIAL_SUFFIX, partial_name, write_atomically
from neuroevo.system.user_code import short_name

CONFIG = "config.toml"
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS_CHECKPOINT = "checkpoint-previous.safetensors"
KEPT = "kept"  # a folder of copies of what a resume would otherwise have lost
BEST = "best.safetensors"
LAST = "last.safetensors"
LOCK = ".lock"
JOB = ".job"  # holds the id of the torchrun job that may carry the run on
# What a run may have written before its first generation has ended.
_OUTPUTS = (CHECKPOINT, PREVIOUS_CHECKPOINT, LAST, METRICS, FINGERPRINT, "events.out.tfevents.*")


def folder_name(reference: str) -> str:
    """Turns a task's or an algorithm's name into a part of a folder's name."""
    return re.sub(r"[^\w.]+", "-", short_name(reference)).strip("-.")


def _contents(path: Path) -> list[Path]:
    return [
        entry
        for entry in path.iterdir()
        if entry.name not in (LOCK, JOB) and entry.suffix != PARTIAL_SUFFIX
    ]


def _in_use(path: Path) -> UserError:
    if (path / CONFIG).exists():
        return UserError(
            f"{path} already holds a run; "
            f"continue it with `neuroevo resume {path}` or choose another --out"
        )
    return UserError(f"{path} exists and is not an empty folder; choose another --out")


def _create_atomically(path: Path, config: Config, job: str = "") -> bool:
    """Makes the folder and its config appear together. False if another run got there first."""
    partial = partial_name(path)
    partial.mkdir(parents=True)
    try:
        if job:
            write_atomically(partial / JOB, job.encode())
        write_atomically(partial / CONFIG, config_text(config).encode())
        partial.rename(path)
    except OSError:
        if not path.exists():
            raise
        return False
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return True


def require_run(path: Path) -> Path:
    """Returns the path of the run's config, and refuses a folder that has none."""
    if not (path / CONFIG).is_file():
        cause = f"it has no {CONFIG}" if path.exists() else "it does not exist"
        raise UserError(f"{path} is not a run folder: {cause}")
    return path / CONFIG


def is_in_use(path: Path) -> bool:
    """Whether a process is training in this folder."""
    if not (path / LOCK).exists():
        return False
    try:
        with FileLock(path / LOCK, timeout=0):
            return False
    except OSError as error:  # also if the folder is not ours to write
        return isinstance(error, Timeout)


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or _contents(path)):
        raise _in_use(path)


class RunFolder:
    """Holds a run's folder for this process alone. The lock ends however the process ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.location = path.absolute()  # a callback may change the working folder
        # `is_in_use` holds the lock for a moment.
        self._lock = FileLock(self.location / LOCK, timeout=0.3)
        try:
            self._lock.acquire()
        except Timeout:
            raise UserError(f"another process is training in {path}") from None
        self._lock_file = (self.location / LOCK).stat()
        for leftover in path.glob(f".*{PARTIAL_SUFFIX}"):
            if leftover.is_file():
                leftover.unlink()

    @classmethod
    def create(cls, path: Path | None, config: Config, job: str = "") -> "RunFolder":
        """Creates a folder at `path` or under runs/. The torchrun `job` may resume it."""
        try:
            return cls._create_at(path, config, job) if path else cls._create_new(config)
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise UserError(
                f"cannot make the run folder {path or 'under runs/'}: {error.strerror}"
            ) from None

    @classmethod
    def _create_at(cls, path: Path, config: Config, job: str) -> "RunFolder":
        require_unused(path)
        if not path.exists() and _create_atomically(path, config, job):
            return cls(path)
        folder = cls(path)
        if _contents(path):
            folder.close()
            raise _in_use(path)
        if job:
            write_atomically(path / JOB, job.encode())
        folder.write_config(config)
        return folder

    @classmethod
    def _create_new(cls, config: Config) -> "RunFolder":
        names = [folder_name(config.env), folder_name(config.algo), time.strftime("%Y%m%d-%H%M%S")]
        stem = "-".join(names)
        path = Path("runs", stem)
        suffixes = itertools.count(2)
        while path.exists() or not _create_atomically(path, config):
            path = Path("runs", f"{stem}-{next(suffixes)}")
        return cls(path)

    @property
    def is_in_place(self) -> bool:
        """Whether the folder is still at its path. No file can take on the open lock's identity."""
        try:
            return os.path.samestat((self.location / LOCK).stat(), self._lock_file)
        except OSError:
            return False

    def require_in_place(self) -> None:
        """Stops a run whose folder has moved. Call it before a write: another may be there."""
        if not self.is_in_place:
            raise TrainingError(
                f"the run's folder {self.path} was moved or deleted, so the run has stopped; "
                "if it was moved, resume it where it is now"
            )

    def keep_copy(self, name: str, generation: int) -> Path:
        """Copies into kept/ a file that is about to be replaced, and dates from this generation."""
        original = self.location / name
        content = original.read_bytes()
        (self.location / KEPT).mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            label = f"generation{generation}" + (f"-{attempt}" if attempt > 1 else "")
            copy = Path(KEPT, f"{original.stem}-{label}{original.suffix}")
            if not (self.location / copy).exists():
                write_atomically(self.location / copy, content)
            if (self.location / copy).read_bytes() == content:
                break
        return self.path / copy

    def write_config(self, config: Config) -> None:
        write_atomically(self.location / CONFIG, config_text(config).encode())

    def discard(self) -> None:
        """Removes a new run that a mistake stopped in its first generation, freeing the folder."""
        is_ours = self.is_in_place
        self.close()
        if not is_ours:
            return
        for pattern in (*_OUTPUTS, CONFIG, JOB, LOCK):
            for file in self.location.glob(pattern):
                file.unlink()
        with contextlib.suppress(OSError):  # it stays if anything else was put there
            self.location.rmdir()

    def close(self) -> None:
        self._lock.release()
