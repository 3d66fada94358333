"""Sparse matrices in any container, served as CSR rows and never made dense.

A matrix that is stored by columns is read once in slabs. Each slab is turned into rows and written
to a temporary file, and a block of rows is joined from all the slabs.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from hisosom_cli.io.readers.bands import Rows, spilled
from hisosom_cli.io.readers.files import temporary_file
from hisosom_cli.io.readers.stored import Stored, fits_float32, in_memory, refused, reversed_axes

SLAB_VALUES = 1 << 21  # turning a slab takes about 50 MB
PARTS = ("data", "indices", "indptr")


def _rows_of(parts: Sequence[Stored], width: int) -> Rows:
    """Read rows of a CSR matrix. They are checked, since SciPy's kernels trust the indices."""
    data, indices, indptr = parts
    dtype = np.float32 if fits_float32(data.dtype) else np.float64

    def rows(start: int, stop: int) -> Any:
        starts = indptr.take(False, start, stop + 1).astype(np.int64)
        first, last = int(starts[0]), int(starts[-1])
        if not 0 <= first <= last <= data.shape[0] or (np.diff(starts) < 0).any():
            raise ValueError("the sparse matrix points past its values")
        places, index = (
            indices.take(False, first, last),
            "i8" if max(width, last - first) >> 31 else "i4",
        )
        if not 0 <= places.min(initial=0) <= places.max(initial=0) < width:
            raise ValueError("the sparse matrix has indices outside its shape")
        values = data.take(False, first, last).astype(dtype, copy=False)
        arrays = values, places.astype(index, copy=False), (starts - first).astype(index)
        return sparse.csr_array(arrays, shape=(stop - start, width))

    return rows


def _turned(rows: Rows, indptr: np.ndarray, stack: ExitStack) -> Rows:
    """Read rows of the transpose of the matrix that `rows` reads."""
    cuts = np.searchsorted(indptr, np.arange(SLAB_VALUES, indptr[-1], SLAB_VALUES))
    file, slabs = temporary_file(stack), []
    for start, stop in pairwise(np.unique([0, *cuts, len(indptr) - 1]).tolist()):
        slab = rows(start, stop).T.tocsr()
        parts = [spilled(file, [getattr(slab, name)]) for name in PARTS]
        slabs.append(_rows_of(parts, stop - start))
    return lambda *span: sparse.hstack([slab(*span) for slab in slabs], format="csr")


def _stored(
    shape: tuple[int, ...], dtype: np.dtype, count: int, rows: Callable[[bool], Rows]
) -> Stored:
    """`rows(True)` reads the transpose."""

    def take(last: bool, start: int, stop: int) -> Any:
        block = rows(last)(start, stop)
        return block.T if last else block

    return Stored(shape, dtype, take, nonzeros=count)


def compressed(
    parts: Sequence[Stored], shape: tuple[int, ...], layout: str, stack: ExitStack
) -> Stored:
    """Describe a "csr" or "csc" matrix by its `PARTS`. Without a `layout`, its shape decides."""
    fits = len(shape) == 2 and parts[2].shape == (shape[0] + 1,)
    if layout.startswith("csc") or not (layout or fits):
        return reversed_axes(compressed(parts, shape[::-1], "csr", stack))
    if not fits:
        return refused(shape, "is a sparse matrix whose index does not fit it. Export it again.")

    @cache
    def rows(turned: bool) -> Rows:
        indptr = parts[2].whole().astype(np.int64)
        direct = _rows_of([*parts[:2], in_memory(indptr)], shape[1])
        return _turned(direct, indptr, stack) if turned else direct

    return _stored(shape, parts[0].dtype, parts[0].shape[0], rows)


def held(matrix: Any) -> Stored:
    """Describe a SciPy matrix in memory. Blocks are copies, so nothing can change it."""
    matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix

    @cache
    def rows(turned: bool) -> Rows:
        whole = (matrix.T if turned else matrix).tocsr()
        arrays = (getattr(whole, name) for name in PARTS)
        return _rows_of([in_memory(a).converted(np.copy, a.dtype) for a in arrays], whole.shape[1])

    return _stored(matrix.shape, matrix.dtype, matrix.nnz, rows)
