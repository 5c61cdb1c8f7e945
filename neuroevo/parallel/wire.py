"""Messages between ranks: JSON with NumPy arrays and bytes in it. Nothing is unpickled.

A message is one line of JSON, followed by the content of its bytes and arrays in order. In the
JSON, bytes are {_BLOB: [size]} and an array is {_BLOB: [size, dtype, shape]}.
"""

import json
from typing import Any

import numpy as np

_BLOB = "\0blob"


def encode(value: Any) -> bytes:
    blobs: list[bytes] = []

    def set_aside(item: bytes | np.ndarray) -> dict[str, Any]:
        if isinstance(item, bytes):
            blobs.append(item)
            return {_BLOB: [len(item)]}
        blob = item.tobytes()
        blobs.append(blob)
        return {_BLOB: [len(blob), item.dtype.str, item.shape]}

    header = json.dumps(value, default=set_aside).encode()
    return b"".join([header, b"\n", *blobs])


def decode(message: bytes) -> Any:
    header_end = message.index(b"\n") + 1
    position = header_end  # of the next blob

    def fetch(item: dict[str, Any]) -> Any:
        nonlocal position
        if _BLOB not in item:
            return item
        size, *array_layout = item[_BLOB]
        blob = message[position : position + size]
        position += size
        if not array_layout:
            return blob
        dtype, shape = array_layout
        return np.frombuffer(blob, dtype).reshape(shape).copy()

    return json.loads(message[:header_end], object_hook=fetch)
