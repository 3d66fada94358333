"""A solver for small positive definite systems. LLI and completion have one for every row.

Sixteen are solved at once, one in each SIMD lane. That needs no branch and wastes no lane on the
triangle, and a system's answer does not depend on the others. Both callers add a ridge that keeps
the condition number within about 10,000, so float32 is enough.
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


class LinearSystems(NamedTuple):
    """`matrix[s, :n]` holds the lower triangle of system s, and `matrix[s, n]` its right side."""

    matrix: np.ndarray  # (16, n + 1, n padded to 16)
    packed: np.ndarray  # (entries, 16): the same, one system a lane, row after row
    factor: np.ndarray  # likewise the Cholesky factors, and then the answers


@inner
def new_systems(n: int) -> LinearSystems:
    """Allocate 16 systems of `n` unknowns."""
    matrix = np.zeros((LANES, n + 1, -(-n // LANES) * LANES), np.float32)
    lanes = np.empty((2, (n + 1) * (n + 2) // 2, LANES), np.float32)
    return LinearSystems(matrix, lanes[0], lanes[1])


@outlined
def set_gram(systems: LinearSystems, s: int, vectors: np.ndarray, count: int) -> None:
    """Make system s the dot products of `count` float32 vectors, whose width 16 divides."""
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
    """Return the offset at which row a of the packed triangles begins."""
    return a * (a + 1) // 2 * LANES


@outlined
def pack(systems: LinearSystems) -> None:
    """Copy the systems from `matrix` into `packed`, where `solve` reads them."""
    matrix, packed, (_, rows, width) = systems.matrix, systems.packed, systems.matrix.shape
    for a in range(rows):
        for b in range(min(a + 1, rows - 1)):
            store(packed, _start(a) + b * LANES, load_strided(matrix, a * width + b, rows * width))


@leaf
def add_to_diagonal(systems: LinearSystems, s: int, a: int, value: float) -> None:
    """Add `value` to diagonal entry a of the packed system s."""
    systems.packed[np.uint64(a * (a + 3) // 2), np.uint64(s)] += value


@outlined
def solve(systems: LinearSystems) -> None:
    """Solve the packed systems by Cholesky's method, and leave them unchanged. See `answer`."""
    (_, packed, factor), n = systems, systems.matrix.shape[1] - 1
    scale = one = splat(factor, 1)
    for b in range(n):  # the right side is factored as one more row, which substitutes forwards
        for a in range(b, n + 1, 4):  # four rows at a time share their loads
            at = _start(a), _start(min(a + 1, n)), _start(min(a + 2, n)), _start(min(a + 3, n))
            s0 = s1 = s2 = s3 = splat(factor, 0)
            for c in range(0, b * LANES, LANES):
                shared = load(factor, _start(b) + c)
                s0 = multiply_add(load(factor, at[0] + c), shared, s0)
                s1 = multiply_add(load(factor, at[1] + c), shared, s1)
                s2 = multiply_add(load(factor, at[2] + c), shared, s2)
                s3 = multiply_add(load(factor, at[3] + c), shared, s3)
            if a == b:
                scale = one / square_root(load(packed, at[0] + b * LANES) - s0)
            for start, total in (at[0], s0), (at[1], s1), (at[2], s2), (at[3], s3):
                store(factor, start + b * LANES, (load(packed, start + b * LANES) - total) * scale)
        store(factor, _start(b) + b * LANES, scale)  # the diagonal keeps its reciprocal
    for a in range(n - 1, -1, -1):
        found = load(factor, _start(n) + a * LANES) * load(factor, _start(a) + a * LANES)
        store(factor, _start(n) + a * LANES, found)
        for c in range(0, a * LANES, LANES):
            rest = load(factor, _start(n) + c) - found * load(factor, _start(a) + c)
            store(factor, _start(n) + c, rest)


@leaf
def answer(systems: LinearSystems, s: int, a: int) -> float:
    """Return unknown a of system s, after `solve`."""
    n = systems.matrix.shape[1] - 1
    return systems.factor[np.uint64(n * (n + 1) // 2 + a), np.uint64(s)]
