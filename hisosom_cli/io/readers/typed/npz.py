"""NumPy's .npz format, a zip file of .npy files, and the sparse matrices that SciPy puts in one."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import explained, open_seekable
from hisosom_cli.io.readers.stored import Stored, as_texts
from hisosom_cli.io.readers.table import Chunk, Hints, Request, Table
from hisosom_cli.io.readers.typed.npy import stored_npy, unpacked
from hisosom_cli.io.readers.types import Source

_SPARSE_MEMBERS = (
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
)


def _is_sparse(arrays: dict[str, Stored]) -> bool:
    """As `save_npz` writes one, or as the three arrays and the shape were saved before it."""
    members = arrays.keys()
    return members >= {"data", "shape"} and ("format" in members or "indptr" in members)


def _sparse(arrays: dict[str, Stored], file: IO[bytes], stack: ExitStack) -> Stored:
    from scipy.sparse import load_npz

    from hisosom_cli.io.readers.typed import sparse

    file.seek(0)
    with np.load(file) as members:
        shape = tuple(members["shape"].tolist())
        layout = as_texts(members["format"].reshape(1))[0] if "format" in members else ""
    if len(shape) == 2 and layout in ("csr", "csc", ""):
        parts = sparse.Compressed(arrays["data"], arrays["indices"], arrays["indptr"])
        by_rows = layout == "csr" or (not layout and parts.indptr.shape == (shape[0] + 1,))
        return sparse.compressed(parts, shape, stack, by_rows=by_rows)
    if len(shape) == 2 and layout == "coo":

        def places(start: int, stop: int) -> Any:
            if "coords" in arrays:
                return arrays["coords"].take(True, start, stop)
            return [arrays[axis].take(False, start, stop) for axis in ("row", "col")]

        return sparse.coordinates(arrays["data"], places, shape, stack)
    file.seek(0)
    return sparse.held(load_npz(file))


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    arrays, file = {}, open_seekable(path, stack)
    with explained(str(path), zipfile.BadZipFile):
        archive = stack.enter_context(zipfile.ZipFile(file))
        for name in archive.namelist():
            if name.endswith(".npy"):
                stream = stack.enter_context(archive.open(name))
                arrays[name.removesuffix(".npy")] = stored_npy(stream, unpacked(stream, stack))
        if _is_sparse(arrays) and not source.key:
            matrix = _sparse(arrays, file, stack)
            others = {k: v for k, v in arrays.items() if k not in _SPARSE_MEMBERS and v.shape}
            arrays, source = others | {"": matrix}, replace(source, key=("",))
        table = array_table(str(path), arrays, source, hints)
    unguarded = table.read

    def read(request: Request) -> Iterator[Chunk]:
        with explained(str(path), zipfile.BadZipFile):
            yield from unguarded(request)

    table.read = read
    return table
