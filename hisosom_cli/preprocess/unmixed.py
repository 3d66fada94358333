"""Rows as anomaly scores see them: scaled, but neither whitened nor reduced.

Whitening and principal axes fit the training rows better than any later row, so scores that were
calibrated behind them would raise too many alarms. The axes also hide what they miss.
"""

import numpy as np

from hisosom_cli.preprocess.cells import RowArray, dense, is_sparse
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import Whiten, apply_steps

MOST_COLUMNS = 512  # a score costs the square of the columns, so wider rows are folded to this many


def fold_columns(x: RowArray) -> np.ndarray:
    """Add column c of wide rows to column c mod `MOST_COLUMNS`, with a random sign.

    This is the count sketch (Charikar and others, 2002), which roughly keeps distances and owes
    nothing to the data. A sum with an unknown cell is unknown.
    """
    if (width := x.shape[1]) > MOST_COLUMNS:
        signs, columns = np.random.default_rng(0).choice([-1.0, 1.0], width), np.arange(width)
        if not is_sparse(x):  # SciPy takes longer to import than a small table to prepare
            padded = np.pad(x * signs, ((0, 0), (0, -width % MOST_COLUMNS)))
            return padded.reshape(len(x), padded.shape[1] // MOST_COLUMNS, MOST_COLUMNS).sum(axis=1)
        from scipy.sparse import csr_array

        x = x @ csr_array((signs, (columns, columns % MOST_COLUMNS)))
    return dense(x)


def unfold_columns(x: RowArray, folded: np.ndarray) -> np.ndarray:
    """Return each row's column with the largest cell, among those in its column `folded`."""
    if x.shape[1] <= MOST_COLUMNS:
        return folded
    columns = folded[:, None] + np.arange(0, x.shape[1], MOST_COLUMNS)
    columns, rows = np.where(columns < x.shape[1], columns, folded[:, None]), np.arange(len(folded))
    return columns[rows, np.abs(dense(x[rows[:, None], columns])).argmax(axis=1)]


def scale_unmixed(transforms: Transforms, x: RowArray) -> RowArray:
    """Take rows in the user's units through the steps up to any reduction, but for whitening."""
    steps = transforms.steps[: transforms.kinds.index("project") if transforms.reduced else None]
    x = x if transforms.keeps_sparse else dense(x)
    return apply_steps((step for step in steps if not isinstance(step, Whiten)), x)
