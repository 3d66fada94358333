"""M-ISOSOM (Algorithm 1), and the polish that the paper lacks.

| Step | Function |
|---|---|
| I. A neighbour graph, unrolled by Isomap into Y | `neighbour_graph`, `isomap` |
| II. A SOM in Y; III. its nodes interpolated back into X | `place_nodes` |
| Polish in X | `polish_noisy`; on a sheet `settle`, or `tune` for the root |
| Each polished node's place in Y | `update_embedding` |

`fit_map` runs them all for a patch. The root stores step I, so `fit_root_map` starts after it.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.embed import flat_isomap, isomap
from hisosom_cli.isosom.graph import GraphSample, distinct_sample, neighbour_graph
from hisosom_cli.isosom.initialise import equal_share_map, starting_map
from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.lli import interpolate
from hisosom_cli.isosom.options import AUTO, MapOptions, MapSize, SomOptions
from hisosom_cli.isosom.polish.lloyd import SETTLE_ROUNDS, settle
from hisosom_cli.isosom.polish.noisy import (
    PATCH_EFFORT,
    ROOT_EFFORT,
    SHEET_CONTRAST,
    noise_contrast,
    polish_noisy,
)
from hisosom_cli.isosom.polish.tune import SMOOTHING, tune
from hisosom_cli.isosom.som import (
    Map,
    Schedule,
    WeightedRows,
    batch_som,
    gets_sorted,
    move_to_means,
    online_som,
    points,
    sorted_weighted_rows,
)
from hisosom_cli.neighbors.arrays import take, take_weights
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import bmus, prepare, span
from hisosom_cli.neighbors.random import pick
from hisosom_cli.neighbors.simd import LANES

# A patch that will be polished needs its graph only for the order, so a small one does.
SAMPLES_PER_NODE, FEWEST_SAMPLES = 3, 64
FEWEST_LANDMARKS, MOST_LANDMARKS = 6, 16  # 16 have their geodesics found in one sweep
# Without polish, nothing mends the errors of a rough embedding.
UNPOLISHED_LANDMARKS = 64
SOM_POINTS_PER_NODE = 64  # more do not improve the order of a map that will be polished
CROWDED = 2  # with fewer rows a node there is no noise to smooth, and little to settle
FLAT_POINTS = 48  # a graph of so few shows its own accidents, and no curve of the data
SMALL_TABLE = 64  # up to this many distinct rows are items to be laid out, with a node each
# A grid with fewer rows a cell is asked for as a picture. k-means steps would only memorise them.
SPARSE_GRID = 4
FASTEST_SHRINK = 1.5  # of the radius in one epoch; faster tangles the map
# Neighbours are local only while they are a small share of the sample.
GRAPH_SHARE, FEWEST_GRAPH_NEIGHBOURS = 5, 5
LLI_SHARE, FEWEST_LLI_NEIGHBOURS = 8, 3
SHEET_EPOCHS = Schedule(0.45, 0.35, 2)  # enough to take the noise of LLI out of a patch's map
# Noisy rows get `tune` only where it is cheap, in rows * nodes * columns. It may cost more where
# there are few rows for each node, since parts of those would be too noisy.
CHEAP_WORK, DEAR_WORK, FEW_ROWS_PER_NODE = 1 << 24, 1 << 29, 48


@leaf
def _lli_neighbours(how: SomOptions, y: np.ndarray) -> int:
    """Return how many neighbours LLI uses among the embedded points `y`."""
    return min(how.lli_neighbors, max(FEWEST_LLI_NEIGHBOURS, len(y) // LLI_SHARE))


@leaf
def _schedule(lattice: Lattice, how: SomOptions) -> Schedule:
    """Choose the SOM's radii and epochs.

    An unrolled sheet needs less smoothing than a curved one, and less still if polish follows.
    """
    short, long = min(lattice.rows, lattice.columns), max(lattice.rows, lattice.columns)
    start, epochs = short / 2 if how.embedded else long / 3, how.epochs
    if epochs == AUTO:
        start /= 4
        epochs = 2 + max(0, int(np.log(start / how.radius) / np.log(FASTEST_SHRINK)))
    return Schedule(max(start, how.radius), how.radius, epochs)


@kernel
def place_nodes(
    sample: GraphSample, y: np.ndarray, size: MapSize, how: SomOptions, seed: int
) -> Map:
    """Train a SOM on the sample's `y`, and interpolate its nodes into X (steps II and III)."""
    lattice, nodes = starting_map(y, sample.weight, size, how.hexagonal)
    used = pick(len(y), SOM_POINTS_PER_NODE * size.nodes if how.polish else len(y), seed)
    data = sorted_weighted_rows(take(y, used), take_weights(sample.weight, used))
    if how.online:
        online_som(data, nodes, lattice, _schedule(lattice, how), seed)
    else:
        batch_som(data, nodes, lattice, _schedule(lattice, how))
    x = interpolate(nodes, y, sample.x, _lli_neighbours(how, y)) if how.embedded else nodes
    return Map(x, nodes, lattice)


