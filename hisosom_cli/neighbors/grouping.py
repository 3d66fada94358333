"""Bring together the rows that have the same key, by a counting sort."""

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel


@inner
def first_numbers(count: int) -> np.ndarray:
    """`np.arange(count)`, which numba is slow to compile."""
    numbers = np.empty(count, np.int64)
    for i in range(count):
        numbers[i] = i
    return numbers


@kernel
def group(key: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable order by `key` in `range(count)`, and each key's offset. Key -1 is left out."""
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
