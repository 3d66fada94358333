"""The growing maps of GHSOM (Dittenbach, Merkl and Rauber, 2000), the paper's rival.

A map starts at 2 x 2 and grows by a row or a column between its worst unit and that unit's most
dissimilar neighbour, until its units' mean error is under `tau1` times its parent's. The other
threshold, `tau2`, is applied by `refine`. Departures: the training between insertions is in
batches, and a map with a wide final radius is judged for insertion as if it were narrow.
"""

import numpy as np

from hisosom_cli.hierarchy.patches import FittedMaps, Patches, PatchSamples
from hisosom_cli.isosom.graph import distinct_sample
from hisosom_cli.isosom.initialise import starting_map
from hisosom_cli.isosom.lattice import Lattice, full_grid, positions
from hisosom_cli.isosom.options import AUTO, MapSize, SomOptions
from hisosom_cli.isosom.som import Schedule, WeightedRows, batch_som, points
from hisosom_cli.neighbors.arrays import offsets_of
from hisosom_cli.neighbors.nearest import bmus

# A wider neighbourhood squeezes a map's short side. Its units then always differ most along the
# long side, and it grows into a ribbon two units wide.
SHARP_RADIUS, SHARP_EPOCHS = 0.5, 5


def unit_errors(rows: WeightedRows, nodes: np.ndarray) -> np.ndarray:
    """Return each unit's mean distance to its rows, or NaN for a unit with none."""
    bmu, error = bmus(rows.prepared, nodes)
    mass = np.bincount(bmu, rows.weight, len(nodes))
    return np.bincount(bmu, rows.weight * np.sqrt(error), len(nodes)) / np.where(mass, mass, np.nan)


def insert_line(grid: np.ndarray, row: int, column: int) -> np.ndarray:
    """Insert a line in `grid` (rows, columns, d) between a unit and its least similar neighbour."""
    beside = (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)
    inside = [(r, c) for r, c in beside if 0 <= r < grid.shape[0] and 0 <= c < grid.shape[1]]
    other = max(inside, key=lambda cell: np.square(grid[cell] - grid[row, column]).sum())
    axis = 0 if other[0] != row else 1
    at = max(other[axis], (row, column)[axis])
    return np.insert(grid, at, (grid.take(at - 1, axis) + grid.take(at, axis)) / 2, axis)


def grow(
    rows: WeightedRows, centre: np.ndarray, most: int, tau1: float, how: SomOptions
) -> tuple[np.ndarray, Lattice]:
    """Grow one map of at most `most` units for the rows of the unit at `centre`."""
    goal = tau1 * unit_errors(rows, centre[None])[0]
    sample = distinct_sample(rows.x, rows.weight, centre)
    most = min(most, len(sample.x))
    lattice, nodes = starting_map(sample.x, sample.weight, MapSize(min(4, most), AUTO), False)
    if most >= 4:
        lattice = full_grid(2, 2, False)
    while True:
        batch_som(rows, nodes, lattice, Schedule(max(1.0, how.radius), how.radius, how.epochs))
        errors = unit_errors(rows, nodes)
        if most < 4 or np.nanmean(errors) <= goal:
            return nodes, lattice
        sharp = nodes.copy()
        if how.radius > SHARP_RADIUS:
            batch_som(rows, sharp, lattice, Schedule(SHARP_RADIUS, SHARP_RADIUS, SHARP_EPOCHS))
            errors = unit_errors(rows, sharp)
        grid = sharp.reshape(lattice.rows, lattice.columns, -1)
        grid = insert_line(grid, *divmod(int(np.nanargmax(errors)), lattice.columns))
        height, width, d = grid.shape
        if height * width > most:
            return nodes, lattice
        nodes = np.ascontiguousarray(grid.reshape(-1, d))
        lattice = full_grid(height, width, False)


def grow_patches(rows: PatchSamples, patches: Patches, tau1: float, how: SomOptions) -> FittedMaps:
    """Grow a map for each patch. A patch whose map would have one unit gets none."""
    xs, zs = [], []
    for p, (centre, most) in enumerate(zip(patches.centre, patches.nodes, strict=True)):
        span = slice(rows.offsets[p], rows.offsets[p + 1])
        x, lattice = centre[None], full_grid(1, 1, False)
        if min(most, span.stop - span.start) > 1:
            x, lattice = grow(points(rows.x[span], rows.weight[span]), centre, int(most), tau1, how)
        size = len(x) if len(x) > 1 else 0
        xs.append(x[:size])
        zs.append(positions(lattice)[:size].astype(np.float32))
    x = np.concatenate(xs)
    return FittedMaps(x, x[:, :0], np.concatenate(zs), offsets_of([len(z) for z in zs]), 0)
