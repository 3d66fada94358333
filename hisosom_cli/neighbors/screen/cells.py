"""Rule out whole groups of nodes before they are screened.

The nodes are grouped into cells, each with a centre and a radius. Rows are taken in the order of
their nearest cells, whose nodes bound a row's k-th distance. The triangle inequality then rules out
a cell whose centre lies farther from the row than that distance plus the cell's radius. What is
left may be thinned by its `sketch`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers, group
from hisosom_cli.neighbors.jit import kernel, leaf, outlined
from hisosom_cli.neighbors.matches import Matches, write
from hisosom_cli.neighbors.screen.dots import PANEL, ROWS
from hisosom_cli.neighbors.screen.estimate import (
    MOST_PANELS,
    RowEstimates,
    estimate,
    estimate_from,
    new_estimates,
    pop_least,
)
from hisosom_cli.neighbors.screen.quantise import ERROR, ROW_LEVELS, NodeCodes, RowCodes
from hisosom_cli.neighbors.screen.scan import (
    ScreenInput,
    ScreenWorkspace,
    new_workspace,
    search_panels,
    start_block,
)
from hisosom_cli.neighbors.screen.shortlist import bound_reach, within_any_reach
from hisosom_cli.neighbors.screen.sketch import Sketch, project_codes, within_reach
from hisosom_cli.neighbors.simd import (
    lowest_bit,
)

SAMPLED_PER_CELL = 32  # nodes that place the centres, by one step of k-means


class NodeCells(NamedTuple):
    """Cell c holds the nodes `ids[offsets[c]:offsets[c + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray
    centres: np.ndarray
    radii: np.ndarray


def cell_count(nodes: int) -> int:
    """Return a number of cells at which a row spends as long on centres as on nodes."""
    return min(int(2 * nodes**0.5), MOST_PANELS * PANEL)


def _nearest_neighbour_tour(points: np.ndarray) -> list[int]:
    """Order points by always stepping to the nearest one left, so that a panel's cells are near."""
    points = points - np.median(points, axis=0).astype(np.float64)
    norms, order = np.square(points).sum(axis=1), [0]
    scores = norms - 2 * points @ points.T
    for _ in range(len(points) - 1):
        scores[:, order[-1]] = np.inf
        order.append(int(scores[order[-1]].argmin()))
    return order


def make_cells(x: np.ndarray, ids: np.ndarray, index: Callable[[np.ndarray], Any]) -> NodeCells:
    """Group the nodes `x[ids]`. How well this goes changes a search's time, never its answer.

    `index` is the class `NodeIndex`, which imports this module.
    """
    count, rng = cell_count(len(ids)), np.random.default_rng(0)
    sample = x[rng.choice(ids, min(len(ids), SAMPLED_PER_CELL * count), replace=False)]
    order, offsets = group(
        index(sample[:count]).nearest(sample, 1).node[:, 0].astype(np.int64), count
    )
    sizes, starts = np.diff(offsets), offsets[:-1]
    sums = np.add.reduceat(sample[order], starts[sizes > 0], dtype=np.float64)
    centres = (sums / sizes[sizes > 0, None]).astype(x.dtype)
    centres = centres[_nearest_neighbour_tour(centres)]
    found = index(centres).nearest(x[ids], 1)
    home, radii = found.node[:, 0].astype(np.int64), np.zeros(len(centres))
    np.maximum.at(radii, home, found.distance[:, 0])
    order, offsets = group(home, len(centres))
    return NodeCells(ids[order], offsets, centres, radii)


def as_balls(centres: NodeCodes, radii: np.ndarray) -> NodeCodes:
    """Add each cell's radius to its centre's error, so that the centre stands for all its nodes."""
    stats = centres.stats.copy()
    with np.errstate(over="ignore"):
        stats[ERROR, : len(radii)] += (1.001 * radii).astype(np.float32)
    return centres._replace(stats=stats)


class _CellWorkspace(NamedTuple):
    """The cells, and which of their panels a block of rows has to screen."""

    balls: NodeCodes
    ball_panels: np.ndarray  # all of them
    block: RowEstimates  # for the estimates of the balls, and of the sketches
    offsets: np.ndarray
    listed_by: np.ndarray  # the last block that listed each panel, by its first row plus 1
    panels: np.ndarray  # the list
    row_sketches: RowCodes  # empty if there are none
    node_sketches: NodeCodes


@leaf
def _list_panels(route: _CellWorkspace, listed: int, block: int, first: int, end: int) -> int:
    """Add the panels of the nodes at the places `first:end`, if new. Returns the list's length."""
    for panel in range(np.uint64(first // PANEL), np.uint64(-(-end // PANEL))):
        route.panels[np.uint64(listed)] = panel
        listed += route.listed_by[panel] != block
        route.listed_by[panel] = block
    return listed


@leaf
def _list_reachable(
    rows: RowCodes, count: int, route: _CellWorkspace, reach: np.ndarray, at: Any
) -> int:
    """Add the panels of each cell that may hold a node within some row's `reach`."""
    (listed, number), block = at, route.block
    estimate(rows, count, route.balls, route.ball_panels, np.int64(0), block)
    for panel in route.ball_panels:
        bits = within_any_reach(rows, count, route.balls, block, reach, (panel, panel))
        while bits:
            cell, bits = panel * PANEL + lowest_bit(bits), bits & (bits - 1)
            listed = _list_panels(
                route, listed, number, route.offsets[cell], route.offsets[cell + 1]
            )
    return listed


@outlined
def _scan_blocks(
    given: ScreenInput,
    order: np.ndarray,
    home: np.ndarray,
    route: _CellWorkspace,
    workspace: ScreenWorkspace,
    found: Matches,
) -> int:
    """Search for each block of rows in turn, and count the pairs of row and panel screened."""
    (block, lists, best), rows, nodes = workspace, given.row_codes, given.node_codes
    offsets, k, screened = route.offsets, best.k, 0
    for start in range(0, len(order), ROWS):
        count, listed = start_block(order, start, workspace), 0
        for r in range(count):  # with the nodes on either side, in case a cell has fewer than k
            cell, route.block.rows[r] = home[block.rows[r]], block.rows[r]
            first, end = max(0, offsets[cell] - k), min(len(nodes.ids), offsets[cell + 1] + k)
            listed = _list_panels(route, listed, start + 1, first, end)
        near = route.panels[: min(listed, MOST_PANELS)]
        estimate(rows, count, nodes, near, np.int64(0), block)
        bound_reach(rows, count, nodes, near, block, k, lists)
        listed = _list_reachable(rows, count, route, lists.reach, (listed, start + 1))
        if len(route.row_sketches.codes) and listed - len(near) <= MOST_PANELS:
            rest, sketches = route.panels[len(near) : listed], route.row_sketches
            kept = within_reach(
                sketches, count, route.node_sketches, rest, route.block, lists.reach
            )
            listed = len(near) + kept
        search_panels(given, count, route.panels[:listed], len(near), workspace)
        screened += count * listed
        for r in range(count):
            write(best, r, found, block.rows[r])
    return screened


@outlined
def _find_homes(rows: RowCodes, route: _CellWorkspace, home: np.ndarray) -> None:
    """Give each row the cell with the least estimate, which need not be the nearest."""
    block, panels = route.block, route.ball_panels
    for start in range(0, len(home), ROWS):
        for r in range(estimate_from(start, rows, route.balls, panels, block)):
            home[start + r] = pop_least(block, r, len(panels) * PANEL)[0]


@kernel
def scan_cells(
    given: ScreenInput,
    kind: np.ndarray,
    cells: tuple[NodeCodes, np.ndarray, Sketch],
    found: Matches,
) -> float:
    """Search as `scan` does, but skip cells. Returns the share of the nodes that were screened.

    Rows of `kind` 0 and 1 go in separate blocks, and those of kind -1 are left out. `cells` has
    the cells' balls, their offsets and the sketch.
    """
    (balls, offsets, sketch), size = cells, np.int64(ROWS)
    count, every = len(given.node_codes.panel_error), first_numbers(len(balls.panel_error))
    codes, block = given.row_codes, new_estimates(size, max(count, len(every)))
    if len(sketch.axes.ids):
        codes = project_codes(codes, sketch.axes, np.int64(ROW_LEVELS))
    else:
        codes = RowCodes(codes.codes[:0], codes.stats, codes.masks, codes.columns)
    lists = np.zeros((2, count + 1), np.int64)
    route = _CellWorkspace(balls, every, block, offsets, lists[0], lists[1], codes, sketch.nodes)
    # Rows are searched in the order of their cells, so that a block needs few.
    home, key = np.empty(len(kind), np.int64), np.empty(len(kind), np.int64)
    _find_homes(given.row_codes, route, home)
    for i in range(len(kind)):
        key[i] = kind[i] * len(offsets) + home[i]
    order = group(key, 2 * len(offsets))[0]
    workspace = new_workspace(size, count, found.node.shape[1])
    return _scan_blocks(given, order, home, route, workspace, found) / (count * len(order))
