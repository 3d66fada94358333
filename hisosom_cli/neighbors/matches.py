"""A search's answer, and the lists of each row's k best nodes so far that lead to it.

Ties go to the lower id, so the result does not depend on the order in which nodes are offered.
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, leaf, outlined
from hisosom_cli.neighbors.simd import LANES, if_precedes, load, load_one, shift_in, splat, store

# A list keeps its squared distances and its node ids in these two rows.
SQUARED, NODE = range(2)


class Matches(NamedTuple):
    """Each row's nearest nodes, best first. Node -1 with distance NaN means no answer."""

    node: np.ndarray  # (n, k)
    distance: np.ndarray  # (n, k); squared while a kernel fills it


class BestLists(NamedTuple):
    """The sorted lists of a few rows, in which empty places are infinite.

    A list of up to 16 is one vector, and takes each offer at once. A longer one lets offers wait
    behind it, and merges them in when there are enough: the time grows as k log k.
    """

    lists: np.ndarray  # (rows, 2, 16 or 2 k + 16) float64: SQUARED distances, and NODE ids
    k: int
    offers: np.ndarray  # (2, room) float64: SQUARED and NODE of candidates for one of the lists
    waiting: np.ndarray  # (rows,): how many offers wait behind each long list
    spare: np.ndarray  # room for merging


def no_matches(n: int, k: int) -> Matches:
    """Return `k` empty matches for each of `n` rows."""
    return Matches(np.full((n, k), -1), np.full((n, k), np.nan))


@inner
def new_best(rows: int, k: int, most_offers: int) -> BestLists:
    """Allocate lists of length `k` for some rows, which take up to `most_offers` at a time."""
    lists = np.empty((rows + 1, 2, LANES if k <= LANES else 2 * k + LANES))
    return BestLists(
        lists[:rows], k, np.empty((2, most_offers)), np.zeros(rows, np.int64), lists[rows]
    )


@leaf
def clear(best: BestLists, r: int) -> None:
    """Empty the list of row r."""
    width = best.lists.shape[2]
    for at in range(2 * r * width, 2 * r * width + best.k, LANES):
        store(best.lists, at, splat(best.lists, np.inf))
        store(best.lists, at + width, splat(best.lists, np.inf))


@leaf
def worst(best: BestLists, r: int) -> float:
    """Return a squared distance beyond which no candidate is among row r's best."""
    return best.lists[np.uint64(r), SQUARED, np.uint64(best.k - 1)]


@leaf
def offer(best: BestLists, s: int, node: int, squared: float) -> None:
    """Make a candidate the s-th of the next `take_offers`."""
    best.offers[SQUARED, np.uint64(s)], best.offers[NODE, np.uint64(s)] = squared, node


@leaf
def _insert_sorted(places: Any, pairs: np.ndarray, first: int, end: int) -> Any:
    """Insert `pairs[:, first:end]` into 16 sorted `places`, which are (squared, node) vectors."""
    values, ids = places
    for s in range(first, end):
        value, node = load_one(pairs, s), load_one(pairs, pairs.shape[1] + s)
        order = value, node, values, ids
        # A place that the new match precedes takes the later of it and the match one place up.
        later_values, later_ids = if_precedes(order, values, value), if_precedes(order, ids, node)
        values = if_precedes(order, shift_in(value, later_values), values)
        ids = if_precedes(order, shift_in(node, later_ids), ids)
    return values, ids


@outlined
def _merge(source: np.ndarray, first: int, middle: int, end: int, out: np.ndarray) -> None:
    """Merge the sorted runs `first:middle` and `middle:end` of `source` to the same places."""
    a, b, at, one = np.uint64(first), np.uint64(middle), np.uint64(first), np.uint64(1)
    while a < np.uint64(middle) and b < np.uint64(end):
        left, right = source[SQUARED, a], source[SQUARED, b]
        second = (right < left) | ((right == left) & (source[NODE, b] < source[NODE, a]))
        taken = b if second else a
        out[SQUARED, at], out[NODE, at] = source[SQUARED, taken], source[NODE, taken]
        a, b, at = a + np.uint64(not second), b + np.uint64(second), at + one
    for rest in range(a if a < np.uint64(middle) else b, np.uint64(middle if a < middle else end)):
        out[SQUARED, at], out[NODE, at], at = source[SQUARED, rest], source[NODE, rest], at + one


@leaf
def _copy(source: np.ndarray, first: int, end: int, out: np.ndarray) -> None:
    """Copy the matches `first:end` of `source` to the same places of `out`."""
    for at in range(np.uint64(first), np.uint64(end)):
        out[SQUARED, at], out[NODE, at] = source[SQUARED, at], source[NODE, at]


@outlined
def _merge_waiting(best: BestLists, r: int) -> None:
    """Sort the offers behind a long list, 16 at a time and then by merging, and merge them in."""
    pairs, spare, k, end = best.lists[r], best.spare, best.k, best.k + best.waiting[r]
    empty = splat(pairs, np.inf)
    for first in range(k, end, LANES):
        values, ids = _insert_sorted((empty, empty), pairs, first, min(first + LANES, end))
        store(pairs, first, values)
        store(pairs, pairs.shape[1] + first, ids)
    run = LANES
    while k + run < end:
        for first in range(k, end, 2 * run):
            _merge(pairs, first, min(first + run, end), min(first + 2 * run, end), spare)
        _copy(spare, k, end, pairs)
        run *= 2
    _merge(pairs, np.int64(0), k, end, spare)
    _copy(spare, 0, k, pairs)
    best.waiting[r] = 0


@outlined
def _queue(best: BestLists, r: int, count: int) -> None:
    """Put the first `count` offers behind the long list r, and merge them in once k are waiting."""
    pairs, k = best.lists[r], best.k
    for s in range(count):
        at, squared = np.uint64(k + best.waiting[r]), best.offers[SQUARED, s]
        pairs[SQUARED, at], pairs[NODE, at] = squared, best.offers[NODE, s]
        best.waiting[r] += squared <= pairs[SQUARED, np.uint64(k - 1)]
        if best.waiting[r] == k:
            _merge_waiting(best, r)


@leaf
def take_offers(best: BestLists, r: int, count: int) -> None:
    """Put the first `count` offers into list r, as far as they belong there."""
    if best.k > LANES:
        _queue(best, np.int64(r), np.int64(count))
        return
    places = load(best.lists, 2 * r * LANES), load(best.lists, (2 * r + 1) * LANES)
    values, ids = _insert_sorted(places, best.offers, 0, count)
    store(best.lists, 2 * r * LANES, values)
    store(best.lists, (2 * r + 1) * LANES, ids)


@leaf
def write(best: BestLists, r: int, found: Matches, i: int) -> None:
    """Write list r, after its last offer, as row i of `found`. An empty place gives node -1."""
    if best.waiting[np.uint64(r)]:
        _merge_waiting(best, np.int64(r))
    for rank in range(best.k):
        node = best.lists[np.uint64(r), NODE, rank]
        found.node[np.uint64(i), rank] = np.int64(node if node < np.inf else -1.0)
        found.distance[np.uint64(i), rank] = best.lists[np.uint64(r), SQUARED, rank]
