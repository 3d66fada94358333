"""Notices rows in sequence, as in video and sensor logs, where a row's neighbours are near copies.

Such rows flatter any method if they are held out one by one, so they are held out in stretches.
"""

from collections.abc import Callable

import numpy as np

from hisosom_cli.preprocess.cells import RowArray
from hisosom_cli.preprocess.unmixed import fold_columns

PAIRS = 200  # of adjacent rows are looked at, which fixes their share to about 3 points
FEWEST_ROWS = 200  # a shorter table has no stretches that are long enough to matter
SPACING = 4  # the fewest rows from one pair to the next, so that pairs are not neighbours too
# In a shuffled table 1 pair in PAIRS passes, and in one that is sorted into k classes about k do.
NEAR_COPIES = 0.25


def is_sequence(count: int, take: Callable[[np.ndarray], RowArray]) -> bool:
    """Say whether a row is often nearer to the next than to any of many rows from elsewhere.

    The table has `count` rows, and `take` returns those at some ascending positions.
    """
    if count < FEWEST_ROWS:
        return False
    starts = np.linspace(0, count - 2, min(PAIRS, count // SPACING)).astype(np.int64)
    x = np.ma.masked_invalid(fold_columns(take((starts[:, None] + [0, 1]).ravel())), copy=True)
    with np.errstate(all="ignore"):
        x = x.astype(np.float64) - x.mean(axis=0)
        x = (x / np.abs(x).mean(axis=0)).filled(0)
    first, second = x[::2], x[1::2]
    nearest = (np.square(second).sum(axis=1) - 2 * first @ second.T).argmin(axis=1)
    return bool(np.mean(nearest == np.arange(len(starts))) > NEAR_COPIES)
