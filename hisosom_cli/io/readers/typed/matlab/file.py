"""Open a MAT file by the version that its header states."""

from contextlib import ExitStack
from io import SEEK_END
from pathlib import Path
from typing import IO, Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import explained, open_bytes, open_seekable
from hisosom_cli.io.readers.stored import Stored, in_memory
from hisosom_cli.io.readers.table import Hints, Table, check_memory
from hisosom_cli.io.readers.typed.matlab import version5
from hisosom_cli.io.readers.types import Source

_HDF5_SIGNATURE, _HDF5_START = b"\x89HDF", 512


def _version_4(stream: IO[bytes], where: str) -> dict[str, Stored]:
    """Loaded whole, since the format dates from before large files."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError
    from scipy.sparse import issparse

    from hisosom_cli.io.readers.typed.sparse import held

    with explained(where, MatReadError, TypeError, IndexError):
        variables = loadmat(stream)

    def stored(array: Any) -> Stored:
        if issparse(array):
            return held(array)
        return in_memory(np.strings.rstrip(array) if array.dtype.kind == "U" else array)

    return {name: stored(array) for name, array in variables.items() if not name.startswith("__")}


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    with open_bytes(path) as stream:
        head = stream.read(_HDF5_START + len(_HDF5_SIGNATURE))
    if head[_HDF5_START:] == _HDF5_SIGNATURE:
        from hisosom_cli.io.readers.typed.hdf5.datasets import Hdf5File
        from hisosom_cli.io.readers.typed.matlab import version73

        arrays = version73.arrays_in(Hdf5File(path, stack))
    elif head[126:128] in (b"IM", b"MI") and 0 not in head[:4]:
        wanted = [key.lstrip("/") for key in (*source.key, *hints.beside)] if source.key else []
        arrays = version5.arrays_in(open_seekable(path, stack), str(path), wanted, stack)
    elif head.startswith(b"# Created by Octave"):
        raise InputError(f"{path} is in Octave's text format. Save it with save -v7.")
    else:
        stream = open_seekable(path, stack)
        check_memory(str(path), stream.seek(0, SEEK_END), source.memory, "Save it as version 7.")
        stream.seek(0)
        arrays = _version_4(stream, str(path))
    return array_table(str(path), arrays, source, hints)
