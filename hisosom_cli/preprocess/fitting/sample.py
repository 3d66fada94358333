"""What a sample of the rows settles: whether units differ, a robust centre, and the precision."""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import kernel
from hisosom_cli.preprocess.cells import RowArray, dense, is_sparse
from hisosom_cli.preprocess.fitting.groups import MOST_MEASURES, NARROW

TAIL = 0.01  # the share of a column's cells that is clipped at either end
# The quieter half of the columns holds under 0.0004 of the variance in real tables of mixed units
# (wine, breast cancer, penguins, well logs), and over 0.03 in images, shapes and embeddings.
QUIET_SHARE = 0.003
# Or all columns but one hold less than this together. A few may just be the sides of a long shape.
REST_SHARE, REST_SHARE_OF_FEW, FEW_COLUMNS = 0.05, 0.01, 3
# Far clusters make a column loud in any unit. So the columns are compared again within clusters:
# those are parted by gaps of this share of the range, and have at least that share of the cells.
GAP, CLUSTER = 0.05, 0.02
IN_CLUSTERS = 10  # there the quiet columns must have this many times the share, to count as alike
# A measurement that lies well above zero is in another unit if a column is this many times as wide.
# Noise, principal components and the edges of images are quiet too, but lie about zero.
UNIT_RATIO = 100
MOSTLY_ZERO = 0.75  # wide rows with more zeros are counts, of which standardising boosts the noise
WILD = 100  # a mean this many interquartile ranges from the median is made by a few huge values

# The precision is judged by the distances from a few probe rows to their nearest in a sample.
PRECISION_ROWS, PROBES, NEIGHBOURS = 512, 32, 5
SHARP = 1e3  # neighbours must be this many rounding errors apart
FLOAT32_RANGE = 1e-12, 1e15  # of the distances and cells whose squares are safe in it


class ColumnProfile(NamedTuple):
    """Each column's bulk, which no outlier can move. All are 0 without a known cell."""

    median: np.ndarray  # one of the column's own values
    quartile_range: np.ndarray
    variance: np.ndarray  # once the tails are clipped
    within: np.ndarray  # the same within clusters, where they have any spread
    counts: bool  # the rows are wide and mostly zeros; the rest is then 0 for sparse rows


