"""Matrix Market files, read by SciPy. In a 10x folder the cells are the rows, and have names."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.io import mminfo, mmread

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import named_file, open_text, tenx_files
from hisosom_cli.io.readers.sparse import held
from hisosom_cli.io.readers.stored import in_memory
from hisosom_cli.io.readers.table import INDEX, Hints, Table, check_memory, told_apart
from hisosom_cli.io.readers.types import Source

_BYTES_A_VALUE = 32  # as coordinates, and again as rows


def _lines(path: Path) -> list[list[str]]:
    with open_text(path) as stream:
        return [line.rstrip("\n").split("\t") for line in stream if line.strip()]


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file = named_file(path, stack)
    check_memory(str(path), _BYTES_A_VALUE * mminfo(file)[2], source.memory, "Save it as AnnData")
    matrix, beside = mmread(file), tenx_files(path)
    stored = in_memory if isinstance(matrix, np.ndarray) else held
    if not beside:
        return array_table(str(path), {"": stored(matrix)}, source, hints)
    genes, barcodes = map(_lines, beside)
    if matrix.shape != (len(genes), len(barcodes)):
        raise InputError(
            f"{path} has the shape {matrix.shape}, but there are {len(genes):,} genes and "
            f"{len(barcodes):,} barcodes beside it. Copy the three files again."
        )
    names = told_apart([gene[:2][-1] for gene in genes], [gene[0] for gene in genes])
    ids = in_memory(np.array([line[0] for line in barcodes], object))
    arrays = {"": replace(stored(matrix.T), names=names), "barcodes": replace(ids, role=INDEX)}
    return array_table(str(path), arrays, source, hints)
