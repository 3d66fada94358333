"""NumPy's .npy format, read a block at a time and without pickle."""

import io
import struct
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.bands import raw_array
from hisosom_cli.io.readers.files import is_gzip, open_bytes, spooled
from hisosom_cli.io.readers.stored import Stored, refused, reversed_axes
from hisosom_cli.io.readers.table import Hints, Table
from hisosom_cli.io.readers.types import Source

_LONGEST_HEADER = 16 << 20  # bytes, for the most columns that we read; NumPy's own limit is 10,000


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        version = npy_format.read_magic(stream)
        if version == (1, 0):
            return npy_format.read_array_header_1_0(stream, _LONGEST_HEADER)
        if version == (3, 0):
            # Version 3 is version 2 in UTF-8, and NumPy has no public reader for it. The header
            # is a Python literal, so it means the same with its other characters escaped.
            (size,) = struct.unpack("<I", stream.read(4))
            text = stream.read(min(size, _LONGEST_HEADER)).decode()
            escaped = text.encode("ascii", "backslashreplace")
            stream = io.BytesIO(struct.pack("<I", len(escaped)) + escaped)
        return npy_format.read_array_header_2_0(stream, _LONGEST_HEADER)
    except (TokenError, SyntaxError, TypeError, UnicodeError, struct.error) as error:
        raise ValueError("the array's header cannot be parsed") from error


def stored_npy(stream: IO[bytes], seekable: Callable[[], IO[bytes]]) -> Stored:
    """`seekable` gives the same bytes in a form that is cheap to jump about in."""
    shape, fortran, dtype = _header(stream)
    if dtype.hasobject:
        why = "holds pickled objects, which could run code. Save it with a numeric or string dtype."
        return refused(shape, why)
    stored = raw_array(
        lambda jumping: seekable() if jumping else stream,
        stream.tell(),
        shape[::-1] if fortran else shape,
        dtype,
    )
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
