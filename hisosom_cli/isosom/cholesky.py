"""Small positive definite systems, as LLI and completion pose one for every row.

Sixteen are solved at once, one in each SIMD lane. That needs no branch and wastes no lane on the
triangle, and a system's answer does not depend on the others.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.simd import (
    LANES,
    load,
    load_strided,
    multiply_add,
    splat,
    square_root,
    store,
    store_four_sums,
)


class Systems(NamedTuple):
    """`matrix[s, :n]` holds the lower triangle of system s, and `matrix[s, n]` its right side."""

    matrix: np.ndarray  # (16, n + 1, n padded to 16)
    factor: np.ndarray  # (entries, 16): the packed lower triangles, and then the answers


@inner
def new_systems(n: int) -> Systems:
    matrix = np.zeros((LANES, n + 1, -(-n // LANES) * LANES))
    return Systems(matrix, np.empty(((n + 1) * (n + 2) // 2, LANES)))


@outlined
def set_gram(systems: Systems, s: int, vectors: np.ndarray, count: int) -> None:
    """Make system s the dot products of the first `count` vectors, whose width 16 divides."""
    matrix, width, last = systems.matrix, vectors.shape[1], count - 1
    for b in range(0, count, 4):
        b0, b1 = b * width, min(b + 1, last) * width
        b2, b3 = min(b + 2, last) * width, min(b + 3, last) * width
        for a in range(b, count):
            s0 = s1 = s2 = s3 = splat(vectors, 0)
            for c in range(0, width, LANES):
                cells = load(vectors, a * width + c)
                s0 = multiply_add(cells, load(vectors, b0 + c), s0)
                s1 = multiply_add(cells, load(vectors, b1 + c), s1)
                s2 = multiply_add(cells, load(vectors, b2 + c), s2)
                s3 = multiply_add(cells, load(vectors, b3 + c), s3)
            store_four_sums(
                matrix, (s * matrix.shape[1] + a) * matrix.shape[2] + b, (s0, s1, s2, s3)
            )


@leaf
def _start(a: int) -> int:
    """Where row a of the packed triangles begins."""
    return a * (a + 1) // 2 * LANES


@outlined
def solve(systems: Systems) -> None:
    """By Cholesky's method, for `answer`. The systems themselves are left as they are."""
    (matrix, factor), (_, rows, width) = systems, systems.matrix.shape
    n, scale = rows - 1, splat(factor, 1)
    for b in range(n):  # the right side is factored as one more row, which substitutes forwards
        for a in range(b, rows, 2):  # two rows at a time share their loads
            below = min(a + 1, n)
            upper = lower = splat(factor, 0)
            for c in range(0, b * LANES, LANES):
                shared = load(factor, _start(b) + c)
                upper = multiply_add(load(factor, _start(a) + c), shared, upper)
                lower = multiply_add(load(factor, _start(below) + c), shared, lower)
            upper = load_strided(matrix, a * width + b, rows * width) - upper
            lower = load_strided(matrix, below * width + b, rows * width) - lower
            if a == b:  # the diagonal keeps its reciprocal
                scale = splat(factor, 1) / square_root(upper)
            store(factor, _start(a) + b * LANES, scale if a == b else upper * scale)
            store(factor, _start(below) + b * LANES, lower * scale)
    for a in range(n - 1, -1, -1):
        found = load(factor, _start(n) + a * LANES) * load(factor, _start(a) + a * LANES)
        store(factor, _start(n) + a * LANES, found)
        for c in range(0, a * LANES, LANES):
            rest = load(factor, _start(n) + c) - found * load(factor, _start(a) + c)
            store(factor, _start(n) + c, rest)


@leaf
def answer(systems: Systems, s: int, a: int) -> float:
    """Unknown a of system s, after `solve`."""
    n = systems.matrix.shape[1] - 1
    return systems.factor[np.uint64(n * (n + 1) // 2 + a), np.uint64(s)]
