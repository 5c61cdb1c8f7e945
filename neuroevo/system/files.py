"""Files that survive a crash, and the safetensors container of policies and checkpoints."""

import json
import os
import uuid
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from neuroevo.errors import UserError

FORMAT_VERSION = 1
PARTIAL_SUFFIX = ".partial"

Array = TypeVar("Array")


def partial_name(path: Path) -> Path:
    """A fresh hidden name beside `path`, to build under before renaming."""
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


def output_path(name: str | os.PathLike[str], suffixes: Sequence[str]) -> Path:
    """A file that the user asked for, checked before the work that fills it."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{name} must end in {' or '.join(suffixes)}")
    if path.is_dir():
        raise UserError(f"{path} is a folder")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (trial := partial_name(path)).touch()
        trial.unlink()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either its old content or the new."""
    partial = partial_name(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # makes the rename itself durable
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read_text(path: Path) -> str:
    """A text file as editors save it: UTF-8 or UTF-16, with or without a BOM, any line ending."""
    try:
        content = path.read_bytes()
        text = content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """One part of a file's arrays, by the rest of their names."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def save_arrays(
    path: Path, kind: str, arrays: Mapping[str, np.ndarray], details: Mapping[str, Any]
) -> None:
    """Writes a safetensors file. The same content always gives the same bytes."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "crc32": checksum(contiguous),
        **details,
    }
    write_atomically(path, safetensors.numpy.save(contiguous, {"neuroevo": json.dumps(header)}))


def load_arrays(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("neuroevo", "{}"))
            if not isinstance(header, dict) or header.get("kind") != kind:
                raise UserError(f"{path} is not a neuroevo {kind} file")
            version = header.get("format_version")
            if version != FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version} and this neuroevo reads up to {FORMAT_VERSION}; "
                    "upgrade neuroevo"
                )
            arrays = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, TypeError) as error:
        raise UserError(f"{path} is truncated, damaged or not a {kind} file ({error})") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}") from None
    if header.get("crc32") != checksum(arrays):
        raise UserError(f"{path} is damaged: its checksum does not match its content")
    return arrays, header
