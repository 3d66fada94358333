"""The rows that clusters, scores, fills and probabilities are calibrated on."""

import numpy as np

from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.sequence import is_sequence

MOST_STAND_INS = 5000  # nodes are smoother than rows, so more of them add little
MOST_CELLS = 1 << 21  # several float64 copies are made
FEWEST_ROWS = 200  # however wide they are
SAMPLE_COPIES, COVARIANCES = 11, 5  # held at the peak, as measured on 8 to 2,000 columns
SCORE_COPIES = 16  # scores keep a fit for each fold
STRETCH_COPIES = 9  # and one for each stretch, if the rows are in sequence


def sample_of(tree: Tree, reference: Reference | None) -> Reference:
    """Return the reference in float64 and in random order, with weights whose mean is 1.

    In a model without rows, some of the deepest nodes stand in for them.
    """
    most = max(FEWEST_ROWS, MOST_CELLS // tree.nodes.x.shape[1])
    if reference is None:
        ids = tree.at_level(tree.depth)
        most = min(most, MOST_STAND_INS)
        ids = np.random.default_rng(0).permutation(ids[tree.nodes.mass[ids] > 0])[:most]
        reference = Reference(tree.nodes.x[ids], tree.nodes.mass[ids], np.zeros(len(ids), bool))
    usable = np.flatnonzero((reference.weight > 0) & ~np.isnan(reference.x).all(axis=1))
    sample = reference.take(np.random.default_rng(0).permutation(usable)[:most])
    return sample._replace(
        x=sample.x.astype(np.float64), weight=sample.weight / sample.weight.mean(dtype=np.float64)
    )


def find_stretches(sample: Reference, count: int) -> np.ndarray | None:
    """Cut rows in sequence into `count` stretches, and return each row's. Others give None."""
    order = np.argsort(sample.row)
    if not is_sequence(len(order), lambda positions: sample.x[order[positions]]):
        return None
    return np.argsort(order) * count // len(order)


def known_mean(x: np.ndarray) -> np.ndarray:
    """Return each column's mean over its known cells, or 0 if it has none."""
    return np.nansum(x, axis=0) / np.maximum(1, np.sum(~np.isnan(x), axis=0))


def bytes_to_calibrate(
    tree: Tree, reference: Reference | None, classes: bool, scores: bool
) -> float:
    """Bound the peak of fitting fills to the sample, or a classifier or scores if so asked."""
    rows, width = (reference.x if reference else tree.nodes.x).shape
    cells = min(rows * width, max(MOST_CELLS, FEWEST_ROWS * width))
    copies = SCORE_COPIES if scores else SAMPLE_COPIES
    if scores and reference and find_stretches(reference, 1) is not None:
        copies += STRETCH_COPIES
    return 8.0 * (copies * cells + COVARIANCES * width**2 * classes)
