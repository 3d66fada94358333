"""The self-organizing map (Algorithm 1, step II), in batches or sample by sample."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import Lattice, blur, positions
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.neighbors.nearest import Prepared, prepare, take, winners, with_balls
from hisosom_cli.neighbors.random import pick, uniform
from hisosom_cli.neighbors.simd import LANES, load, load_wide, multiply_add, splat, store
from hisosom_cli.neighbors.tiles import FEWEST_SIFTED


class Points(NamedTuple):
    """Weighted rows, in both of the layouts that training needs."""

    x: np.ndarray
    weight: np.ndarray
    tiles: Prepared


class Map(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # of a polished map, only after `finish`
    lattice: Lattice


class Schedule(NamedTuple):
    """The neighbourhood radius falls geometrically; a radius of 0 gives Lloyd's k-means step."""

    start: float
    end: float
    epochs: int


@kernel
def points(x: np.ndarray, weight: np.ndarray) -> Points:
    return Points(x, weight, with_balls(prepare(x)))


@kernel
def compact_points(x: np.ndarray, weight: np.ndarray) -> Points:
    """`points`, sorted as in a k-d tree, so that a search can skip whole tiles."""
    if len(x) < FEWEST_SIFTED:
        return points(x, weight)
    order, moved = compact_order(x, pick(len(x), len(x), np.int64(0))), np.empty(len(x))
    for i in range(len(x)):
        moved[i] = weight[order[i]]
    return points(take(x, order), moved)


@leaf
def _add_rows(data: Points, bmu: np.ndarray, cell: np.ndarray, sums: np.ndarray) -> None:
    x, weight, d, width = data.x, data.weight, data.x.shape[1], sums.shape[1]
    for i in range(len(x)):
        at, w = np.int64(cell[np.uint32(bmu[i])]), weight[i]
        if data.tiles.holes:
            for c in range(d):
                if x[i, c] == x[i, c]:
                    sums[at, c] += w * x[i, c]
                    sums[at, d + c] += w
            continue
        for c in range(0, d - LANES + 1, LANES):
            cells = load_wide(x, i * d + c)
            store(
                sums,
                at * width + c,
                multiply_add(splat(sums, w), cells, load(sums, at * width + c)),
            )
        for c in range(d % LANES):
            rest = np.uint64(d - d % LANES + c)
            sums[np.uint64(at), rest] += w * x[i, rest]
        sums[np.uint64(at), np.uint64(d)] += w


@kernel
def move_to_means(
    data: Points, bmu: np.ndarray, nodes: np.ndarray, lattice: Lattice, radius: float
) -> None:
    """One batch update, in place. A cell that no row informs keeps its value."""
    holes, d = data.tiles.holes, data.x.shape[1]
    width = (d + (d if holes else 1) + LANES - 1) // LANES * LANES
    sums = np.zeros((lattice.rows * lattice.columns, width))  # values, then their weights
    _add_rows(data, bmu, lattice.cell, sums)
    if radius > 0:
        blur(sums, lattice, radius)
    for j in range(len(nodes)):
        at = np.uint64(lattice.cell[j])
        for c in range(d):
            mass = sums[at, np.uint64(d + c * holes)]
            nodes[j, c] = sums[at, c] / mass if mass > 0 else nodes[j, c]


@kernel
def batch_som(data: Points, nodes: np.ndarray, lattice: Lattice, schedule: Schedule) -> None:
    """Train `nodes` in place."""
    start, end, epochs = schedule
    for epoch in range(epochs):
        left = (epochs - 1 - epoch) / max(1, epochs - 1)
        radius = end * (start / end) ** left if end > 0 else 0.0
        move_to_means(data, winners(data.tiles, nodes), nodes, lattice, radius)


@inner
def online_som(
    data: Points, nodes: np.ndarray, lattice: Lattice, schedule: Schedule, seed: int
) -> None:
    """The paper's training, in place: draw a sample, pull its BMU and the BMU's neighbours."""
    y, z = data.x, positions(lattice)
    steps = schedule.epochs * max(len(y), 10 * len(nodes))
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
        rate, radius = 0.01 * 30**left, schedule.end * (schedule.start / schedule.end) ** left**2
        for j in range(len(nodes)):
            apart = ((z[j, 0] - z[bmu, 0]) ** 2 + (z[j, 1] - z[bmu, 1]) ** 2) / radius**2
            if apart < 10:
                pull = rate * np.exp(-0.5 * apart)
                for c in range(y.shape[1]):
                    nodes[j, c] += pull * (y[i, c] - nodes[j, c])