@inner
def _fit_equal_shares(
    sample: GraphSample, y: np.ndarray, rows: WeightedRows, count: int, hexagonal: bool, seed: int
) -> Map:
    """Make a map with under two rows a node, by giving each node an equal share of the rows.

    A SOM would leave many of these nodes without a row.
    """
    lattice, bmu = equal_share_map(y, count, hexagonal)
    x = np.zeros((count, sample.x.shape[1]), y.dtype)
    data = WeightedRows(sample.x, sample.weight, prepare(sample.x[:0]))  # nothing is searched
    move_to_means(data, bmu, x, lattice, np.float64(0))
    if count < len(y):
        settle(rows, x, lattice, np.int64(1), seed)
    return Map(x, y, lattice)


@inner
def _node_for_each(sample: GraphSample, y: np.ndarray, hexagonal: bool) -> Map:
    """Make the map whose nodes are the sample's own points."""
    lattice, node = equal_share_map(y, len(y), hexagonal)
    point = np.zeros(len(y), np.int64)
    for i in range(len(y)):
        point[node[i]] = i
    return Map(take(sample.x, point), take(y, point), lattice)


@kernel
def without_empty_nodes(fitted: Map, rows: WeightedRows) -> Map:
    """Drop the nodes that are no row's BMU. This leaves the map's `y` out of date."""
    x, y, (height, width, hexagonal, cells) = fitted
    chosen, cell, count = np.zeros(len(x), np.int64), np.empty(len(x), np.int64), 0
    step, found = len(rows.x) if gets_sorted(rows.x) else LANES * len(x), 0
    for start in range(0, len(rows.x), step):  # the first few shuffled rows usually reach them all
        part = span(rows.prepared, start, min(start + step, len(rows.x)))
        for j in bmus(part if step < len(rows.x) else rows.prepared, x)[0]:
            found, chosen[j] = found + 1 - chosen[j], 1
        if found == len(x):
            break
    for j in range(len(x)):
        if chosen[j]:
            chosen[count], cell[count] = j, cells[j]
            count += 1
    return Map(take(x, chosen[:count]), y, Lattice(height, width, hexagonal, cell[:count]))


@kernel
def update_embedding(
    fitted: Map, sample: GraphSample, y: np.ndarray, rows: int, how: SomOptions
) -> Map:
    """Find the nodes' places in Y again, after polish on that many `rows` has moved them in X."""
    x = moved = fitted.x
    if how.embedded and rows < CROWDED * len(x):  # most nodes are rows, whose y is known
        nearest = np.empty(len(x), np.int64)
        for j, point in enumerate(bmus(prepare(x), sample.x)[0]):
            nearest[j] = point
        moved = take(y, nearest)
    elif how.embedded:
        moved = interpolate(x, sample.x, y, _lli_neighbours(how, y))
    return Map(x, moved, fitted.lattice)


