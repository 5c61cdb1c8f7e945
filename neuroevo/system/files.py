"""Files that survive a crash, and text files as editors save them."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from neuroevo.errors import UserError
from neuroevo.system import resources

PathLike = str | os.PathLike[str]
PARTIAL_SUFFIX = ".partial"
READER_PATIENCE = 10.0  # seconds for which a reader may hold up a file's replacement on Windows


def partial_name(path: Path) -> Path:
    """Returns a fresh hidden name beside `path`, to build under before renaming."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


def output_path(name: PathLike, suffixes: Sequence[str]) -> Path:
    """Checks that a file that the user asked for can be written, before the work that fills it."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{name} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise UserError(f"{path} is a folder")
    trial = partial_name(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        trial.touch()
        trial.unlink()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    return path


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    """Adds the path to an OSError, since that of a write does not say which file it was."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


def replace_file(source: Path, target: Path) -> None:
    """Renames `source` over `target` in one step.

    Windows refuses while another program has either file open, so there it waits for that one.
    """
    deadline = time.monotonic() + READER_PATIENCE
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if not resources.ON_WINDOWS or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that after a crash or a full disk it has the old content or the new."""
    partial = partial_name(path)
    try:
        with naming_the_file(path):
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            replace_file(partial, path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # makes the rename itself durable
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read_text(path: Path) -> str:
    """Reads text as editors save it: UTF-8 or UTF-16, with or without a BOM, any line ending."""
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
