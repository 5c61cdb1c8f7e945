"""The safetensors file that holds a policy, a checkpoint or an archive."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from neuroevo.errors import UserError
from neuroevo.runs.formats import schema
from neuroevo.runs.formats.migrations import Kind, TooNew, migrated
from neuroevo.runs.formats.schema import Stored
from neuroevo.system.files import write_atomically

METADATA_KEY = "neuroevo"
_HEADERS = {
    "policy": schema.PolicyHeader,
    "checkpoint": schema.CheckpointHeader,
    "archive": schema.ArchiveHeader,
}
# What reading an unexpected header raises.
MALFORMED = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    msgspec.ValidationError,
)


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def _file_checksum(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    """Sums the arrays and a header that has no `crc32`. Format 1 covered only the arrays' bytes.

    Every later format must keep this checksum, or earlier releases will call its files damaged.
    """
    if header.get("format_version") == 1:
        return checksum(arrays)
    layout = [[name, arrays[name].dtype.name, arrays[name].shape] for name in sorted(arrays)]
    return zlib.crc32(json.dumps([header, layout]).encode(), checksum(arrays))


def write_container(path: Path, kind: Kind, content: Stored[Any]) -> None:
    """Writes a file. The same content always gives the same bytes."""
    arrays = {name: np.asarray(array, order="C") for name, array in content.arrays.items()}
    header = {"kind": kind, "format_version": schema.FORMAT_VERSION} | content.header
    metadata = {METADATA_KEY: json.dumps(header | {"crc32": _file_checksum(header, arrays)})}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read_container(path: Path, kind: Kind) -> Stored[Any]:
    """Reads a file, and migrates its content to the current format."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(METADATA_KEY, "{}"))
            if not isinstance(header, dict) or header.get("kind") != kind:
                raise UserError(f"{path} is not a neuroevo {kind} file")
            arrays = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is truncated, damaged or not a {kind} file ({error})") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error}") from None

    # This comes first, so that a damaged version number is not taken for a later release's.
    recorded = header.pop("crc32", None)
    if recorded != _file_checksum(header, arrays):
        raise UserError(f"{path} is damaged: its checksum does not match its content")
    del header["kind"]
    try:
        content = migrated(kind, header.pop("format_version"), Stored(arrays, header))
        msgspec.convert(content.header, _HEADERS[kind])  # only to check it
    except TooNew as error:
        raise TooNew(f"{path} has {error}") from None
    except MALFORMED as error:
        raise UserError(f"{path} is not a valid {kind}: {error}") from None
    return content
