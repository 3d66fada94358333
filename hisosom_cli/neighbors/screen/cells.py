"""Rule out whole groups of nodes before they are screened.

The nodes are grouped into cells, each with a centre and a radius. Rows are taken in the order of
their nearest cells, and search those first. After that, the triangle inequality rules out a cell
whose centre lies farther from a row than its radius plus the row's k-th distance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.grouping import first_numbers, group
from hisosom_cli.neighbors.jit import kernel, leaf, outlined
from hisosom_cli.neighbors.matches import Matches, worst, write
from hisosom_cli.neighbors.screen.dots import PANEL, ROWS
from hisosom_cli.neighbors.screen.estimate import MOST_PANELS, estimate
from hisosom_cli.neighbors.screen.quantise import ERROR, NodeCodes, RowCodes
from hisosom_cli.neighbors.screen.scan import Pair, Room, new_room, search_panels, start_block
from hisosom_cli.neighbors.screen.shortlist import may_lie_in, norm_bounds
from hisosom_cli.neighbors.simd import lowest_bit

SAMPLED_PER_CELL = 32  # nodes that place the centres, by one step of k-means

# From points and rows, the nearest point of each row.
Nearest = Callable[[np.ndarray, np.ndarray], Matches]


class Cells(NamedTuple):
    """Cell c holds the nodes `ids[offsets[c]:offsets[c + 1]]`."""

    ids: np.ndarray
    offsets: np.ndarray
    centres: np.ndarray
    radii: np.ndarray


def cell_count(nodes: int) -> int:
    """So many that a row spends about as long on the centres as on the few cells that it needs."""
    return min(int(2 * nodes**0.5), MOST_PANELS * PANEL)


def _tour(points: np.ndarray) -> list[int]:
    """An order that always steps to the nearest point left, so that a panel's cells are near."""
    points = points - np.median(points, axis=0).astype(np.float64)
    norms, order = np.square(points).sum(axis=1), [0]
    scores = norms - 2 * points @ points.T
    for _ in range(len(points) - 1):
        scores[:, order[-1]] = np.inf
        order.append(int(scores[order[-1]].argmin()))
    return order


def make_cells(x: np.ndarray, ids: np.ndarray, nearest: Nearest) -> Cells:
    """Group the nodes `x[ids]`. How well this goes changes a search's time, never its answer."""
    count, rng = cell_count(len(ids)), np.random.default_rng(0)
    sample = x[rng.choice(ids, min(len(ids), SAMPLED_PER_CELL * count), replace=False)]
    order, offsets = group(nearest(sample[:count], sample).node[:, 0].astype(np.int64), count)
    sizes, starts = np.diff(offsets), offsets[:-1]
    sums = np.add.reduceat(sample[order], starts[sizes > 0], dtype=np.float64)
    centres = (sums / sizes[sizes > 0, None]).astype(x.dtype)
    centres = centres[_tour(centres)]
    found = nearest(centres, x[ids])
    home, radii = found.node[:, 0].astype(np.int64), np.zeros(len(centres))
    np.maximum.at(radii, home, found.distance[:, 0])
    order, offsets = group(home, len(centres))
    return Cells(ids[order], offsets, centres, radii)


def as_balls(centres: NodeCodes, radii: np.ndarray) -> NodeCodes:
    """Centres whose error includes the radius: one may lie in a ball if any of its nodes may."""
    facts = centres.facts.copy()
    with np.errstate(over="ignore"):
        facts[ERROR, : len(radii)] += (1.001 * radii).astype(np.float32)
    return centres._replace(facts=facts)


class _Route(NamedTuple):
    """The cells, and which of their panels a block of rows has to screen."""

    balls: NodeCodes
    ball_panels: np.ndarray  # all of them
    offsets: np.ndarray
    listed_by: np.ndarray  # the last block that listed each panel
    panels: np.ndarray  # the list


@leaf
def _list(route: _Route, listed: int, block: int, first: int, end: int) -> int:
    """Add the panels of the nodes at the places `first:end`, if new. Returns the list's length."""
    for panel in range(np.uint64(first // PANEL), np.uint64(-(-end // PANEL))):
        route.panels[np.uint64(listed)] = panel
        listed += route.listed_by[panel] != block
        route.listed_by[panel] = block
    return listed


@leaf
def _list_reachable(rows: RowCodes, count: int, route: _Route, room: Room, number: int) -> int:
    """List the panels of each cell that may hold a better match for a row of the block."""
    block, listed = room.block, 0
    estimate(rows, count, route.balls, route.ball_panels, block)
    for r in range(count):
        room.lists.reach[r] = np.sqrt(worst(room.best, r)) + rows.facts[block.rows[r], ERROR]
    for panel in route.ball_panels:
        bits = 0
        for r in range(count):
            ball = room.lists.reach[r], norm_bounds(rows, block.rows[r])[0]
            start = r * block.estimates.shape[1] + panel * PANEL
            bits |= may_lie_in(ball, block, start, route.balls, panel)
        while bits:
            cell, bits = panel * PANEL + lowest_bit(bits), bits & (bits - 1)
            listed = _list(route, listed, number, route.offsets[cell], route.offsets[cell + 1])
    return listed


@outlined
def _scan_blocks(
    pair: Pair, order: np.ndarray, home: np.ndarray, route: _Route, room: Room, found: Matches
) -> int:
    k, nodes, screened = room.best.k, len(pair.node_codes.ids), 0
    for start in range(0, len(order), ROWS):
        count, listed = start_block(order, start, room), 0
        for r in range(count):  # with the nodes on either side, in case a cell has fewer than k
            cell = home[room.block.rows[r]]
            first, end = max(0, route.offsets[cell] - k), min(nodes, route.offsets[cell + 1] + k)
            listed = _list(route, listed, start, first, end)
        search_panels(pair, count, route.panels[:listed], room, np.bool_(True))
        more = _list_reachable(pair.row_codes, count, route, room, start)
        search_panels(pair, count, route.panels[:more], room, np.bool_(True))
        screened += count * (listed + more)
        for r in range(count):
            write(room.best, r, found, room.block.rows[r])
    return screened


@kernel
def scan_cells(
    pair: Pair,
    order: np.ndarray,
    home: np.ndarray,
    balls: NodeCodes,
    offsets: np.ndarray,
    found: Matches,
) -> float:
    """As `scan`, for rows whose nearest cells are `home`. Returns the share of nodes screened."""
    count = len(pair.node_codes.panel_error)
    listed_by, panels = np.full(count, -1), np.empty(count + 1, np.int64)
    route = _Route(balls, first_numbers(len(balls.panel_error)), offsets, listed_by, panels)
    room = new_room(np.int64(ROWS), count, found.node.shape[1])
    return _scan_blocks(pair, order, home, route, room, found) / (count * len(order))
