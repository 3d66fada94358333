"""Chooses the rows that are held out: single rows, or whole stretches of rows in sequence.

Appending rows leaves the earlier ones on their side, or nearly all, until the table has doubled.
"""

import math
from collections.abc import Callable

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.random import mix, uniform
from hisosom_cli.preprocess.cells import RowArray
from hisosom_cli.preprocess.sequence import is_sequence

AUTO_SHARE = 0.1  # enough to measure with, and too little for the model to miss
SMALL_TABLE = 100  # with fewer rows each may be an item of its own, and a tenth measures nothing
MOST_HELD_OUT = 50_000  # enough for any score, and the rest is better spent on training
# Near copies flatter the ends of a stretch, so stretches are as long as this many of them allow.
FEWEST_STRETCHES = 5


@kernel
def _draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw for each window of rows where in it to hold out, and its priority."""
    place, priority = np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        place[i], priority[i] = uniform(seed, i), mix(seed, -2 - i)
    return place, priority


def _spread_evenly(rows: int, rate: float, most: int, seed: int) -> np.ndarray:
    """Return ascending positions: one at random from each whole window of 1 / `rate` rows.

    Where that would give too many, the windows double, and those of the first priority count.
    """
    while rate * rows >= 2 * most:
        rate /= 2
    count = min(rows - 1, math.floor(rate * rows + 1e-9))
    if not count:
        return np.empty(0, np.int64)
    bounds = np.minimum(np.floor(np.arange(count + 1) / rate + 1e-6), rows).astype(np.int64)
    place, priority = _draw(count, seed)
    drawn = bounds[:-1] + (place * np.diff(bounds)).astype(np.int64)
    return np.sort(drawn[np.argsort(priority, kind="stable")[:most]])


def held_out_rows(
    rows: int, share: float | str, seed: int, take: Callable[[np.ndarray], RowArray] | None = None
) -> np.ndarray:
    """Return ascending positions. `take` reads some rows, to see whether they are in sequence."""
    rate = (AUTO_SHARE if rows >= SMALL_TABLE else 0.0) if isinstance(share, str) else share
    longest = int(min(rate * rows, MOST_HELD_OUT)) // FEWEST_STRETCHES
    # A power of two stays the same while rows are appended.
    length = 2 ** int(math.log2(longest)) if longest and take and is_sequence(rows, take) else 1
    chosen = _spread_evenly(rows // length, rate, MOST_HELD_OUT // length, seed)
    return (chosen[:, None] * length + np.arange(length)).ravel()
