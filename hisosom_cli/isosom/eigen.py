"""The leading eigenpairs of a symmetric matrix: Lanczos's reduction, then the QL method.

Most matrices here have a dozen rows, where calling LAPACK costs several times the arithmetic, and
the largest need only a few pairs.
"""

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel, leaf, summing
from hisosom_cli.neighbors.random import uniform


@summing
def dot(a: np.ndarray, i: int, b: np.ndarray, j: int, count: int) -> float:
    """Return the dot product of `a[i, :count]` and `b[j, :count]`."""
    total = 0.0
    for c in range(count):
        total += a[np.uint64(i), c] * b[np.uint64(j), c]
    return total


@leaf
def add_scaled(a: np.ndarray, i: int, factor: float, b: np.ndarray, j: int) -> None:
    """Add `factor * b[j]` to `a[i]`."""
    for c in range(a.shape[1]):
        a[i, c] += factor * b[j, c]


@leaf
def _orthonormalise(basis: np.ndarray, s: int) -> float:
    """Make row s orthonormal to the rows above it, and return the length that was left."""
    m = basis.shape[1]
    for earlier in range(s - 1, -s - 1, -1):  # twice over, which is enough
        add_scaled(basis, s, -dot(basis, s, basis, earlier % s, m), basis, earlier % s)
    length = np.sqrt(dot(basis, s, basis, s, m))
    for c in range(m):
        basis[s, c] *= 1 / length if length > 0 else 0.0
    return length


@inner
def _lanczos(matrix: np.ndarray, steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return an orthonormal basis, and the matrix's diagonal and off-diagonal in that basis."""
    m = len(matrix)
    basis, band, scale = np.zeros((steps + 1, m)), np.zeros((2, steps)), 0.0
    for s in range(steps):
        while True:
            length = _orthonormalise(basis, s)
            if not length <= 1e-12 * scale:
                break
            # The space is closed: start afresh, which also finds repeated eigenvalues.
            for c in range(m):
                basis[s, c] = (uniform(seed, s * m + c) - 0.5) * (scale if scale else 1.0)
            band[1, s - 1], seed = -1.0, seed + 1
        band[1, s - 1] = 0.0 if band[1, s - 1] < 0 else length
        for c in range(m):
            add_scaled(basis, s + 1, basis[s, c], matrix, c)
        band[0, s] = dot(basis, s, basis, s + 1, m)
        scale = max(scale, np.sqrt(dot(basis, s + 1, basis, s + 1, m)))
    return basis, band


@leaf
def _sweep(band: np.ndarray, top: int, end: int, turn: np.ndarray) -> None:
    """Take one implicitly shifted QL step on the rows `top` to `end`, and rotate `turn` alike."""
    g = (band[0, top + 1] - band[0, top]) / (2 * band[1, top])
    shift = band[1, top] / (g + np.copysign(np.sqrt(g * g + 1), g))
    g, sine, cosine, p = band[0, end] - band[0, top] + shift, 1.0, 1.0, 0.0
    for i in range(end - 1, top - 1, -1):
        f, b = sine * band[1, i], cosine * band[1, i]
        band[1, i + 1] = r = np.sqrt(f * f + g * g)
        sine, cosine = (f / r, g / r) if r > 0 else (0.0, 1.0)
        g = band[0, i + 1] - p
        r = (band[0, i] - g) * sine + 2 * cosine * b
        p = sine * r
        band[0, i + 1], g = g + p, cosine * r - b
        for c in range(turn.shape[1]):
            upper, lower = turn[i, c], turn[i + 1, c]
            turn[i, c], turn[i + 1, c] = (
                cosine * upper - sine * lower,
                sine * upper + cosine * lower,
            )
    band[0, top] -= p
    band[1, top], band[1, end] = g, 0.0


@inner
def _diagonalise(band: np.ndarray, basis: np.ndarray) -> None:
    """Leave the eigenvalues in `band[0]`, and turn the rows of `basis` into the eigenvectors."""
    steps, scale = band.shape[1], 0.0
    for s in range(steps):
        scale = max(scale, abs(band[0, s]) + abs(band[1, s]))
    for top in range(steps):
        for _ in range(60):
            end = top
            while end < steps - 1 and abs(band[1, end]) > 1e-13 * scale:
                end += 1
            if end == top:
                break
            _sweep(band, top, end, basis)


@kernel
def leading_eigenpairs(matrix: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest eigenvalues, descending, and their vectors as rows.

    Each vector's largest entry is positive.
    The entries' squares must stay within float64.
    """
    m = len(matrix)
    basis, band = _lanczos(matrix, min(m, 3 * count + 40), seed)
    _diagonalise(band, basis)
    values, vectors = np.empty(count), np.zeros((count, m))
    for a in range(count):
        best, largest = 0, 0.0
        for s in range(band.shape[1]):
            best = s if band[0, s] > band[0, best] else best
        values[a], band[0, best] = band[0, best], -np.inf
        for c in range(m):
            if abs(basis[best, c]) > 1.001 * abs(largest):  # near-ties must not hang on rounding
                largest = basis[best, c]
        add_scaled(vectors, a, 1.0 if largest > 0 else -1.0, basis, best)
    return values, vectors
