"""Rows that may be dense or sparse, and may have unknown cells (NaN)."""

from typing import Any

import numpy as np

from hisosom_cli.neighbors.jit import kernel, summing

RowArray = Any  # (n, d): an array, or a SciPy CSR array
# So many rows of a product share each row of the matrix while that is in the cache.
ROWS_AT_ONCE = 8
STRIPE_BYTES = 1 << 18  # of a dense matrix, which then stay in the second-level cache
CELLS_A_STRIPE = 4  # a mean row has at least so many, or finding them would be most of the work


def is_sparse(x: RowArray) -> bool:
    """Tell whether the rows are a sparse array."""
    return not isinstance(x, np.ndarray)


def dense(x: RowArray) -> np.ndarray:
    """Return the rows as a dense array."""
    return x.toarray() if is_sparse(x) else x


def with_values(x: RowArray, values: np.ndarray) -> RowArray:
    """Return a CSR array with other values in the same cells."""
    return type(x)((values, x.indices, x.indptr), shape=x.shape)


def read_only(x: np.ndarray) -> np.ndarray:
    """Return a read-only, C-ordered view, so that a kernel is compiled for one kind of array."""
    view = np.ascontiguousarray(x).view()
    view.setflags(write=False)
    return view


def gaps_by_row(x: RowArray) -> np.ndarray:
    """Count the unknown cells of each sparse row."""
    return np.diff(np.searchsorted(np.flatnonzero(np.isnan(x.data)), x.indptr))


def nothing_known(x: RowArray) -> np.ndarray:
    """Tell which rows have no known cell."""
    if is_sparse(x):
        return gaps_by_row(x) == x.shape[1]
    empty = np.isnan(x[:, 0])
    if np.count_nonzero(empty):
        empty[empty] = np.isnan(x[empty]).all(axis=1)
    return empty


def partly_known_rows(x: RowArray, columns: np.ndarray) -> np.ndarray:
    """Return the rows that know some of these columns but not all. If sparse, all columns count."""
    if is_sparse(x):
        unknown = gaps_by_row(x)
    else:
        unknown = np.isnan(x if len(columns) == x.shape[1] else x[:, columns]).sum(axis=1)
    return np.flatnonzero((unknown > 0) & (unknown < len(columns)))


def lengths(x: RowArray) -> np.ndarray:
    """Return each row's length. Unknown cells count as if they were like the row's known ones."""
    width = x.shape[1]
    if is_sparse(x):
        values = np.nan_to_num(np.square(x.data, dtype=np.float64), posinf=np.inf)
        squares, known = with_values(x, values) @ np.ones(width), width - gaps_by_row(x)
        return np.sqrt(squares * (width / np.maximum(known, 1)))
    return _lengths(read_only(x))


@summing
def _squares(x: np.ndarray, row: int) -> tuple[float, float]:
    """Return the sum of the squares of a row's known cells, and their number."""
    squares = known = 0.0
    for c in range(x.shape[1]):
        cell = np.float64(x[row, c])
        squares += cell * cell if cell == cell else 0.0
        known += 1.0 if cell == cell else 0.0
    return squares, known


@kernel
def _lengths(x: np.ndarray) -> np.ndarray:
    """Compute `lengths` for dense rows."""
    out = np.empty(len(x))
    for i in range(len(x)):
        squares, known = _squares(x, i)
        out[i] = np.sqrt(squares * (x.shape[1] / max(known, 1.0)))
    return out


def fill_gaps(x: RowArray, centre: np.ndarray) -> RowArray:
    """Return sparse rows with `centre` in their unknown cells."""
    unknown = np.isnan(x.data)
    return with_values(x, np.where(unknown, centre[x.indices], x.data)) if unknown.any() else x


@kernel
def _product(x: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Add `x @ matrix` to `out`, four terms at a time."""
    inner = len(matrix)
    for first in range(0, len(x), ROWS_AT_ONCE):
        rows = range(np.uint64(first), np.uint64(min(len(x), first + ROWS_AT_ONCE)))
        for at in range(inner // 4):
            a, b, c, d = (
                np.uint64(4 * at),
                np.uint64(4 * at + 1),
                np.uint64(4 * at + 2),
                np.uint64(4 * at + 3),
            )
            for i in rows:
                p, q, r, s = x[i, a], x[i, b], x[i, c], x[i, d]
                for k in range(out.shape[1]):
                    pair = p * matrix[a, k] + q * matrix[b, k]
                    out[i, k] += pair + (r * matrix[c, k] + s * matrix[d, k])
        for at in range(inner - inner % 4, inner):
            for i in rows:
                for k in range(out.shape[1]):
                    out[i, k] += x[i, at] * matrix[at, k]


def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `x @ matrix` in float64. Unlike BLAS's, a row's sums do not depend on other rows."""
    out = np.zeros((len(x), matrix.shape[1]))
    _product(*(read_only(part.astype(np.float64, copy=False)) for part in (x, matrix)), out)
    return out


@kernel
def _add_product(
    cells: tuple[np.ndarray, np.ndarray, np.ndarray],
    stripes: np.ndarray,
    given: np.ndarray,
    out: np.ndarray,
    transposed: bool,
) -> None:
    """Compute `add_product` on CSR arrays. Each of `stripes` is the column where one ends."""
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


def add_product(x: RowArray, given: np.ndarray, out: np.ndarray, transposed: bool = False) -> None:
    """Add `x @ given`, or `x.T @ given`, to `out`, for sparse x.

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
