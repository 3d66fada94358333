"""The neighbour graph of Algorithm 1, step I.

Departures from the paper: copies of a row become one weighted point, unknown cells are filled
from neighbours, and separate components are bridged by their shortest edges.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers, group, take
from hisosom_cli.neighbors.jit import inner, kernel, leaf, summing
from hisosom_cli.neighbors.nearest import k_nearest, prepare, with_balls
from hisosom_cli.neighbors.random import mix
from hisosom_cli.neighbors.simd import LANES, if_less, load, multiply_add, splat, store
from hisosom_cli.neighbors.tiles import STEP, RowTiles, distances, next_offsets, tile

# Filled cells only shape the graph, so a rough mean of a few near rows is enough.
FILL_NEIGHBOURS = 8
# The second round finds its neighbours among rows that are better filled.
FILL_ROUNDS = 2
# In rows times rows times columns. Beyond it, those neighbours are sought among a part of the rows.
MOST_FILL_WORK = 1 << 34
# In many columns all edges between two clusters are about as long. So in a large graph, bridges
# are sought from only one tile of points in eight.
MANY_POINTS, MANY_COLUMNS, SPARSE_SOURCES = 4096, 16, 8
IRRATIONAL = 0.7548776662466927  # keeps different rows of small integers from having one hash


class GraphSample(NamedTuple):
    """The points of a neighbour graph."""

    x: np.ndarray  # (n, d), distinct rows with no unknown cell
    weight: np.ndarray  # (n,), summed over a row's copies
    first: np.ndarray  # (n,), where each first stood in the input


class NeighbourGraph(NamedTuple):
    """Point i has the edges `offsets[i]:offsets[i + 1]`; every edge is there both ways."""

    offsets: np.ndarray
    target: np.ndarray
    length: np.ndarray
    bridges: int  # edges added to connect it


@leaf
def _same(x: np.ndarray, a: int, b: int) -> bool:
    """Tell whether two rows have the same values and the same unknown cells."""
    for c in range(x.shape[1]):
        if x[a, c] != x[b, c] and (x[a, c] == x[a, c] or x[b, c] == x[b, c]):
            return False
    return True


@summing
def _hash(x: np.ndarray, i: int, factors: np.ndarray) -> float:
    """Return a weighted sum of a row. Equal rows have equal sums, and different ones seldom do."""
    key = 0.0
    for c in range(x.shape[1]):
        key += (x[i, c] if x[i, c] == x[i, c] else x.dtype.type(0)) * factors[c]
    return key


@inner
def _merge_copies(x: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct row first stands, and the total weight of its copies."""
    size = 4
    while size < 2 * len(x):
        size *= 2
    table = np.zeros(size, np.int32)  # open addressing: a point's number plus 1
    first, total, count = np.empty(len(x), np.int64), np.zeros(len(x)), 0
    factors = np.empty(x.shape[1])
    for c in range(len(factors)):
        factors[c] = (1.0 + c * IRRATIONAL) ** 2
    for i in range(len(x)):
        slot = mix(np.float64(_hash(x, i, factors) + 0.0).view(np.int64), size) & (size - 1)
        while table[slot] and not _same(x, first[table[slot] - 1], i):
            slot = (slot + 1) & (size - 1)
        if not table[slot]:
            first[count] = i
            count += 1
            table[slot] = count
        total[table[slot] - 1] += weight[i]
    return first[:count], total[:count]


