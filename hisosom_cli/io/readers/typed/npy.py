"""NumPy's .npy format, read a block at a time and without pickle."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from hisosom_cli.io.readers.arrays import Stored, array_table, refused, reversed_axes
from hisosom_cli.io.readers.files import is_gzip, open_bytes, spooled
from hisosom_cli.io.readers.table import Hints, Table
from hisosom_cli.io.readers.types import Source


def _fill(stream: Any, offset: int, out: np.ndarray) -> None:
    if stream.tell() != offset:
        stream.seek(offset)
    if stream.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:
        raise EOFError("the array ends early")


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if npy_format.read_magic(stream) == (1, 0):
            return npy_format.read_array_header_1_0(stream)
        return npy_format.read_array_header_2_0(stream)
    except (TokenError, SyntaxError, TypeError) as error:
        raise ValueError("the array's header cannot be parsed") from error


def stored_npy(stream: IO[bytes], seekable: Callable[[], IO[bytes]]) -> Stored:
    """`seekable` gives the same bytes in a form that is cheap to jump about in."""
    shape, fortran, dtype = _header(stream)
    if dtype.hasobject:
        why = "holds pickled objects, which could run code. Save it with a numeric or string dtype."
        return refused(shape, why)
    shape, offset = shape[::-1] if fortran else shape, stream.tell()

    def take(last: bool, start: int, stop: int) -> np.ndarray:
        if not last or len(shape) == 1:
            block = np.empty((stop - start, *shape[1:]), dtype)
            _fill(stream, offset + start * math.prod(shape[1:]) * dtype.itemsize, block)
            return block
        block = np.empty((*shape[:-1], stop - start), dtype)
        for index, run in enumerate(block.reshape(-1, stop - start)):
            _fill(seekable(), offset + (index * shape[-1] + start) * dtype.itemsize, run)
        return block

    stored = Stored(shape, dtype, take)
    return reversed_axes(stored) if fortran else stored


def unpacked(stream: IO[bytes], stack: ExitStack) -> Callable[[], IO[bytes]]:
    @cache
    def copy() -> IO[bytes]:
        stream.seek(0)
        return spooled(stream, stack)

    return copy


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    stream = stack.enter_context(open_bytes(path))
    stored = stored_npy(stream, unpacked(stream, stack) if is_gzip(path) else lambda: stream)
    return array_table(str(path), {"": stored}, source, hints)
