"""The lattice Z: a hexagonal or rectangular grid whose neighbours are 1 apart."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.simd import LANES, load, load_one, multiply_add, splat, store

# Rows of hexagons this far apart leave all six neighbours 1 apart.
HEX_PITCH = 0.75**0.5
ADJACENT = 1.01  # squared distances below this are neighbours
GAUSSIAN_REACH = 3.0  # in radii; farther cells would weigh under 0.012


class Lattice(NamedTuple):
    """A grid with some of its cells taken. Odd hexagonal rows are shifted right by a half.

    Row 0 is drawn at the top and column 0 at the left, so z runs rightwards, then downwards.
    """

    rows: int
    columns: int
    hexagonal: bool
    cell: np.ndarray  # (nodes,): row * columns + column


@kernel
def full_grid(rows: int, columns: int, hexagonal: bool) -> Lattice:
    """Return a lattice with a node in every cell, numbered row by row."""
    return Lattice(rows, columns, hexagonal, first_numbers(rows * columns))


@kernel
def shaped_lattice(nodes: int, aspect: float, hexagonal: bool) -> Lattice:
    """Return a lattice of exactly `nodes` cells that is about `aspect` times as wide as high.

    The last column may be short.
    """
    ideal = np.sqrt(nodes / (max(aspect, 1.0) * (HEX_PITCH if hexagonal else 1.0)))
    rows = max(1, min(nodes, int(ideal + 0.5)))
    columns = (nodes + rows - 1) // rows
    cell, count = np.empty(nodes, np.int64), 0
    for at in range(rows * columns):
        if at % columns < columns - 1 or at // columns < nodes - rows * (columns - 1):
            cell[count] = at
            count += 1
    return Lattice(rows, columns, hexagonal, cell)


@kernel
def positions(lattice: Lattice) -> np.ndarray:
    """Return the nodes' z, as (nodes, 2)."""
    z = np.empty((len(lattice.cell), 2))
    for j in range(len(z)):
        row, column = lattice.cell[j] // lattice.columns, lattice.cell[j] % lattice.columns
        z[j, 0] = column + (0.5 * (row % 2) if lattice.hexagonal else 0.0)
        z[j, 1] = row * (HEX_PITCH if lattice.hexagonal else 1.0)
    return z


def cells_of(z: np.ndarray, hexagonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the grid row and column of each z (n, 2). This is the inverse of `positions`."""
    row = np.round(z[:, 1] / (HEX_PITCH if hexagonal else 1.0)).astype(np.int64)
    return row, np.round(z[:, 0] - 0.5 * hexagonal * (row % 2)).astype(np.int64)


@leaf
def are_adjacent(z: np.ndarray, a: int, b: int) -> bool:
    """Tell whether two nodes are neighbours or the same. Python uses `are_apart` instead."""
    one, other = np.uint32(a), np.uint32(b)
    return (z[one, 0] - z[other, 0]) ** 2 + (z[one, 1] - z[other, 1]) ** 2 < ADJACENT


def are_apart(z: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Tell whether the nodes of each pair are neither the same nor lattice neighbours.

    For each row's two nearest nodes, the mean of this is the topographic error.
    """
    return np.square(z.take(first, axis=0) - z.take(second, axis=0)).sum(axis=1) > ADJACENT


def reframe(lattice: Lattice, margin: int) -> Lattice:
    """Move the nodes onto a grid that has an even `margin` of empty cells around them."""
    row, column = np.divmod(lattice.cell, lattice.columns)
    row, column = row - row.min() // 2 * 2 + margin, column - column.min() + margin
    rows, columns = int(row.max()) + 1 + margin, int(column.max()) + 1 + margin
    return Lattice(rows, columns, lattice.hexagonal, row * columns + column)


@inner
def gaussian_taps(step: float, radius: float, most: int) -> np.ndarray:
    """Return the neighbourhood weights at 0, `step`, 2 `step` and so on, while they count."""
    taps = np.empty(min(most, int(max(1.0, GAUSSIAN_REACH * radius) / step)) + 1)
    for i in range(len(taps)):
        taps[i] = np.exp(-0.5 * (i * step / radius) ** 2)
    return taps


@leaf
def _blur_row(sums: np.ndarray, start: int, columns: int, half: int, taps: np.ndarray) -> object:
    """Return the weighted sum of one lattice row, centred `half` half-steps along it."""
    reach, total = len(taps) - 1, splat(sums, 0)
    for column in range(max(0, (half - reach + 1) // 2), min(columns, (half + reach) // 2 + 1)):
        weight = load_one(taps, abs(2 * column - half))
        total = multiply_add(weight, load(sums, start + column * sums.shape[1]), total)
    return total


@inner
def blur(sums: np.ndarray, lattice: Lattice, radius: float) -> None:
    """Spread `sums` (cells, a multiple of 16) over the grid by the Gaussian neighbourhood.

    The Gaussian is separable: along the rows at every half-step, then across them.
    """
    rows, columns, hexagonal, _ = lattice
    along = gaussian_taps(0.5, radius, 2 * columns)
    across = gaussian_taps(HEX_PITCH if hexagonal else 1.0, radius, rows)
    between, width = np.empty((rows * columns * 2, LANES)), sums.shape[1]
    for part in range(0, width, LANES):
        for row in range(rows):
            shift = row % 2 if hexagonal else 0
            for half in range(0, 2 * columns, 1 if hexagonal else 2):
                total = _blur_row(sums, row * columns * width + part, columns, half - shift, along)
                store(between, (row * 2 * columns + half) * LANES, total)
        for row in range(rows):
            shift = row % 2 if hexagonal else 0
            for column in range(columns):
                total = splat(sums, 0)
                for other in range(max(0, row - len(across) + 1), min(rows, row + len(across))):
                    seen = load(between, ((other * columns + column) * 2 + shift) * LANES)
                    total = multiply_add(load_one(across, abs(other - row)), seen, total)
                store(sums, (row * columns + column) * width + part, total)