@inner
def _fill_gaps(x: np.ndarray, fallback: np.ndarray) -> None:
    """Fill unknown cells in place: with column means, and then with the nearest rows' means."""
    (n, d), unknown = x.shape, 0
    for i in range(n):
        for c in range(d):
            unknown += x[i, c] != x[i, c]
    if not unknown:
        return
    rows = prepare(x.copy())
    for c in range(d):
        total, count = 0.0, 0
        for i in range(n):
            if x[i, c] == x[i, c]:
                total, count = total + x[i, c], count + 1
        for i in range(n):
            if x[i, c] != x[i, c]:
                x[i, c] = total / count if count else fallback[c]
    step = 1 + int(n * n / MOST_FILL_WORK * d)
    for _ in range(FILL_ROUNDS):
        donors = first_numbers(-(-n // step))
        for at in range(len(donors)):
            donors[at] = at * step
        near = k_nearest(rows, take(x, donors), min(len(donors), FILL_NEIGHBOURS))[0]
        for i in range(n):
            for c in range(d):
                if np.isnan(rows.x[i, c]):
                    total = 0.0
                    for rank in range(near.shape[1]):
                        total += x[step * near[i, rank], c]
                    x[i, c] = total / near.shape[1]


@kernel
def distinct_sample(x: np.ndarray, weight: np.ndarray, fallback: np.ndarray) -> GraphSample:
    """Merge copies and fill gaps. A column that no row knows takes its `fallback` (d,)."""
    first, total = _merge_copies(x, weight)
    points = take(x, first)
    _fill_gaps(points, fallback)
    return GraphSample(points, total, first)


@leaf
def _find(leader: np.ndarray, i: int) -> int:
    """Return the leader of point i's component, in a union-find forest."""
    while leader[i] != i:
        leader[i] = leader[leader[i]]
        i = leader[i]
    return i


@leaf
def _join(leader: np.ndarray, a: int, b: int) -> bool:
    """Merge the components of two points, and return true if they were separate."""
    a, b = _find(leader, np.int64(a)), _find(leader, np.int64(b))
    leader[max(a, b)] = min(a, b)
    return a != b


@inner
def _shortest_exits(rows: RowTiles, x: np.ndarray, leader: np.ndarray) -> np.ndarray:
    """Return, in row g, the squared length and the ends of component g's shortest way out.

    The largest component gets none. It holds most points, and the others' edges will reach it.
    """
    cells, n = rows.cells, len(x)
    component = np.zeros(len(cells) * LANES, x.dtype)
    exits, out = np.empty((n, 3)), np.empty((STEP, LANES), x.dtype)
    size, largest = np.zeros(n, np.int64), 0
    for i in range(n):
        g = _find(leader, i)
        component[i], exits[i, 0], size[g] = g, np.inf, size[g] + 1
        largest = g if size[g] > size[largest] else largest
    zero, far = splat(x, 0), splat(x, np.inf)
    for t in range(len(cells)):
        best, who, wanted = far, zero, False
        due = t % SPARSE_SOURCES == 0 or n < MANY_POINTS or x.shape[1] < MANY_COLUMNS
        for i in range(t * LANES, min(n, (t + 1) * LANES)):
            g = int(component[i])
            wanted |= g != largest and (due or exits[g, 0] == np.inf)
        if not wanted:
            continue
        for j in range(0, n, STEP):
            distances(cells, t, x, next_offsets(x, j), rows.has_gaps, out)
            for s in range(min(STEP, n - j)):
                gap = load(component, t * LANES) - splat(x, component[j + s])
                found = if_less(zero, multiply_add(gap, gap, zero), load(out, s * LANES), far)
                who = if_less(found, best, splat(x, j + s), who)
                best = if_less(found, best, found, best)
        store(out, 0, best)
        store(out, LANES, who)
        for i in range(t * LANES, min(n, (t + 1) * LANES)):
            g = int(component[i])
            if g != largest and out[0, i % LANES] < exits[g, 0]:
                exits[g, 0], exits[g, 1], exits[g, 2] = out[0, i % LANES], i, out[1, i % LANES]
    return exits


@inner
def _both_ways(n: int, ends: np.ndarray, squared: np.ndarray, bridges: int) -> NeighbourGraph:
    """Build the graph from a list of edges: their two `ends`, and their `squared` lengths."""
    points = ends.reshape(ends.size)
    order, offsets = group(points[: 2 * len(squared)], n)
    target, length = np.empty(len(order), np.int32), np.empty(len(order), squared.dtype)
    for at, end in enumerate(order):
        target[at], length[at] = points[np.uint64(end ^ 1)], np.sqrt(squared[np.uint64(end // 2)])
    return NeighbourGraph(offsets, target, length, bridges)


@kernel
def neighbour_graph(x: np.ndarray, n_neighbors: int) -> NeighbourGraph:
    """Join each point to its nearest, then the components by Boruvka's rounds.

    It is quickest for points in `compact_order`.
    """
    return join_neighbours(x, *k_nearest(with_balls(prepare(x)), x, n_neighbors + 1))


@kernel
def join_neighbours(x: np.ndarray, near: np.ndarray, error: np.ndarray) -> NeighbourGraph:
    """Build that graph from each point's `k_nearest`, of which it is one itself."""
    n, k = near.shape
    ends, squared = np.empty((n * (k + 1), 2), np.int64), np.empty(n * (k + 1), x.dtype)
    leader, count, components = first_numbers(n), 0, n
    for i in range(n):
        for rank in range(k):
            j, e = near[i, rank], error[i, rank]
            # A mutual edge is entered from its lower end. Distances are symmetric to the bit.
            mutual = (e < error[j, k - 1]) | ((e == error[j, k - 1]) & (i <= near[j, k - 1]))
            ends[count, 0], ends[count, 1], squared[count] = i, j, e
            count += (j > i) | ((j < i) & (not mutual))
    for e in range(count):
        if components > 1:
            components -= _join(leader, ends[e, 0], ends[e, 1])
    bridges = components - 1
    while components > 1:
        exits = _shortest_exits(tile(x), x, leader)
        for g in range(n):
            if exits[g, 0] < np.inf and _join(leader, np.int32(exits[g, 1]), np.int32(exits[g, 2])):
                ends[count, 0], ends[count, 1] = exits[g, 1], exits[g, 2]
                squared[count] = exits[g, 0]
                count, components = count + 1, components - 1
    return _both_ways(n, ends, squared[:count], bridges)
