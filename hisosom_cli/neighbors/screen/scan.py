"""Screen nodes for a block of rows at a time, and measure the shortlists in floats."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.grouping import first_numbers
from hisosom_cli.neighbors.jit import inner, kernel, leaf, outlined
from hisosom_cli.neighbors.matches import Best, Matches, clear, new_best, offer, worst, write
from hisosom_cli.neighbors.screen.dots import ROWS
from hisosom_cli.neighbors.screen.estimate import MOST_PANELS, Block, estimate, new_block
from hisosom_cli.neighbors.screen.quantise import NodeCodes, RowCodes
from hisosom_cli.neighbors.screen.shortlist import (
    SORTED_COLUMNS,
    Shortlists,
    new_shortlists,
    shortlist,
)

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
    return Room(block, new_shortlists(block), new_best(size, k))


@outlined
def search_panels(pair: Pair, count: int, panels: np.ndarray, room: Room, measure: bool) -> None:
    """Offer the nodes of `panels` to the block's first `count` rows.

    Without `measure`, a row that has one candidate gets it at distance 0.
    """
    (block, lists, best), narrow = room, pair.x.shape[1] < SORTED_COLUMNS
    for start in range(0, len(panels), MOST_PANELS):
        some = panels[start : start + MOST_PANELS]
        for r in range(count):
            lists.reach[r] = np.sqrt(worst(best, r))
        estimate(pair.row_codes, count, pair.node_codes, some, block)
        shortlist(pair.row_codes, count, pair.node_codes, some, block, best.k, lists)
        for r in range(count):
            i, first, end = pair.ids[np.uint64(block.rows[r])], lists.ends[r], lists.ends[r + 1]
            needed = measure or end - first > 1
            for s in range(np.uint64(first), np.uint64(end)):
                if narrow or lists.floor[s] <= worst(best, r):
                    j = lists.node[s]
                    offer(best, r, j, squared_distance(pair.x, i, pair.nodes, j) if needed else 0.0)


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
        search_panels(pair, count, panels, room, measure)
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
