"""NumPy's .npy format, read a block at a time and without pickle."""

import io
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
    """Read any version as the second, since NumPy has no public reader for the third.

    That one is in UTF-8. It is a Python literal, so it means the same with its letters escaped.
    """
    major, _ = npy_format.read_magic(stream)
    size = int.from_bytes(stream.read(2 if major == 1 else 4), "little")
    text = stream.read(min(size, _LONGEST_HEADER)).decode("utf-8" if major == 3 else "latin-1")
    escaped = text.encode("ascii", "backslashreplace")
    try:
        return npy_format.read_array_header_2_0(
            io.BytesIO(len(escaped).to_bytes(4, "little") + escaped), _LONGEST_HEADER
        )
    except (TokenError, TypeError) as error:
        raise ValueError("the array's header cannot be parsed") from error


def stored_npy(stream: IO[bytes], packed: bool, stack: ExitStack) -> Stored:
    """A `packed` stream is copied if it has to be read across its order."""
    shape, fortran, dtype = _header(stream)
    if dtype.hasobject:
        return refused(
            shape,
            "holds pickled objects, which could run code. Save it with a numeric or string dtype.",
        )

    @cache
    def source(jumping: bool) -> IO[bytes]:
        stream.seek(0)
        return spooled(stream, stack) if jumping and packed else stream

    stored = raw_array(source, stream.tell(), shape[::-1] if fortran else shape, dtype)
    return reversed_axes(stored) if fortran else stored


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    stored = stored_npy(stack.enter_context(open_bytes(path)), is_gzip(path), stack)
    return array_table(str(path), {"": stored}, source, hints)
