"""M-ISOSOM (Algorithm 1): a neighbour graph and Isomap (step I), a SOM in the embedding Y (II),
and interpolation back to the input space X (III). Polish in X follows, which the paper lacks.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.embed import isomap
from hisosom_cli.isosom.graph import Sample, distinct_sample, neighbour_graph
from hisosom_cli.isosom.initialise import equal_share_map, starting_map
from hisosom_cli.isosom.lattice import Lattice
from hisosom_cli.isosom.lli import interpolate
from hisosom_cli.isosom.polish.lloyd import settle, smooth
from hisosom_cli.isosom.polish.tune import tune
from hisosom_cli.isosom.som import (
    Map,
    Points,
    Schedule,
    batch_som,
    move_to_means,
    online_som,
    points,
)
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.nearest import bmus, prepare, take
from hisosom_cli.neighbors.random import pick

SAMPLES_PER_NODE = 3  # a polished patch needs its graph only for the order
FEWEST_SAMPLES = 64
CROWDED = 2  # with fewer rows a node there is no noise to smooth, and little to settle
BRISK = 1.5  # the most that the radius may shrink in one epoch without tangling the map


class SomOptions(NamedTuple):
    embedded: bool  # false for a plain SOM, where Y is X
    hexagonal: bool
    online: bool
    epochs: int  # 0 for as few as a map that will be polished needs
    radius: float  # the final one
    lli_neighbors: int  # 1 is the earlier ISOSOM's nearest sample
    polish_epochs: int  # 0 leaves the map as the paper has it
    settle_rounds: int


class MapOptions(NamedTuple):
    """How `fit_map` makes a whole map. A size of 0 is chosen for each patch."""

    n_neighbors: int
    max_samples: int
    dim: int
    landmarks: int
    som: SomOptions


@leaf
def _neighbours(how: SomOptions, y: np.ndarray) -> int:
    """A large share of a small sample is not local."""
    return min(how.lli_neighbors, max(3, len(y) // 8))


@inner
def _som(data: Points, count: int, how: SomOptions, seed: int) -> tuple[Lattice, np.ndarray]:
    lattice, nodes = starting_map(data.x, data.weight, count, how.hexagonal)
    # An unrolled sheet needs less smoothing than one curved in X.
    start, epochs = lattice.rows / 2 if how.embedded else lattice.columns / 3, how.epochs
    if not epochs:
        start /= 4
        epochs = 2 + max(0, int(np.log(start / how.radius) / np.log(BRISK)))
    schedule = Schedule(max(start, how.radius), how.radius, epochs)
    if how.online:
        online_som(data, nodes, lattice, schedule, seed)
    else:
        batch_som(data, nodes, lattice, schedule)
    return lattice, nodes


@kernel
def train(
    sample: Sample, y: np.ndarray, rows: Points, count: int, how: SomOptions, seed: int
) -> Map:
    """A SOM of at most `count` nodes on the sample's `y`, taken to X and polished on `rows`."""
    count = min(count, len(y))
    crowded = len(rows.x) < CROWDED * count
    if crowded and how.embedded and not how.epochs:
        # A SOM would leave many nodes without a row, only for polish to move them back.
        lattice, bmu = equal_share_map(y, count, how.hexagonal)
        x = np.zeros((count, sample.x.shape[1]), y.dtype)
        move_to_means(points(sample.x, sample.weight), bmu, x, lattice, np.float64(0))
        if count < len(y):
            settle(rows, x, lattice, np.int64(1), seed)
        return Map(x, y, lattice)
    lattice, nodes = _som(points(y, sample.weight), count, how, seed)
    x = interpolate(nodes, y, sample.x, _neighbours(how, y)) if how.embedded else nodes
    if how.polish_epochs:
        if not crowded:
            smooth(rows, x, lattice, how.polish_epochs)
        settle(rows, x, lattice, how.settle_rounds, seed)
    return Map(x, nodes, lattice)


@kernel
def finish(fitted: Map, sample: Sample, y: np.ndarray, rows: Points, how: SomOptions) -> Map:
    """After polish, drop the nodes that no row chose and find the others' place in Y again."""
    if not how.polish_epochs:
        return fitted
    x, _, lattice = fitted
    chosen, cell, count = np.zeros(len(x), np.int64), np.empty(len(x), np.int64), 0
    for j in bmus(rows.tiles, x)[0]:
        chosen[j] = 1
    for j in range(len(x)):
        if chosen[j]:
            chosen[count], cell[count] = j, lattice.cell[j]
            count += 1
    x = take(x, chosen[:count])
    moved = x
    if how.embedded and len(rows.x) < CROWDED * count:  # most nodes are rows, whose y is known
        for j, point in enumerate(bmus(prepare(x), sample.x)[0]):
            chosen[j] = point
        moved = take(y, chosen[:count])
    elif how.embedded:
        moved = interpolate(x, sample.x, y, _neighbours(how, y))
    return Map(x, moved, Lattice(lattice.rows, lattice.columns, lattice.hexagonal, cell[:count]))


@leaf
def patch_landmarks(options: MapOptions, points: int) -> int:
    if options.landmarks:
        return options.landmarks
    return max(2 * options.dim, min(16, max(6, points // 4)) if options.som.polish_epochs else 64)


@inner
def fit_map(
    rows: Points, count: int, centre: np.ndarray, options: MapOptions, seed: int
) -> tuple[Map, int]:
    """Steps I to III for one patch: its map of at most `count` nodes, and the graph's bridges."""
    how, most = options.som, options.max_samples
    if not most:
        most = max(FEWEST_SAMPLES, SAMPLES_PER_NODE * count) if how.polish_epochs else len(rows.x)
    while True:
        picks = pick(len(rows.x), most, seed)
        weight = np.empty(len(picks))
        for i in range(len(picks)):
            weight[i] = rows.weight[picks[i]]
        sample = distinct_sample(take(rows.x, picks), weight, centre)
        if len(sample.x) >= count or most >= len(rows.x) or options.max_samples:
            break
        most *= 4  # copies crowded out the rarer rows
    y, bridges = sample.x, 0
    if how.embedded:
        graph = neighbour_graph(sample.x, min(options.n_neighbors, max(5, len(y) // 5)))
        landmarks = patch_landmarks(options, len(y))
        y, bridges = isomap(sample.x, graph, options.dim, landmarks, seed).y, graph.bridges
    return finish(train(sample, y, rows, count, how, seed), sample, y, rows, how), bridges


def fit_tuned_map(
    sample: Sample, y: np.ndarray, rows: Points, count: int, how: SomOptions, seed: int
) -> Map:
    """Steps II and III for the root, whose graph and embedding are stages of their own."""
    found = train(sample, y, rows, count, how, seed)
    return finish(tune(rows, found, seed) if how.polish_epochs else found, sample, y, rows, how)
