"""The self-organizing map (Algorithm 1, step II), in batches or sample by sample."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import GAUSSIAN_REACH, Lattice, blur, positions
from hisosom_cli.neighbors.arrays import first_numbers, take, take_weights
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.nearest import (
    PreparedRows,
    bmus,
    prepare,
    span,
    with_balls,
)
from hisosom_cli.neighbors.random import uniform
from hisosom_cli.neighbors.simd import (
    LANES,
    load,
    load_first,
    multiply_add,
    nan_to_zero,
    splat,
    store,
)
from hisosom_cli.neighbors.tiles import FEWEST_SHORTLISTED

MOST_SORTED_COLUMNS = 15  # in more, a tile of rows is too wide a ball to rule any node out
# Online training starts with large steps that unfold the map, and ends with small ones.
FIRST_RATE, LAST_RATE = 0.3, 0.01
# An online epoch has at least so many, so that a small sample still trains every node.
FEWEST_STEPS_PER_NODE = 10
GOLDEN = 0.6180339887  # the fractions of its multiples are spread evenly


class WeightedRows(NamedTuple):
    """Rows with their weights, and the same rows in the layout that the search needs."""

    x: np.ndarray
    weight: np.ndarray
    prepared: PreparedRows


class Map(NamedTuple):
    """A map's nodes in the input space (`x`) and the embedding (`y`), and their lattice cells."""

    x: np.ndarray
    y: np.ndarray  # of a polished map, only after `update_embedding`
    lattice: Lattice


class Schedule(NamedTuple):
    """The neighbourhood radius falls geometrically; a radius of 0 gives Lloyd's k-means step."""

    start: float
    end: float
    epochs: int


@kernel
def points(x: np.ndarray, weight: np.ndarray) -> WeightedRows:
    """Prepare weighted rows for repeated searches, and keep their order."""
    return WeightedRows(x, weight, prepare(x))


@kernel
def gets_sorted(x: np.ndarray) -> bool:
    """Tell whether `compact_points` changes the order of these rows."""
    return len(x) >= FEWEST_SHORTLISTED and x.shape[1] <= MOST_SORTED_COLUMNS


@kernel
def sorted_weighted_rows(x: np.ndarray, weight: np.ndarray) -> WeightedRows:
    """Prepare rows as `points` does, but sort narrow ones so that a search can skip nodes."""
    if not gets_sorted(x):
        return points(x, weight)
    order = compact_order(x, first_numbers(len(x)))
    moved = take(x, order)
    return WeightedRows(moved, take_weights(weight, order), with_balls(prepare(moved)))


@kernel
def mini_batch(data: WeightedRows, size: int, turn: int) -> WeightedRows:
    """Return at most `size` consecutive rows of shuffled `data`, from a new place each `turn`."""
    size = min(size, len(data.x))
    places = (len(data.x) - size) // LANES + 1
    start = int(turn * GOLDEN % 1 * places) * LANES
    stop = start + size
    return WeightedRows(
        data.x[start:stop], data.weight[start:stop], span(data.prepared, start, stop)
    )


@leaf
def add_difference(
    sums: np.ndarray, j: int, factor: float, x: np.ndarray, i: int, nodes: np.ndarray
) -> None:
    """Add `factor * (x[i] - nodes[j])`, where known, to `sums[j]`, which is padded to 16 cells."""
    d, times = x.shape[1], splat(sums, factor)
    row, node, at = i * d, j * d, j * sums.shape[1]
    for c in range(0, d - LANES + 1, LANES):
        gap = nan_to_zero(load(x, row + c) - load(nodes, node + c))
        store(sums, at + c, multiply_add(times, gap, load(sums, at + c)))
    rest = d % LANES
    if rest:
        c = d - rest
        gap = nan_to_zero(load_first(x, row + c, rest) - load_first(nodes, node + c, rest))
        store(sums, at + c, multiply_add(times, gap, load(sums, at + c)))


