"""A search's answer, and the lists of each row's k best nodes so far that lead to it.

Ties go to the lower id, so the result does not depend on the order in which nodes are offered.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.simd import LANES, if_precedes, load, shift_in, splat, store

LONGEST_SORTED = 128  # past this many matches, shifting them aside costs more than a heap does
SQUARED, NODE = range(2)


class Matches(NamedTuple):
    """Best first. Node -1 with distance NaN means no answer, as for a row with nothing known."""

    node: np.ndarray  # (n, k)
    distance: np.ndarray  # (n, k); squared while a kernel fills it


class Best(NamedTuple):
    """The lists of a few rows. The worst match is in place k - 1; empty places are infinite.

    A short list is sorted. A long one is a binary heap, laid out backwards.
    """

    lists: np.ndarray  # (rows, 2, k padded to 16) float64: SQUARED distances, and NODE ids
    k: int


def no_matches(n: int, k: int) -> Matches:
    return Matches(np.full((n, k), -1), np.full((n, k), np.nan))


@inner
def new_best(rows: int, k: int) -> Best:
    return Best(np.empty((rows, 2, -(-k // LANES) * LANES)), k)


@leaf
def clear(best: Best, r: int) -> None:
    size = 2 * best.lists.shape[2]
    for at in range(r * size, (r + 1) * size, LANES):
        store(best.lists, at, splat(best.lists, np.inf))


@leaf
def worst(best: Best, r: int) -> float:
    """The squared distance that a candidate has to beat."""
    return best.lists[np.uint64(r), SQUARED, np.uint64(best.k - 1)]


@leaf
def _precedes(squared: float, node: float, other_squared: float, other: float) -> bool:
    return (squared < other_squared) | ((squared == other_squared) & (node < other))


@outlined
def _replace_worst(lists: np.ndarray, r: int, k: int, size: int, value: float, node: float) -> None:
    """In a heap of `size` matches, whose place h, counted from 1, is at k - h."""
    squared, nodes, hole = lists[r, SQUARED], lists[r, NODE], 1
    while 2 * hole <= size:
        a, b = np.uint64(k - 2 * hole), np.uint64(k - min(2 * hole + 1, size))
        child = 2 * hole + _precedes(squared[a], nodes[a], squared[b], nodes[b])
        at, above = np.uint64(k - child), np.uint64(k - hole)
        if not _precedes(value, node, squared[at], nodes[at]):
            break
        squared[above], nodes[above], hole = squared[at], nodes[at], child
    squared[k - hole], nodes[k - hole] = value, node


@leaf
def offer(best: Best, r: int, node: int, squared: float) -> None:
    """Keep a candidate if it is among row r's best. A short list takes no branch on that."""
    (lists, k), width = best, best.lists.shape[2]
    if k > LONGEST_SORTED:
        if _precedes(squared, node, worst(best, r), lists[r, NODE, k - 1]):
            _replace_worst(lists, np.int64(r), k, k, np.float64(squared), np.float64(node))
        return
    new_value, new_id = splat(lists, squared), splat(lists, node)
    last_values, last_ids = new_value, new_id
    for at in range(2 * r * width, (2 * r + 1) * width, LANES):
        values, ids = load(lists, at), load(lists, at + width)
        order = new_value, new_id, values, ids
        # Each place that the candidate precedes takes the later of it and the place before.
        later_values, later_ids = (
            if_precedes(order, values, new_value),
            if_precedes(order, ids, new_id),
        )
        store(lists, at, if_precedes(order, shift_in(last_values, later_values), values))
        store(lists, at + width, if_precedes(order, shift_in(last_ids, later_ids), ids))
        last_values, last_ids = later_values, later_ids


@outlined
def _sort_heap(lists: np.ndarray, r: int, k: int) -> None:
    squared, nodes = lists[r, SQUARED], lists[r, NODE]
    for at in range(k - 1):  # the worst goes to the front, as the heap gives up that place
        value, node = squared[at], nodes[at]
        squared[at], nodes[at] = squared[k - 1], nodes[k - 1]
        _replace_worst(lists, r, k, k - 1 - at, value, node)
    for at in range(k // 2):
        nodes[at], nodes[k - 1 - at] = nodes[k - 1 - at], nodes[at]
        squared[at], squared[k - 1 - at] = squared[k - 1 - at], squared[at]


@leaf
def write(best: Best, r: int, found: Matches, i: int) -> None:
    """List r, after its last offer, as row i of `found`. An empty place gives node -1."""
    if best.k > LONGEST_SORTED:
        _sort_heap(best.lists, np.int64(r), best.k)
    for rank in range(best.k):
        node = best.lists[np.uint64(r), NODE, rank]
        found.node[np.uint64(i), rank] = np.int64(node if node < np.inf else -1.0)
        found.distance[np.uint64(i), rank] = best.lists[np.uint64(r), SQUARED, rank]
