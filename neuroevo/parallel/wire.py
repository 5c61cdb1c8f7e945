"""Messages between ranks: MessagePack, with NumPy arrays in it. Nothing is unpickled."""

from typing import Any

import numpy as np
from msgspec import msgpack


def _encode_numpy(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return msgpack.Ext(0, msgpack.encode((value.dtype.str, value.shape, value.tobytes())))


def _decode_array(code: int, content: memoryview) -> np.ndarray:
    dtype, shape, values = msgpack.decode(content)
    return np.frombuffer(values, dtype).reshape(shape).copy()


encode = msgpack.Encoder(enc_hook=_encode_numpy).encode
decode = msgpack.Decoder(ext_hook=_decode_array).decode