@leaf
def _add_rows(data: WeightedRows, bmu: np.ndarray, cell: np.ndarray, sums: np.ndarray) -> None:
    """Add each weighted row, and its weight, to the sums of its BMU's lattice cell."""
    x, weight, d = data.x, data.weight, data.x.shape[1]
    for i in range(len(x)):
        at, w = np.uint64(cell[np.uint32(bmu[i])]), weight[i]
        if data.prepared.has_gaps:
            for c in range(d):
                if x[i, c] == x[i, c]:
                    sums[at, c] += w * x[i, c]
                    sums[at, d + c] += w
            continue
        for c in range(d):
            sums[at, c] += w * x[i, c]
        sums[at, np.uint64(d)] += w


@kernel
def move_to_means(
    data: WeightedRows, bmu: np.ndarray, nodes: np.ndarray, lattice: Lattice, radius: float
) -> None:
    """Do one batch update in place. A value that no row informs stays as it is."""
    has_gaps, d = data.prepared.has_gaps, data.x.shape[1]
    width = (d + (d if has_gaps else 1) + LANES - 1) // LANES * LANES
    sums = np.zeros((lattice.rows * lattice.columns, width))  # values, then their weights
    _add_rows(data, bmu, lattice.cell, sums)
    if radius > 0:
        blur(sums, lattice, radius)
    for j in range(len(nodes)):
        at = np.uint64(lattice.cell[j])
        if has_gaps:
            for c in range(d):
                mass = sums[at, np.uint64(d + c)]
                nodes[j, c] = sums[at, c] / mass if mass > 0 else nodes[j, c]
        elif sums[at, d] > 0:
            mass = sums[at, d]
            for c in range(d):
                nodes[j, c] = sums[at, c] / mass


@leaf
def geometric(first: float, last: float, epoch: int, epochs: int) -> float:
    """Return the value at `epoch` of a geometric series from `first` to `last`."""
    return last * (first / last) ** ((epochs - 1 - epoch) / max(1, epochs - 1)) if last > 0 else 0.0


@kernel
def batch_som(data: WeightedRows, nodes: np.ndarray, lattice: Lattice, schedule: Schedule) -> None:
    """Train `nodes` in place by the batch SOM, with all rows in each epoch."""
    start, end, epochs = schedule
    for epoch in range(epochs):
        radius = geometric(start, end, epoch, epochs)
        move_to_means(data, bmus(data.prepared, nodes)[0], nodes, lattice, radius)


@inner
def online_som(
    data: WeightedRows, nodes: np.ndarray, lattice: Lattice, schedule: Schedule, seed: int
) -> None:
    """Train in place as the paper does: draw a row, then pull its BMU and the BMU's neighbours."""
    y, z = data.x, positions(lattice)
    steps = schedule.epochs * max(len(y), FEWEST_STEPS_PER_NODE * len(nodes))
    cumulative = np.zeros(len(y) + 1)
    for i in range(len(y)):
        cumulative[i + 1] = cumulative[i] + data.weight[i]
    for step in range(steps):
        drawn, i, above = uniform(seed, step) * cumulative[-1], 0, len(y)
        while above - i > 1:
            middle = (i + above) // 2
            i, above = (middle, above) if cumulative[middle] <= drawn else (i, middle)
        bmu, best = 0, np.inf
        for j in range(len(nodes)):
            error = 0.0
            for c in range(y.shape[1]):
                error += (y[i, c] - nodes[j, c]) ** 2
            if error < best:
                bmu, best = j, error
        left = 1 - step / steps
        rate = LAST_RATE * (FIRST_RATE / LAST_RATE) ** left
        radius = schedule.end * (schedule.start / schedule.end) ** left**2
        for j in range(len(nodes)):
            apart = ((z[j, 0] - z[bmu, 0]) ** 2 + (z[j, 1] - z[bmu, 1]) ** 2) / radius**2
            if apart < GAUSSIAN_REACH**2:
                pull = rate * np.exp(-0.5 * apart)
                for c in range(y.shape[1]):
                    nodes[j, c] += pull * (y[i, c] - nodes[j, c])