def profile_of(x: RowArray) -> ColumnProfile:
    """Measure the bulk of each column of a sample."""
    rows, width = x.shape
    nonzero = np.count_nonzero(x.data if is_sparse(x) else x)
    counts = width > NARROW and nonzero < (1 - MOSTLY_ZERO) * rows * width
    if counts and is_sparse(x):
        return ColumnProfile(
            np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width), True
        )
    ordered = np.array(dense(x).T, order="C")
    ordered.sort(axis=1)  # NaN last
    known = rows - np.isnan(ordered).sum(axis=1)
    last = np.maximum(known - 1, 0)

    def at(rank: np.ndarray) -> np.ndarray:
        return np.nan_to_num(ordered[np.arange(width), rank].astype(np.float64))

    tail = np.minimum(np.ceil(TAIL * known).astype(np.int64), last // 4)
    median, quartiles = at(last // 2), at(last - last // 4) - at(last // 4)
    low, high = at(tail), at(last - tail)
    variance, within = (
        _clipped_variance(ordered, known, low, high, gap * (high - low)) for gap in (1.0, GAP)
    )
    return ColumnProfile(
        median, quartiles, variance, np.where(within > 0, within, variance), counts
    )


@kernel
def _clipped_variance(
    columns: np.ndarray, known: np.ndarray, low: np.ndarray, high: np.ndarray, gap: np.ndarray
) -> np.ndarray:
    """Return sorted columns' variances within the clusters that steps over `gap` part."""
    variance = np.zeros(len(columns))
    for c in range(len(columns)):
        count, before = known[c], low[c]
        side = max(3, CLUSTER * count)
        members = first = total = squares = 0.0  # of one cluster, counted from its first cell
        for i in range(count):
            cell = min(max(columns[c, i], low[c]), high[c])
            if not i or (cell - before > gap[c] and side <= members and side <= count - i):
                squares -= total * total / max(members, 1)
                members, first, total = 0.0, cell, 0.0
            members, before = members + 1, cell
            total, squares = total + (cell - first), squares + (cell - first) ** 2
        variance[c] = max(0.0, squares - total * total / max(members, 1)) / max(count, 1)
    return variance


def _imbalance(variance: np.ndarray, strictness: float = 1.0) -> str:
    """Say in words how a few columns drown the others, or return "" if they do not."""
    shares = np.sort(variance) / variance.sum()
    if (quiet := shares[: len(shares) // 2].sum()) < strictness * QUIET_SHARE:
        return f"the quieter half of the columns holds only {100 * quiet:.2g}% of the variance"
    rest = REST_SHARE if len(shares) > FEW_COLUMNS else REST_SHARE_OF_FEW
    if 1 - shares[-1] < strictness * rest:
        return f"one column holds {100 * shares[-1]:.3g}% of the variance"
    return ""


def choose_scale(
    profile: ColumnProfile, columns: np.ndarray, weight: np.ndarray
) -> tuple[str, str]:
    """Decide `data.scale: auto` for these columns, and return the choice and its reason.

    Units plainly differ where half of the columns would have no say. A `weight` for each column
    may have put that right already.
    """
    if profile.counts:
        return "none", "the rows are wide and mostly zeros"
    varying = profile.variance[columns] > 0
    if varying.sum() < 2:
        return "none", "no two columns vary"
    variance = profile.variance[columns][varying]
    with np.errstate(all="ignore"):
        widths, sizes = (
            np.sqrt(profile.variance[columns]) * weight,
            profile.median[columns] * weight,
        )
        quiet = (widths > 0) & (sizes > widths) & (UNIT_RATIO * widths < widths.max())
        if not (how := _imbalance(variance)):
            if quiet.any() and len(columns) <= MOST_MEASURES:
                return (
                    "standard",
                    f"the units differ, as one column is {UNIT_RATIO} times as wide as another",
                )
            return "none", "the columns are alike in spread"
        if not _imbalance(variance * weight[varying] ** 2):
            return "none", "the columns are alike in spread, once they are weighted"
        if not _imbalance(profile.within[columns][varying], IN_CLUSTERS):
            return "none", "the columns are alike in spread, but for the gaps between clusters"
    return "standard", f"the units differ, as {how}"


def wild_means(profile: ColumnProfile, from_median: np.ndarray) -> np.ndarray:
    """Tell where subtracting the mean would cost a column's ordinary cells their precision."""
    spread = profile.quartile_range
    fallback = np.maximum(np.abs(profile.median), spread.max() or 1.0)
    return np.abs(from_median) > WILD * np.where(spread > 0, spread, fallback)


@kernel
def _distances(x: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return the squared distance from each probe to each row, over the cells that both know."""
    out = np.empty((len(probes), len(x)))
    for p in range(len(probes)):
        for i in range(len(x)):
            out[p, i] = squared_distance(probes, p, x, i)
    return out


def precision_for(sample: np.ndarray, largest: float) -> np.dtype:
    """Choose float32, unless it would blur neighbouring rows or not hold their squares.

    `sample` holds scaled rows in float64, and `largest` bounds every scaled cell.
    """
    if largest > FLOAT32_RANGE[1]:
        return np.dtype(np.float64)
    probes = sample[:: max(1, len(sample) // PROBES)]
    roundings = np.sqrt(np.nansum(np.square(probes - probes.astype(np.float32)), axis=1))
    distances = np.sqrt(_distances(sample, probes.copy()))
    for apart, rounding in zip(distances, roundings, strict=True):
        near = np.sort(apart[apart > 0])[:NEIGHBOURS]
        if len(near) and near[-1] < max(SHARP * rounding, FLOAT32_RANGE[0]):
            return np.dtype(np.float64)
    return np.dtype(np.float32)
