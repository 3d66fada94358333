"""Wide rows along a few principal axes of the nodes, to rule out panels at a fraction of the cost.

A projection makes no distance longer, so a node whose sketch is too far from a row's is too far
itself. Images and spectra keep most of their distances in a few axes.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.arrays import first_numbers
from hisosom_cli.neighbors.axes import main_subspace
from hisosom_cli.neighbors.jit import kernel, outlined
from hisosom_cli.neighbors.screen.dots import NODE_LEVELS, PANEL, ROWS
from hisosom_cli.neighbors.screen.estimate import (
    RowEstimates,
    estimate,
    estimate_from,
    new_estimates,
)
from hisosom_cli.neighbors.screen.quantise import (
    ERROR,
    NORM,
    ROW_LEVELS,
    SCALE,
    ZERO,
    NodeCodes,
    RowCodes,
    interleave,
    quantise,
)
from hisosom_cli.neighbors.screen.shortlist import within_any_reach

AXES = PANEL  # one panel of `byte_dots` projects a row on them all
FEWEST_COLUMNS = 5 * AXES  # with fewer, the sketch's screen costs about what it saves
LEAST_SHARE = 0.6  # of the nodes' variance; a sketch that holds less rules out next to nothing
# The axes are found roughly, since that is paid for in every process that searches.
SAMPLED_NODES, SUBSPACE_STEPS = 192, 3


class Sketch(NamedTuple):
    """The axes, and the nodes' coordinates along them, both in bytes."""

    axes: NodeCodes  # empty for no sketch
    nodes: NodeCodes


@kernel
def project_codes(rows: RowCodes, axes: NodeCodes, levels: int) -> RowCodes:
    """Project rounded rows on the axes and round them again. The errors of both steps add up."""
    n, first = len(rows.codes), first_numbers(np.int64(1))
    block, along = new_estimates(np.int64(ROWS), np.int64(1)), np.empty((n, AXES), np.float32)
    for start in range(0, n, ROWS):
        for r in range(estimate_from(start, rows, axes, first, block)):
            for axis in range(AXES):
                along[start + r, axis] = block.estimates[r, axis]
    codes = quantise(along, first_numbers(n), np.zeros(AXES, np.float32), levels)
    for i in range(n):
        codes.stats[i, ERROR] += rows.stats[i, ERROR]
    return codes


def no_sketch(like: NodeCodes) -> Sketch:
    """Return an empty sketch, since a kernel would be compiled again for None."""
    empty = like._replace(ids=like.ids[:0])
    return Sketch(empty, empty)


def make_sketch(x: np.ndarray, ids: np.ndarray, centre: np.ndarray) -> Sketch | None:
    """Sketch the nodes `x[ids]` if that would pay. Poor axes cost time, but change no answer."""
    if x.shape[1] < FEWEST_COLUMNS:
        return None
    some = x[ids[:: -(-len(ids) // SAMPLED_NODES)]] - centre[: x.shape[1]].astype(np.float64)
    some /= np.maximum(np.abs(some).max(axis=1, keepdims=True), np.finfo(float).tiny)
    # Each now counts alike, so that a few huge nodes do not take all the axes.
    basis = main_subspace(some, AXES, steps=SUBSPACE_STEPS)
    if not np.square(some @ basis).sum() > LEAST_SHARE * np.square(some).sum():
        return None
    vectors = np.ascontiguousarray(basis.T, x.dtype)
    every = np.arange(AXES)
    rounded = quantise(vectors, every, np.zeros_like(centre), NODE_LEVELS)
    # Rounded, the axes are no longer orthonormal, so they are shrunk until they stretch nothing.
    matrix = (rounded.codes - float(ZERO)) * rounded.stats[:, [SCALE]]
    stretch = 1.0001 * np.linalg.eigvalsh(matrix @ matrix.T)[-1] ** 0.5
    axes = interleave(rounded, every, False)
    axes.stats[SCALE] /= -2 * stretch  # an estimate is the NORM less twice the dot product
    axes.stats[NORM] = 0
    nodes = project_codes(quantise(x, ids, centre, ROW_LEVELS), axes, NODE_LEVELS)
    return Sketch(axes, interleave(nodes, ids, False))


@outlined
def within_reach(
    rows: RowCodes,
    count: int,
    nodes: NodeCodes,
    panels: np.ndarray,
    block: RowEstimates,
    reach: np.ndarray,
) -> int:
    """Keep at the front of `panels` those that may hold a node within some row's `reach`."""
    estimate(rows, count, nodes, panels, np.int64(0), block)
    kept = 0
    for slot in range(len(panels)):
        panel = panels[np.uint64(kept)] = panels[slot]
        kept += within_any_reach(rows, count, nodes, block, reach, (panel, slot)) != 0
    return kept
