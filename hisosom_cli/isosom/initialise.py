"""The starting layouts of a map. Both are ordered already, so no epochs go into unfolding."""

import numpy as np

from hisosom_cli.isosom.eigen import add_scaled, dot
from hisosom_cli.isosom.lattice import Lattice, full_grid, shaped_lattice
from hisosom_cli.isosom.options import AUTO, MapSize
from hisosom_cli.neighbors.jit import inner, kernel, leaf

# Convergence is slow only where two axes are about as long, and then either will do.
POWER_STEPS = 30
SAME_AXIS = 1 - 1e-3  # the cosine between two steps at which the power iteration ends


@inner
def _main_axis(
    residual: np.ndarray, weight: np.ndarray, mass: float, axes: np.ndarray, a: int
) -> float:
    """Set `axes[a]` to the axis of most variance, take it out, and return the deviation along it.

    The power iteration starts from the widest column. `mass` is the sum of the weights.
    """
    (n, d), first = residual.shape, np.int64(0)
    step, widest, variance = np.zeros((1, d)), 0, 0.0
    for i in range(n):
        for c in range(d):
            step[0, c] += weight[i] * residual[i, c] ** 2
    for c in range(d):
        widest = c if step[0, c] > step[0, widest] else widest
    axes[a, widest] = 1.0
    for _ in range(POWER_STEPS):
        step = np.zeros((1, d))
        for i in range(n):
            add_scaled(step, first, weight[i] / mass * dot(residual, i, axes, a, d), residual, i)
        variance = np.sqrt(dot(step, first, step, first, d))
        if variance == 0:
            return 0.0
        agreement = dot(step, first, axes, a, d) / variance
        for c in range(d):
            axes[a, c] = step[0, c] / variance
        if agreement > SAME_AXIS:
            break
    for i in range(n):
        add_scaled(residual, i, -dot(residual, i, axes, a, d), axes, a)
    return np.sqrt(variance)


@kernel
def starting_map(
    y: np.ndarray, weight: np.ndarray, size: MapSize, hexagonal: bool
) -> tuple[Lattice, np.ndarray]:
    """Return a lattice, and its nodes laid out along the two principal axes of `y`.

    The first axis runs along the longer side. Unless the rows are given, the axes set the shape.
    """
    n, d = y.shape
    mean, residual, axes, mass = np.zeros(d), np.empty((n, d)), np.zeros((2, d)), 0.0
    for i in range(n):
        mass += weight[i]
        for c in range(d):
            mean[c] += weight[i] * y[i, c]
    for i in range(n):
        for c in range(d):
            residual[i, c] = y[i, c] - mean[c] / mass
    long = _main_axis(residual, weight, mass, axes, np.int64(0))
    short = _main_axis(residual, weight, mass, axes, np.int64(1))
    if size.rows == AUTO:
        lattice = shaped_lattice(size.nodes, long / short if short > 0 else np.inf, hexagonal)
    else:
        lattice = full_grid(size.rows, size.nodes // size.rows, hexagonal)
    upright = size.rows != AUTO and lattice.rows > lattice.columns
    nodes = np.empty((size.nodes, d), y.dtype)
    for j in range(size.nodes):
        # A uniform sheet reaches sqrt(3) deviations from its middle.
        u = (2 * (lattice.cell[j] % lattice.columns) + 1) / lattice.columns - 1
        v = (2 * (lattice.cell[j] // lattice.columns) + 1) / lattice.rows - 1
        u, v = (v, u) if upright else (u, v)
        for c in range(d):
            nodes[j, c] = mean[c] / mass + 3**0.5 * (u * long * axes[0, c] + v * short * axes[1, c])
    return lattice, nodes


@leaf
def _rank(key: np.ndarray, part: np.ndarray, i: int) -> int:
    """Return point i's rank within its part. Counting has no branches, so it beats a small sort."""
    rank = 0
    for j in range(len(key)):
        rank += (part[j] == part[i]) & ((key[j] < key[i]) | ((key[j] == key[i]) & (j < i)))
    return rank


@inner
def equal_share_map(y: np.ndarray, count: int, hexagonal: bool) -> tuple[Lattice, np.ndarray]:
    """Return a lattice and each point's node, in equal shares along the first two axes."""
    n = len(y)
    key, part = np.zeros((2, n), y.dtype), np.zeros((3, n), np.int32)
    long = short = 0.0
    for i in range(n):
        key[0, i], key[1, i] = y[i, 0], y[i, 1] if y.shape[1] > 1 else 0
        long, short = long + np.float64(key[0, i]) ** 2, short + np.float64(key[1, i]) ** 2
    lattice = shaped_lattice(count, np.sqrt(long / short) if short > 0 else np.inf, hexagonal)
    rows, columns = lattice.rows, lattice.columns
    along, across, nothing, column, node = key[0], key[1], part[0], part[1], part[2]
    for i in range(n):
        column[i] = _rank(along, nothing, i) * count // n // rows
    full = count - rows * (columns - 1)  # the rows that reach the last column
    for i in range(n):
        height = full if column[i] == columns - 1 else rows
        first = -(-column[i] * rows * n // count)
        size = -(-(column[i] * rows + height) * n // count) - first
        row = _rank(across, column, i) * height // size
        node[i] = row * (columns - 1) + min(row, full) + column[i]
    return lattice, node
