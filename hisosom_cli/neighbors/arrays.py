"""Small array operations. Most stand in for NumPy's, which numba lacks or is slow to compile."""

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel
from hisosom_cli.neighbors.simd import LANES, convert, load, prefetch, store

# `take` jumps about in memory, so it asks for the start of a row this many rows ahead. The CPU
# follows a longer row by itself.
PREFETCH_ROWS, PREFETCH_CELLS = 8, 64

Scale = tuple[np.ndarray, np.ndarray]  # each column's offset and factor
SCALED: Scale = np.empty(0), np.empty(0)  # for rows that need none


@inner
def first_numbers(count: int) -> np.ndarray:
    """Return `np.arange(count)`."""
    numbers = np.empty(count, np.int64)
    for i in range(count):
        numbers[i] = i
    return numbers


@kernel
def group(key: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort stably by `key` in `range(count)`. Returns the order and offsets, without key -1."""
    offsets = np.zeros(count + 2, np.int64)
    for k in key:
        if k >= 0:
            offsets[k + 2] += 1
    for k in range(count):
        offsets[k + 2] += offsets[k + 1]
    order = np.empty(offsets[-1], np.int64)
    for i in range(len(key)):
        if key[i] >= 0:
            order[offsets[key[i] + 1]] = i
            offsets[key[i] + 1] += 1
    return order, offsets[: count + 1]


@inner
def take(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the rows `x[rows]`."""
    n, d = len(rows), x.shape[1]
    out = np.empty((n, d), x.dtype)
    for i in range(n):
        row, ahead = np.uint64(rows[i]), rows[min(i + PREFETCH_ROWS, n - 1)] * d
        for c in range(0, min(d, PREFETCH_CELLS), LANES):
            prefetch(x, ahead + c)
        for c in range(d):
            out[i, c] = x[row, c]
    return out


@kernel
def scale_rows(x: np.ndarray, rows: np.ndarray, scale: Scale, out: np.ndarray) -> None:
    """Set `out` to `(x[rows] - offset) * factor`, which is computed in float64."""
    (offset, factor), n, d = scale, len(rows), x.shape[1]
    for i in range(n):
        row, ahead = rows[i], rows[min(i + PREFETCH_ROWS, n - 1)] * d
        for c in range(0, d - LANES + 1, LANES):
            prefetch(x, ahead + c)
            cells = convert(offset, load(x, row * d + c)) - load(offset, c)
            store(out, i * d + c, convert(out, cells * load(factor, c)))
        prefetch(x, ahead + d - 1)
        for column in range(np.uint64(d - d % LANES), np.uint64(d)):
            out[i, column] = (x[np.uint64(row), column] - offset[column]) * factor[column]


@inner
def take_scaled(x: np.ndarray, rows: np.ndarray, scale: Scale) -> np.ndarray:
    """Return the rows `x[rows]`, with the `scale` that they still lack."""
    if not len(scale[0]):
        return take(x, rows)
    out = np.empty((len(rows), x.shape[1]), x.dtype)
    scale_rows(x, rows, scale, out)
    return out


@inner
def take_weights(weight: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `weight[rows]`."""
    taken = np.empty(len(rows))
    for i in range(len(rows)):
        taken[i] = weight[np.uint64(rows[i])]
    return taken


@kernel
def column_ranges(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and the highest known value of each column, or inf and -inf if none."""
    low, high = np.empty(x.shape[1], x.dtype), np.empty(x.shape[1], x.dtype)
    for c in range(x.shape[1]):
        low[c], high[c] = np.inf, -np.inf
    for i in range(len(x)):
        for c in range(x.shape[1]):
            cell = x[i, c]
            low[c] = cell if cell < low[c] else low[c]
            high[c] = cell if cell > high[c] else high[c]
    return low, high


def offsets_of(counts: np.typing.ArrayLike) -> np.ndarray:
    """Return where each of consecutive runs starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
