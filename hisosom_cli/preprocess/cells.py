"""Rows that may be dense or sparse, and may have unknown cells (NaN)."""

from typing import Any

import numpy as np

from hisosom_cli.neighbors.jit import kernel

Cells = Any  # (n, d): an array, or a SciPy CSR array
STRIPE_BYTES = 1 << 18  # of a dense matrix, which then stay in the second-level cache
CELLS_A_STRIPE = 4  # a mean row has at least so many, or finding them would be most of the work


def is_sparse(x: Cells) -> bool:
    return not isinstance(x, np.ndarray)


def dense(x: Cells) -> np.ndarray:
    return x.toarray() if is_sparse(x) else x


def with_values(x: Cells, values: np.ndarray) -> Cells:
    """A CSR array with other values in the same cells."""
    return type(x)((values, x.indices, x.indptr), shape=x.shape)


def read_only(x: np.ndarray) -> np.ndarray:
    """A C-ordered view. A kernel that gets only these is compiled once, and copies no input."""
    view = np.ascontiguousarray(x).view()
    view.flags.writeable = False
    return view


def gaps_by_row(x: Cells) -> np.ndarray:
    """How many cells of each sparse row are unknown."""
    return np.diff(np.searchsorted(np.flatnonzero(np.isnan(x.data)), x.indptr))


def nothing_known(x: Cells) -> np.ndarray:
    if is_sparse(x):
        return gaps_by_row(x) == x.shape[1]
    empty = np.isnan(x[:, 0])
    if empty.any():
        empty[empty] = np.isnan(x[empty]).all(axis=1)
    return empty


def split_rows(x: Cells, columns: np.ndarray) -> np.ndarray:
    """The rows that know some of these columns but not all. Of sparse rows, all columns count."""
    if is_sparse(x):
        unknown = gaps_by_row(x)
    else:
        unknown = np.isnan(x if len(columns) == x.shape[1] else x[:, columns]).sum(axis=1)
    return np.flatnonzero((unknown > 0) & (unknown < len(columns)))


def lengths(x: Cells) -> np.ndarray:
    """Each row's length. Unknown cells count as if they were like the row's known ones."""
    width = x.shape[1]
    if is_sparse(x):
        values = np.nan_to_num(np.square(x.data, dtype=np.float64), posinf=np.inf)
        squares, known = with_values(x, values) @ np.ones(width), width - gaps_by_row(x)
        return np.sqrt(squares * (width / np.maximum(known, 1)))
    squares = np.square(x, dtype=np.float64).sum(axis=1)
    if len(partial := np.flatnonzero(np.isnan(squares))):
        cells = np.square(x[partial], dtype=np.float64)
        squares[partial] = np.nansum(cells, 1) * width / np.maximum((cells >= 0).sum(1), 1)
    return np.sqrt(squares)


def filled(x: Cells, centre: np.ndarray) -> Cells:
    """Sparse rows with `centre` in their unknown cells."""
    unknown = np.isnan(x.data)
    return with_values(x, np.where(unknown, centre[x.indices], x.data)) if unknown.any() else x


@kernel
def _add_product(
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    stripes: np.ndarray,
    given: np.ndarray,
    out: np.ndarray,
    transposed: bool,
) -> None:
    data, indices, indptr = cells
    reached = indptr[:-1].copy()
    for stop in stripes:
        for i in range(len(reached)):
            at, end = np.uint64(reached[i]), np.uint64(indptr[i + 1])
            while at < end and indices[at] < stop:
                cell, column = data[at], np.uint64(indices[at])
                source, target = (np.uint64(i), column) if transposed else (column, np.uint64(i))
                for k in range(out.shape[1]):
                    out[target, k] += cell * given[source, k]
                at += np.uint64(1)
            reached[i] = at


def add_product(x: Cells, given: np.ndarray, out: np.ndarray, transposed: bool = False) -> None:
    """out += x @ given, or x.T @ given, for sparse x.

    SciPy's product misses the cache at every cell of wide rows. This takes the columns in stripes,
    and still adds each row's cells in their order.
    """
    rows, width = x.shape
    stripe = max(
        STRIPE_BYTES // (out.shape[1] * out.itemsize or 1),
        CELLS_A_STRIPE * rows * width // (x.nnz + 1),
        1,
    )
    parts = zip((x.data, x.indices, x.indptr), (out.dtype, np.int32, np.int64), strict=True)
    cells = tuple(read_only(part.astype(dtype, copy=False)) for part, dtype in parts)
    _add_product(cells, np.arange(stripe, width + stripe, stripe), given, out, transposed)
