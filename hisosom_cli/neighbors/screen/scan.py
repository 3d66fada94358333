"""Screen nodes for a block of rows at a time, and measure the shortlists in floats."""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import inner, kernel, leaf, outlined
from hisosom_cli.neighbors.matches import (
    Best,
    Matches,
    clear,
    new_best,
    offer,
    take_offers,
    worst,
    write,
)
from hisosom_cli.neighbors.screen.dots import ROWS
from hisosom_cli.neighbors.screen.estimate import MOST_PANELS, Block, estimate, new_block
from hisosom_cli.neighbors.screen.quantise import NodeCodes, RowCodes
from hisosom_cli.neighbors.screen.shortlist import (
    FINITE,
    Shortlists,
    first_lanes,
    new_shortlists,
    shortlist,
)
from hisosom_cli.neighbors.simd import LANES, less_bits, load, lowest_bit, splat

# More rows at a time share the cost of the calls and of reading the nodes, but their estimates
# crowd the cache. They pay for rows that have this many columns for each panel of nodes.
MOST_ROWS = 32
COLUMNS_PER_PANEL = 2


class Pair(NamedTuple):
    """The two sides of a search, in floats and in bytes."""

    x: np.ndarray
    ids: np.ndarray  # row i of the search is x[ids[i]]
    row_codes: RowCodes
    nodes: np.ndarray
    node_codes: NodeCodes


class Room(NamedTuple):
    """All that one block of rows needs."""

    block: Block
    lists: Shortlists
    best: Best


@inner
def new_room(size: int, panels: int, k: int) -> Room:
    block = new_block(size, panels)
    return Room(block, new_shortlists(block), new_best(size, k, block.estimates.shape[1]))


@leaf
def _measure(pair: Pair, r: int, room: Room, floors: Any, needed: bool) -> None:
    """Offer row r the candidates whose floors are above the first of `floors`, up to the second."""
    block, lists, best = room
    low, high = splat(lists.floor, floors[0]), splat(lists.floor, floors[1])
    i, end, count = pair.ids[np.uint64(block.rows[r])], lists.ends[r + 1], 0
    for at in range(lists.ends[r], end, LANES):
        some = load(lists.floor, at)
        bits = first_lanes(end - at) & less_bits(low, some) & ~less_bits(high, some)
        while bits:
            place = np.uint64(lists.place[np.uint64(at + lowest_bit(bits))])
            lists.slots[np.uint64(count)] = pair.node_codes.ids[place]
            bits, count = bits & (bits - 1), count + 1
    for s in range(count):
        j = lists.slots[s]
        offer(best, s, j, squared_distance(pair.x, i, pair.nodes, j) if needed else 0.0)
    take_offers(best, r, count)


@outlined
def search_panels(
    pair: Pair, count: int, panels: np.ndarray, done: int, room: Room, measure: bool
) -> None:
    """Offer the nodes of `panels`, of which `done` are estimated, to the block's first rows.

    Without `measure`, a row that has one candidate gets it at distance 0.
    """
    block, lists, best = room
    for start in range(0, len(panels), MOST_PANELS):
        some = panels[start : start + MOST_PANELS]
        for r in range(count):
            lists.reach[r] = np.sqrt(worst(best, r))
        estimate(pair.row_codes, count, pair.node_codes, some, 0 if start else done, block)
        shortlist(pair.row_codes, count, pair.node_codes, some, block, best.k, lists)
        # The likeliest k go first. Their true distances then rule out most of the others.
        for turn in range(2):
            for r in range(count):
                split, limit = lists.likeliest[r], np.float32(min(worst(best, r), FINITE))
                if split < FINITE or not turn:
                    floors = (split, limit) if turn else (np.float32(-1), split)
                    _measure(pair, r, room, floors, measure or lists.kept[r] > 1)


@leaf
def start_block(order: np.ndarray, start: int, room: Room) -> int:
    """Put the next rows of `order` in the block, with no matches yet, and count them."""
    count = min(len(room.block.rows), len(order) - start)
    for r in range(count):
        room.block.rows[r] = order[np.uint64(start + r)]
        clear(room.best, r)
    return count


@outlined
def _scan_blocks(
    pair: Pair, order: np.ndarray, panels: np.ndarray, room: Room, found: Matches, measure: bool
) -> None:
    for start in range(0, len(order), len(room.block.rows)):
        count = start_block(order, start, room)
        search_panels(pair, count, panels, np.int64(0), room, measure)
        for r in range(count):
            write(room.best, r, found, room.block.rows[r])


@kernel
def scan(pair: Pair, order: np.ndarray, found: Matches, measure: bool) -> None:
    """Find the nearest among all nodes for the rows in `order`.

    Without `measure`, k is 1 and the distances mean nothing.
    """
    panels = first_numbers(len(pair.node_codes.panel_error))
    size = MOST_ROWS if len(panels) * COLUMNS_PER_PANEL <= pair.x.shape[1] else ROWS
    room = new_room(size, len(panels), found.node.shape[1])
    _scan_blocks(pair, order, panels, room, found, measure or len(panels) > MOST_PANELS)