@leaf
def patch_landmarks(options: MapOptions, size: int) -> int:
    """Return the number of Isomap landmarks for a patch whose graph has `size` points."""
    if options.landmarks != AUTO:
        return options.landmarks
    few = min(MOST_LANDMARKS, max(FEWEST_LANDMARKS, size // 4))
    return max(2 * options.dim, few if options.som.polish else UNPOLISHED_LANDMARKS)


@inner
def _graph_sample(
    rows: WeightedRows, count: int, centre: np.ndarray, options: MapOptions, seed: int
) -> GraphSample:
    """Draw the distinct rows from which the graph of a map of `count` nodes is built."""
    most = options.max_samples
    if most == AUTO:
        most = max(FEWEST_SAMPLES, SAMPLES_PER_NODE * count) if options.som.polish else len(rows.x)
    while True:
        picks = pick(len(rows.x), most, seed)
        sample = distinct_sample(take(rows.x, picks), take_weights(rows.weight, picks), centre)
        if len(sample.x) >= count or most >= len(rows.x) or options.max_samples != AUTO:
            return sample
        most *= 4  # copies crowded out the rarer rows


@inner
def _polish_patch(
    rows: WeightedRows, x: np.ndarray, weight: np.ndarray, fitted: Map, crowded: bool, seed: int
) -> None:
    """Polish a child map in place. `rows` are the `compact_points` of `x` and `weight`."""
    nodes, lattice = fitted.x, fitted.lattice
    if not crowded:
        contrast = noise_contrast(x, weight, nodes)
        if contrast < SHEET_CONTRAST:
            shuffled = points(x, weight) if gets_sorted(x) else rows
            return polish_noisy(shuffled, nodes, lattice, PATCH_EFFORT, contrast, seed)
        batch_som(rows, nodes, lattice, SHEET_EPOCHS)  # Isomap has found the order already
    return settle(rows, nodes, lattice, np.int64(SETTLE_ROUNDS), seed)


@inner
def fit_map(
    x: np.ndarray,
    weight: np.ndarray,
    count: int,
    centre: np.ndarray,
    options: MapOptions,
    seed: int,
) -> tuple[Map, int]:
    """Fit at most `count` nodes to shuffled rows. Returns the map and its graph's bridges.

    `centre` stands in for a column that no row knows.
    """
    rows, how = sorted_weighted_rows(x, weight), options.som
    sample = _graph_sample(rows, count, centre, options, seed)
    y, bridges, count = sample.x, 0, min(count, len(sample.x))
    crowded, landmarks = len(x) < CROWDED * count, patch_landmarks(options, len(y))
    no_som = crowded and how.embedded and how.epochs == AUTO
    if no_som and len(y) <= FLAT_POINTS:
        y = flat_isomap(sample.x, options.dim, landmarks, seed)
    elif how.embedded:
        local = max(FEWEST_GRAPH_NEIGHBOURS, len(y) // GRAPH_SHARE)
        graph = neighbour_graph(sample.x, min(options.n_neighbors, local))
        y, bridges = isomap(sample.x, graph, options.dim, landmarks, seed).y, graph.bridges
    if no_som and count == len(y) and not rows.prepared.has_gaps:
        return _node_for_each(sample, y, how.hexagonal), bridges
    if no_som:
        fitted = _fit_equal_shares(sample, y, rows, count, how.hexagonal, seed)
    else:
        fitted = place_nodes(sample, y, MapSize(count, AUTO), how, seed)
        if not how.polish:
            return fitted, bridges
        _polish_patch(rows, x, weight, fitted, crowded, seed)
    return update_embedding(without_empty_nodes(fitted, rows), sample, y, len(x), how), bridges


class RootRows(NamedTuple):
    """The sample of rows on which the root is polished."""

    rows: WeightedRows  # the `compact_points` of shuffled rows
    heavy_tail: bool  # they were drawn by error, since a few rows held most of it


def _polish_root(polish: RootRows, placed: Map, whole_grid: bool, seed: int) -> Map:
    """Polish the root in the way that suits its size and the noise in its rows."""
    (rows, heavy_tail), count = polish, len(placed.x)
    if whole_grid and SMALL_TABLE < len(rows.x) < SPARSE_GRID * count:
        batch_som(rows, placed.x, placed.lattice, SMOOTHING)
        return placed
    affordable = DEAR_WORK if len(rows.x) <= FEW_ROWS_PER_NODE * count else CHEAP_WORK
    if not (heavy_tail or rows.x.size * count <= affordable or gets_sorted(rows.x)):
        contrast = noise_contrast(rows.x, rows.weight, placed.x)
        if contrast < SHEET_CONTRAST:
            polish_noisy(rows, placed.x, placed.lattice, ROOT_EFFORT, contrast, seed)
            return placed
    return tune(rows, placed, whole_grid, heavy_tail, seed)


def fit_root_map(
    sample: GraphSample, y: np.ndarray, polish: RootRows, size: MapSize, how: SomOptions, seed: int
) -> Map:
    """Fit the root from its graph's `sample` and their `y`. Nodes are in their cells' order."""
    fitted, whole_grid = place_nodes(sample, y, size, how, seed), size.rows != AUTO
    if not how.polish:
        return fitted
    x, _, lattice = _polish_root(polish, fitted, whole_grid, seed)
    order = np.argsort(lattice.cell)
    fitted = Map(x[order], fitted.y, lattice._replace(cell=lattice.cell[order]))
    if not whole_grid:
        fitted = without_empty_nodes(fitted, polish.rows)
    return update_embedding(fitted, sample, y, len(polish.rows.x), how)
