"""Messages between ranks: JSON with NumPy arrays and bytes in it. Nothing that arrives is unpickled."""

import json
from typing import Any

import numpy as np


def encode(value: Any) -> bytes:
    blobs: list[bytes] = []

    def set_aside(item: bytes | np.ndarray) -> dict[str, Any]:
        blobs.append(item if isinstance(item, bytes) else item.tobytes())
        return {
            "\0blob": [
                len(blobs[-1]),
                *(() if isinstance(item, bytes) else (item.dtype.str, item.shape)),
            ]
        }

    return b"".join([json.dumps(value, default=set_aside).encode(), b"\n", *blobs])


def decode(message: bytes) -> Any:
    position = message.index(b"\n") + 1

    def fetch(item: dict[str, Any]) -> Any:
        nonlocal position
        if "\0blob" not in item:
            return item
        size, *layout = item["\0blob"]
        blob, position = message[position : position + size], position + size
        return np.frombuffer(blob, layout[0]).reshape(layout[1]).copy() if layout else blob

    return json.loads(message[:position], object_hook=fetch)
