"""NumPy's .npz format, a zip file of .npy files, and the sparse matrices that SciPy puts in one."""

import zipfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.cells import as_text
from hisosom_cli.io.readers.files import named_file
from hisosom_cli.io.readers.npy import stored_npy
from hisosom_cli.io.readers.table import Hints, Table, check_memory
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


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file, arrays = named_file(path, stack), {}
    archive = stack.enter_context(zipfile.ZipFile(file))
    for name in (name for name in archive.namelist() if name.endswith(".npy")):
        stream = stack.enter_context(archive.open(name))
        arrays[name.removesuffix(".npy")] = stored_npy(stream, True, stack)
    # As `save_npz` writes a sparse matrix, or as its three arrays and shape were saved before it.
    if (
        arrays.keys() >= {"data", "shape"}
        and arrays.keys() & {"format", "indptr"}
        and not source.key
    ):
        from scipy.sparse import load_npz

        from hisosom_cli.io.readers.sparse import PARTS, compressed, held

        with np.load(file) as members:
            shape = tuple(members["shape"].tolist())
            layout = as_text(members["format"].item()) if "format" in members else ""
        if len(shape) == 2 and layout in ("csr", "csc", ""):
            matrix = compressed([arrays[name] for name in PARTS], shape, layout, stack)
        else:  # it is held as it is stored, and again as rows
            need = 2 * sum(member.file_size for member in archive.infolist())
            check_memory(str(path), need, source.memory, "Save it in the CSR format")
            matrix = held(load_npz(file))
        others = {k: v for k, v in arrays.items() if k not in _SPARSE_MEMBERS and v.shape}
        arrays, source = others | {"": matrix}, replace(source, key=("",))
    return array_table(str(path), arrays, source, hints)
