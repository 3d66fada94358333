"""Screen nodes for a block of rows at a time, and measure the shortlists in floats."""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.distance import squared_distance, squared_without_gaps
from hisosom_cli.neighbors.jit import inner, kernel, leaf, outlined
from hisosom_cli.neighbors.matches import (
    NODE,
    BestLists,
    Matches,
    clear,
    new_best,
    offer,
    take_offers,
    worst,
    write,
)
from hisosom_cli.neighbors.screen.dots import ROWS
from hisosom_cli.neighbors.screen.estimate import MOST_PANELS, RowEstimates, estimate, new_estimates
from hisosom_cli.neighbors.screen.quantise import HAS_GAPS, NodeCodes, RowCodes
from hisosom_cli.neighbors.screen.shortlist import (
    FINITE,
    Shortlists,
    first_lanes,
    new_shortlists,
    shortlist,
)
from hisosom_cli.neighbors.simd import LANES, less_bits, load, lowest_bit, prefetch, splat

# More rows at a time share the cost of the calls and of reading the nodes, but their estimates
# crowd the cache. They pay for rows that have this many columns for each panel of nodes.
MOST_ROWS = 32
COLUMNS_PER_PANEL = 2


class ScreenInput(NamedTuple):
    """The two sides of a search, in floats and in bytes."""

    x: np.ndarray
    ids: np.ndarray  # row i of the search is x[ids[i]]
    row_codes: RowCodes
    nodes: np.ndarray
    node_codes: NodeCodes


class ScreenWorkspace(NamedTuple):
    """The working memory of one block of rows."""

    block: RowEstimates
    lists: Shortlists
    best: BestLists


@inner
def new_workspace(size: int, panels: int, k: int) -> ScreenWorkspace:
    """Allocate the working memory for `size` rows, that many `panels` and `k` matches."""
    block = new_estimates(size, panels)
    return ScreenWorkspace(
        block, new_shortlists(block), new_best(size, k, block.estimates.shape[1])
    )


@leaf
def _measure(given: ScreenInput, r: int, workspace: ScreenWorkspace, floors: Any) -> None:
    """Offer row r the candidates whose floors are above the first of `floors`, up to the second."""
    block, lists, best = workspace
    low, high = splat(lists.floor, floors[0]), splat(lists.floor, floors[1])
    i, end, count = given.ids[np.uint64(block.rows[r])], lists.ends[r + 1], 0
    has_gaps = given.row_codes.stats[np.uint64(block.rows[r]), HAS_GAPS] > 0
    for at in range(lists.ends[r], end, LANES):
        some = load(lists.floor, at)
        bits = first_lanes(end - at) & less_bits(low, some) & ~less_bits(high, some)
        while bits:
            j = given.node_codes.ids[np.uint64(lists.place[np.uint64(at + lowest_bit(bits))])]
            offer(best, count, j, np.float64(0))
            prefetch(given.nodes, j * given.nodes.shape[1])
            bits, count = bits & (bits - 1), count + 1
    for s in range(count):
        j, following = (
            np.int64(best.offers[NODE, s]),
            np.int64(best.offers[NODE, min(s + 1, count - 1)]),
        )
        if has_gaps:
            offer(best, s, j, squared_distance(given.x, i, given.nodes, j))
        else:
            offer(best, s, j, squared_without_gaps(given.x, i, given.nodes, j, following))
    take_offers(best, r, count)


@outlined
def search_panels(
    given: ScreenInput,
    count: int,
    panels: np.ndarray,
    done: int,
    workspace: ScreenWorkspace,
) -> None:
    """Offer the nodes of `panels`, of which `done` are estimated, to the block's first rows."""
    block, lists, best = workspace
    for start in range(0, len(panels), MOST_PANELS):
        some = panels[start : start + MOST_PANELS]
        for r in range(count):
            lists.reach[r] = np.sqrt(worst(best, r))
        estimate(given.row_codes, count, given.node_codes, some, 0 if start else done, block)
        shortlist(given.row_codes, count, given.node_codes, some, block, best.k, lists)
        # The likeliest k go first. Their true distances then rule out most of the others.
        for turn in range(2):
            for r in range(count):
                split, limit = lists.likeliest[r], np.float32(min(worst(best, r), FINITE))
                if split < FINITE or not turn:
                    floors = (split, limit) if turn else (np.float32(-1), split)
                    _measure(given, r, workspace, floors)


@leaf
def start_block(order: np.ndarray, start: int, workspace: ScreenWorkspace) -> int:
    """Put the next rows of `order` in the block, with no matches yet, and count them."""
    count = min(len(workspace.block.rows), len(order) - start)
    for r in range(count):
        workspace.block.rows[r] = order[np.uint64(start + r)]
        clear(workspace.best, r)
    return count


@outlined
def _scan_blocks(
    given: ScreenInput,
    order: np.ndarray,
    panels: np.ndarray,
    workspace: ScreenWorkspace,
    found: Matches,
) -> None:
    """Search all `panels` for each block of rows in turn."""
    for start in range(0, len(order), len(workspace.block.rows)):
        count = start_block(order, start, workspace)
        search_panels(given, count, panels, np.int64(0), workspace)
        for r in range(count):
            write(workspace.best, r, found, workspace.block.rows[r])


@kernel
def scan(given: ScreenInput, order: np.ndarray, found: Matches) -> None:
    """Find the nearest among all nodes for the rows in `order`."""
    panels = first_numbers(len(given.node_codes.panel_error))
    size = MOST_ROWS if len(panels) * COLUMNS_PER_PANEL <= given.x.shape[1] else ROWS
    workspace = new_workspace(size, len(panels), found.node.shape[1])
    _scan_blocks(given, order, panels, workspace, found)
