"""Arrow columns as NumPy arrays, straight from their buffers: `to_numpy` would import pandas."""

from typing import Any

import numpy as np
import pyarrow as pa


def _bits(buffer: Any, array: Any) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)]


def numpy_type(kind: Any) -> np.dtype:
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def copy_numbers(column: Any, out: np.ndarray) -> None:
    """Fill the 1-D float array `out` from a numeric or boolean column; nulls become NaN."""
    start = 0
    for array in getattr(column, "chunks", [column]):
        if not len(array):
            continue
        part = out[start : start + len(array)]
        valid, values = array.buffers()
        if pa.types.is_boolean(array.type):
            part[:] = _bits(values, array)
        else:
            stop = array.offset + len(array)
            part[:] = np.frombuffer(values, numpy_type(array.type), stop)[array.offset :]
        if array.null_count:
            part[_bits(valid, array) == 0] = np.nan
        start += len(array)
