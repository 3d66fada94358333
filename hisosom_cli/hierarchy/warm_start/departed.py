"""Rows that have left the data leave the model too, from its sample and from its nodes."""

from functools import partial

import numpy as np

from hisosom_cli.hierarchy.privacy import ROUNDING, is_one_row
from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.streams.rows import RowSource
from hisosom_cli.streams.workers import Workers


def _fingerprints(x: np.ndarray) -> np.ndarray:
    """Hash each row's bits, as a sum of its words times random odd numbers."""
    words = np.ascontiguousarray(x).view(np.uint32)
    return words @ (np.random.default_rng(0).integers(1 << 62, size=words.shape[1]) | 1)


def _found_in_block(
    rows: RowSource, sample: np.ndarray, prints: np.ndarray, index: int
) -> np.ndarray:
    """Return the sample's rows that a block has. The sample had its gaps filled."""
    x = rows.block(index).x
    found = np.isin(prints, _fingerprints(x))
    if len(partial_rows := x[np.isnan(x).any(axis=1)]):
        node, distance = NodeIndex(sample).nearest(partial_rows, 1)
        found[node[distance == 0]] = True
    return np.flatnonzero(found)


def still_present(sample: np.ndarray, rows: RowSource, workers: Workers) -> np.ndarray:
    """Mark the rows of an old sample that are still in the data."""
    task, present = (
        partial(_found_in_block, rows, sample, _fingerprints(sample)),
        np.zeros(len(sample), bool),
    )
    for found in workers.map(task, range(rows.n_blocks), "finding the sample"):
        present[found] = True
    return present


def places_in(sample: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Mark the rows of a sample that are among `x`."""
    return np.isin(_fingerprints(sample), _fingerprints(x))


def leave_departed_rows(old: Nodes, rows: np.ndarray, power: float) -> np.ndarray:
    """Return the root's vectors. One that was a row which has gone takes its nearest rows' mean."""
    x, single = old.x.astype(rows.dtype), np.flatnonzero(is_one_row(old, power) & (old.hits > 0))
    if len(single):
        present = np.nan_to_num(rows)
        near, distance = NodeIndex(present).nearest(x[single], min(3, len(rows)))
        gone = distance[:, 0] ** 2 > 4 * old.noise[single] + ROUNDING * power
        x[single[gone]] = present[near[gone]].mean(axis=1)
    return x
