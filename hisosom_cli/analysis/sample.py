"""The rows that clusters, scores and fills are calibrated on."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference

MOST_STAND_INS = 5000
MOST_CELLS = 1 << 21  # several float64 copies are made
FEWEST_ROWS = 200  # however wide they are


def sample_of(tree: Tree, reference: Reference | None) -> Reference:
    """The reference in float64 and in random order, with weights whose mean is 1.

    In a model without rows, some of the deepest nodes stand in for them.
    """
    most = max(FEWEST_ROWS, MOST_CELLS // tree.nodes.x.shape[1])
    if reference is None:
        ids = tree.at_level(tree.depth)
        most = min(most, MOST_STAND_INS)
        ids = np.random.default_rng(0).permutation(ids[tree.nodes.mass[ids] > 0])[:most]
        reference = Reference(tree.nodes.x[ids], tree.nodes.mass[ids], np.zeros(len(ids), bool))
    x, weight, held_out = reference
    weight = weight.astype(np.float64) if len(weight) else np.ones(len(x))
    usable = np.flatnonzero((weight > 0) & ~np.isnan(x).all(axis=1))
    usable = np.random.default_rng(0).permutation(usable)[:most]
    weight = weight[usable]
    return Reference(x[usable].astype(np.float64), weight / weight.mean(), held_out[usable])


def known_mean(x: np.ndarray) -> np.ndarray:
    """Each column's mean over its known cells; 0 if it has none."""
    return np.nansum(x, axis=0) / np.maximum(1, np.sum(~np.isnan(x), axis=0))
