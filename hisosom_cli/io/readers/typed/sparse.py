"""Sparse matrices in any container, served as CSR rows and never made dense.

A matrix that is stored by columns, or as coordinates, is read once in slabs. Each slab is turned
into rows and written to a temporary file, and a block of rows is joined from all the slabs.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hisosom_cli.io.readers.bands import Rows, read_ahead, spilled
from hisosom_cli.io.readers.files import temporary_file
from hisosom_cli.io.readers.stored import Stored, fits_float32, refused, reversed_axes

SLAB_VALUES = 1 << 21  # turning a slab takes about 50 MB
_POINTERS = 1 << 18  # read at a time


class Compressed(NamedTuple):
    """The three arrays of a CSR or CSC matrix."""

    data: Stored
    indices: Stored
    indptr: Stored


def _values(data: np.ndarray) -> np.ndarray:
    return data.astype(np.float32 if fits_float32(data.dtype) else np.float64, copy=False)


def _rows_of(arrays: Compressed, width: int) -> Rows:
    """Rows of a CSR matrix. They are checked, since SciPy's kernels trust the indices."""
    count = arrays.indptr.shape[0]
    pointers = read_ahead(lambda *span: arrays.indptr.take(False, *span), count, _POINTERS)

    def rows(start: int, stop: int) -> Any:
        indptr = pointers(start, stop + 1).astype(np.int64)
        first, last = int(indptr[0]), int(indptr[-1])
        if not 0 <= first <= last <= arrays.data.shape[0]:
            raise ValueError("the sparse matrix points past its values")
        index = np.int32 if max(width, last - first) < 1 << 31 else np.int64
        indices = arrays.indices.take(False, first, last)
        if (np.diff(indptr) < 0).any() or not 0 <= indices.min(initial=0) <= indices.max(
            initial=0
        ) < width:
            raise ValueError("the sparse matrix has indices outside its shape")
        data = _values(arrays.data.take(False, first, last))
        parts = (data, indices.astype(index, copy=False), (indptr - first).astype(index))
        return sparse.csr_array(parts, shape=(stop - start, width))

    return rows


def _from_slabs(slabs: Iterable[Any], join: Callable[[list[Any]], Any], stack: ExitStack) -> Rows:
    """`slabs` are CSR matrices of the full height, and `join` makes rows from theirs."""
    file, readers = temporary_file(stack), []
    for slab in slabs:
        parts = [spilled(file, [part]) for part in (slab.data, slab.indices, slab.indptr)]
        readers.append((Compressed(*parts), slab.shape[1]))

    def rows(start: int, stop: int) -> Any:
        pieces = []
        for (data, indices, indptr), width in readers:
            pointers = indptr.take(False, start, stop + 1)
            span = (False, int(pointers[0]), int(pointers[-1]))
            parts = (data.take(*span), indices.take(*span), pointers - pointers[0])
            pieces.append(sparse.csr_array(parts, shape=(stop - start, width)))
        return pieces[0] if len(pieces) == 1 else join(pieces)

    return rows


def _turned(rows: Rows, indptr: np.ndarray, stack: ExitStack) -> Rows:
    """Rows of the transpose of the matrix that `rows` reads."""
    if indptr[-1] <= SLAB_VALUES:
        whole = rows(0, len(indptr) - 1).T.tocsr()
        return lambda start, stop: whole[start:stop]
    cuts = np.searchsorted(indptr, np.arange(SLAB_VALUES, indptr[-1], SLAB_VALUES))
    edges = np.unique([0, *cuts, len(indptr) - 1]).tolist()
    slabs = (rows(start, stop).T.tocsr() for start, stop in pairwise(edges))
    return _from_slabs(slabs, lambda pieces: sparse.hstack(pieces, format="csr"), stack)


def _stored(shape: tuple[int, int], data: Stored, rows: Callable[[bool], Rows]) -> Stored:
    """`rows(True)` reads the transpose."""
    if not data.numeric:
        return refused(shape, f"holds {data.dtype} values. Save it as real numbers.")

    def take(last: bool, start: int, stop: int) -> Any:
        block = rows(last)(start, stop)
        return block.T if last else block

    return Stored(shape, data.dtype, take, nonzeros=data.shape[0])


def compressed(
    arrays: Compressed, shape: tuple[int, int], stack: ExitStack, *, by_rows: bool
) -> Stored:
    """A CSR matrix, or a CSC one unless `by_rows`."""
    if not by_rows:
        return reversed_axes(compressed(arrays, shape[::-1], stack, by_rows=True))
    if arrays.indptr.shape != (shape[0] + 1,):
        return refused(shape, "is a sparse matrix whose index does not fit it. Export it again.")

    @cache
    def rows(turned: bool) -> Rows:
        direct = _rows_of(arrays, shape[1])
        return _turned(direct, arrays.indptr.whole().astype(np.int64), stack) if turned else direct

    return _stored(shape, arrays.data, rows)


def coordinates(
    data: Stored, places: Callable[[int, int], Any], shape: tuple[int, int], stack: ExitStack
) -> Stored:
    """A COO matrix. `places(start, stop)` gives the rows and the columns of those values."""

    def slabs(turned: bool) -> Iterator[Any]:
        for start in range(0, max(1, data.shape[0]), SLAB_VALUES):
            stop = min(start + SLAB_VALUES, data.shape[0])
            values = _values(data.take(False, start, stop))
            slab = sparse.coo_array((values, tuple(places(start, stop))), shape=shape)
            yield (slab.T if turned else slab).tocsr()

    def summed(pieces: list[Any]) -> Any:
        return reduce(add, [piece for piece in pieces if piece.nnz] or pieces[:1])

    return _stored(shape, data, cache(lambda turned: _from_slabs(slabs(turned), summed, stack)))


def held(matrix: Any) -> Stored:
    """A SciPy matrix in memory. Blocks are copies, so nothing that follows can change it."""
    matrix = matrix.reshape(1, -1) if matrix.ndim == 1 else matrix

    @cache
    def rows(turned: bool) -> Rows:
        whole = (matrix.T if turned else matrix).tocsr()
        parts = (whole.data, whole.indices, whole.indptr)
        return _rows_of(Compressed(*map(_copied, parts)), whole.shape[1])

    return _stored(matrix.shape, Stored((matrix.nnz,), matrix.dtype, lambda *_: None), rows)


def _copied(array: np.ndarray) -> Stored:
    return Stored(array.shape, array.dtype, lambda _, start, stop: array[start:stop].copy())
