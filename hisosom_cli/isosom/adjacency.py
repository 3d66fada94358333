"""The shape of a lattice's cells, and which of them touch, for many maps at once."""

from collections.abc import Sequence

import numpy as np

from hisosom_cli.isosom.lattice import cells_of

# In whole steps along the lattice's two axes, which meet at 60 degrees on a hexagonal lattice.
# They go round the cell, and side i of a cell lies between its corners i and i + 1.
_HEX_STEPS = ((1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1))
_RECT_STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))


def _around(hexagonal: bool, start: float) -> np.ndarray:
    """Return one unit vector for each side of a cell, beginning `start` sides round the circle."""
    sides = 6 if hexagonal else 4
    angles = 2 * np.pi * (np.arange(sides) + start) / sides
    return np.column_stack([np.cos(angles), np.sin(angles)])


def directions(hexagonal: bool) -> np.ndarray:
    """Return the step in z to each neighbour, as (sides, 2)."""
    return _around(hexagonal, 0)


def corners(hexagonal: bool) -> np.ndarray:
    """Return the corners of the cell at z = 0, as (sides, 2)."""
    return _around(hexagonal, -0.5) / np.sqrt(3 if hexagonal else 2)


def axial(z: np.ndarray, hexagonal: bool) -> np.ndarray:
    """Convert each z (n, 2) to whole steps along the lattice's two axes."""
    row, column = cells_of(z, hexagonal)
    return np.column_stack([column - hexagonal * (row // 2), row])


def cell_keys(
    z: np.ndarray, hexagonal: bool, steps: Sequence[tuple[int, int]], owner: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Number the cells, and return each node's number and what each axial step adds to one.

    The numbers rise with the `owner`, then the row, then the column.
    """
    whole = axial(z, hexagonal)
    width, height = (np.ptp(whole[:, axis]) + 1 + np.abs(steps).max() for axis in (0, 1))
    maps = 0 if owner is None else owner.astype(np.int64)
    return whole[:, 0] + width * (whole[:, 1] + height * maps), np.array(steps) @ (1, width)


def find_cells(key: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the index in `key` of each of the `wanted` (n, steps) cell numbers, or -1."""
    order = np.argsort(key, kind="stable").astype(np.int32)
    at = order[np.minimum(np.searchsorted(key[order], wanted.T).T, len(key) - 1)]
    return np.ascontiguousarray(np.where(key[at] == wanted, at, -1))


def cells_at(
    z: np.ndarray,
    hexagonal: bool,
    steps: Sequence[tuple[int, int]],
    owner: np.ndarray | None = None,
) -> np.ndarray:
    """Return (n, steps) indices: the node at each axial step from each node, or -1.

    `owner` tells several maps apart, such as by their parents' ids.
    """
    key, offsets = cell_keys(z, hexagonal, steps, owner)
    return find_cells(key, key[:, None] + offsets)


def neighbours(z: np.ndarray, hexagonal: bool, owner: np.ndarray | None = None) -> np.ndarray:
    """Return (n, sides) indices: each node's neighbour in each of the `directions`, or -1."""
    return cells_at(z, hexagonal, _HEX_STEPS if hexagonal else _RECT_STEPS, owner)
