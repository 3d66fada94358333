"""Choose the held-out rows. Appending rows leaves nearly all earlier ones on their side."""

import math

import numpy as np

from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.neighbors.random import mix, uniform

# A tenth is the custom: it gives steady scores, and costs the maps little.
AUTO_SHARE = 0.1
SMALL_TABLE = 100  # with fewer rows each may be an item of its own, and a tenth measures nothing
MOST_HELD_OUT = 50_000  # enough for any score, and the rest is better spent on training


@kernel
def _draws(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each stretch of rows, where in it to draw and its priority."""
    place, priority = np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        place[i], priority[i] = uniform(seed, i), mix(seed, -2 - i)
    return place, priority


def held_out_rows(rows: int, share: float | str, seed: int) -> np.ndarray:
    """Return ascending positions, one at random from each whole stretch of 1 / `share` rows.

    Where that would give too many, the stretches double, and those of the first priority count.
    """
    rate = (AUTO_SHARE if rows >= SMALL_TABLE else 0.0) if isinstance(share, str) else share
    while rate * rows >= 2 * MOST_HELD_OUT:
        rate /= 2
    count = min(rows - 1, math.floor(rate * rows + 1e-9))
    if not count:
        return np.empty(0, np.int64)
    bounds = np.minimum(np.floor(np.arange(count + 1) / rate + 1e-6), rows).astype(np.int64)
    place, priority = _draws(count, seed)
    drawn = bounds[:-1] + (place * np.diff(bounds)).astype(np.int64)
    return np.sort(drawn[np.argsort(priority, kind="stable")[:MOST_HELD_OUT]])
