"""Scores how strange each row is, says how rare that is, and finds the column to blame.

The score is a soft maximum of two distances to the model's sample of rows. The local one is to the
few nearest rows, after whitening by the scatter of the rows within small groups. It finds rows
between groups, and readings that break their relation to the others. The broad one is to the
nearest rows of the dense core. It finds extremes, even where training met a whole clump of them.

`p` comes from cross-validation. The distances are fitted without each fold of the sample in turn.
A new row is scored by the first fit, and a row of the sample by the fit without it, so every row
meets a fit of the same size that has never seen it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.analysis.gaussian import estimate_covariance, impute
from hisosom_cli.analysis.sample import find_stretches, known_mean, sample_of
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.nearest import k_nearest, prepare
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.cells import product
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.preprocess.steps import Affine
from hisosom_cli.preprocess.unmixed import fold_columns, scale_unmixed, unfold_columns

# These four were chosen by the mean AUC on tables with known anomalies (docs/comparisons.md).
NEIGHBOURS = 3  # the local distance is the mean to so many rows
BROAD_SHARE = 0.05  # the broad one is the mean to this share of the core
CORE_SHARE = 0.7  # the core is the densest so much of the rows, without clumps of anomalies
WEIGHTS = np.array([1.0, 0.7])  # of the local and the broad distance

# The local search takes most of the time. In narrow rows it is quick, and has twice the points.
MOST_POINTS, NARROW = 2048, 16
# Beyond this, the broad term grows as a logarithm. Otherwise a small, distant group of ordinary
# rows would take the whole tail of p, and hide what the local distance finds.
BROAD_KNEE = 2.0
CORE_CANDIDATES = 256  # more rows do not change a distance that is so broad
GROUPING_STEPS = 2  # more do not change the scatter within the groups
FOLDS = 10  # each fit then has nearly all the rows
TRIMMED = 0.001  # of each tail of a column, so that one wild value does not set its spread
TIED_SPREAD = 0.1  # of its range, is the least spread of a column that mostly holds one value
NOVEL = 3.0  # a new value in a constant column counts as so many standard deviations, in any unit
WILD = 5.0  # a residual is clipped to so many, or one wild row would set the covariance
ROUNDING = 1e-6  # of a value, is more than storing it in float32 can change it
SAME_ROW = 1e-3  # a point this near is the row itself, which must not vouch for itself
FARTHEST = 1e6  # in standard deviations; a cell that is farther out says no more
ENOUGH_ROWS = 1000  # to tell the rarest hundredth
ROWS_WITH_GAPS = 4000  # the most that are scored for one pattern of gaps, to bound the time
MOST_PATTERNS = 256  # with one number of gaps; if there are more, they share a calibration
GAP_STEPS = 32  # the most shared calibrations, each of which scores the sample again


class Strangeness(NamedTuple):
    """Holds the scores of some rows. A row with nothing known has NaN."""

    score: np.ndarray  # (n,): higher is stranger
    p: np.ndarray  # (n,): the share of ordinary rows that score as high; NaN without a reference
    blame: np.ndarray  # (n, d): larger in size for a column that adds more; 0 for unknown cells


class RowDistances(NamedTuple):
    """Holds how some rows lie among the points of one fit."""

    distances: np.ndarray  # (2, n): the local and the broad one
    nearest: np.ndarray  # (2, n): the nearest point by each
    rows: np.ndarray  # (n, d): standardised, and with their gaps filled
    own: np.ndarray  # (n,): the point that is the row itself, or -1


class ScoreCalibration(NamedTuple):
    """Holds how ordinary rows fare with some pattern of gaps."""

    median: np.ndarray  # of each of the two distances
    spread: np.ndarray  # their interquartile ranges over their weights
    scores: np.ndarray  # in rising order
    tail: np.ndarray  # the share that reaches each of them, and then of a row that beats them all


def _find_centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, with its most extreme values pulled in."""
    ordered, last = np.sort(x, axis=0), np.maximum(0, np.sum(~np.isnan(x), axis=0) - 1)
    trimmed = np.minimum(np.ceil(TRIMMED * last).astype(np.int64), last // 10)
    ranks = np.array([0 * last, trimmed, last // 2, last - trimmed, last])
    least, low, middle, high, most = np.nan_to_num(np.take_along_axis(ordered, ranks, 0))
    x = np.clip(x, low, high) - middle
    centre = known_mean(x)
    spread = np.sqrt(known_mean(np.square(x - centre)))
    # A column that mostly holds one value, such as a corner pixel, would magnify any other.
    tied, span = 2 * np.sum(x == 0, axis=0) > last, np.where(high > low, high - low, most - least)
    return centre + middle, np.maximum(spread, np.where(tied, TIED_SPREAD * span, 0))


def _search(rows: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Return the mean distance to the `count` nearest points, the nearest, and its distance.

    Training's search in float32 is precise enough for a score, and quicker than `NodeIndex`.
    """
    near, squared = k_nearest(prepare(rows.astype(np.float32)), points, count)
    distances = np.sqrt(squared, dtype=np.float64)
    return sum(distances.T) / distances.shape[1], near[:, 0], distances[:, 0]


def _to_terms(distances: np.ndarray, median: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Put the two distances (2, n) on the scale on which the score compares them."""
    local, broad = (distances - median) / spread
    return np.array([local, BROAD_KNEE * np.arcsinh(broad / BROAD_KNEE)])


def _group_means(x: np.ndarray, count: int) -> np.ndarray:
    """Group shuffled rows by a few steps of k-means, and return the mean of each row's group.

    The root's nodes would not do, since the rows that calibrate `p` have shaped them.
    """
    cells, known, rows = np.nan_to_num(x), 1.0 - np.isnan(x), prepare(x.astype(np.float32))
    means = cells[:count]
    for _ in range(GROUPING_STEPS):
        group = k_nearest(rows, means.astype(np.float32), 1)[0][:, 0]
        members = csr_array((np.ones(len(x)), (group, np.arange(len(x)))), (len(means), len(x)))
        means = members @ cells / np.maximum(1, members @ known)
    return means[group]


class AnomalyDistances:
    """Measures the local and the broad distance from some rows `x`, in that many `groups`."""

    def __init__(self, x: np.ndarray, groups: int) -> None:
        self.centre, self.spread = _find_centre_and_spread(x)
        x = self.standardise(x)
        means = _group_means(x, groups)
        self.precision = np.eye(x.shape[1])
        for _ in range(3 if np.isnan(x).any() else 1):  # the gaps and the covariance, in turn
            residuals = impute(x - means, self.precision)
            self.precision = np.linalg.inv(estimate_covariance(residuals.clip(-WILD, WILD), 2))
        self.whitening = np.linalg.cholesky(self.precision)
        self.points = NodeIndex((means + residuals).astype(np.float32))
        self.whitened = ((means + residuals) @ self.whitening).astype(np.float32)
        some = self.points.x[:CORE_CANDIDATES]
        count = math.ceil(2 * BROAD_SHARE * len(some))
        isolation = _search(some, some, count + 1)[0]
        self.core = np.argsort(isolation, kind="stable")[: math.ceil(CORE_SHARE * len(some))]

    def standardise(self, x: np.ndarray) -> np.ndarray:
        """Count each column in its standard deviations."""
        constant = self.spread == 0
        x = Affine(self.centre, 1 / np.where(constant, 1, self.spread)).apply(x)
        off = x[:, constant]
        x[:, constant] = NOVEL * np.sign(off) * (abs(off) > ROUNDING * abs(self.centre[constant]))
        return x.clip(-FARTHEST, FARTHEST, out=x)

    def measure(self, rows: np.ndarray) -> RowDistances:
        """Measure rows, whose gaps take their likeliest values given the nearest point."""
        rows, own = self.standardise(rows), np.full(len(rows), -1)
        if len(partial := np.flatnonzero(np.isnan(rows).any(axis=1))):
            near, apart = (found[:, 0] for found in self.points.nearest(rows[partial], 1))
            own[partial], start = np.where(apart < SAME_ROW, near, -1), self.points.x[near]
            rows[partial] = start + impute(rows[partial] - start, self.precision)
        local, near, apart = _search(product(rows, self.whitening), self.whitened, NEIGHBOURS)
        count = math.ceil(BROAD_SHARE * len(self.core))
        broad, near_core, _ = _search(rows, self.points.x[self.core], count)
        nearest, own = np.array([near, self.core[near_core]]), np.where(apart < SAME_ROW, near, own)
        return RowDistances(np.array([local, broad]), nearest, rows, own)

    def blame(self, found: RowDistances, local: np.ndarray) -> np.ndarray:
        """Return the root of how much each squared distance would fall without each column.

        That is the `local` distance for the rows that are so marked, and else the broad one.
        """
        offsets = found.rows - self.points.x.take(np.where(local, *found.nearest), axis=0)
        offsets[local] = product(offsets[local], self.precision / self.precision.diagonal() ** 0.5)
        return offsets


class Anomalies:
    """Scores rows in the unmixed space if the reference has it, and else in the scaled one."""

    def __init__(self, tree: Tree, reference: Reference | None) -> None:
        if reference and len(reference.unmixed):
            reference = Reference(*(part[: len(reference.unmixed)] for part in reference))
        sample, self.has_rows = sample_of(tree, reference), reference is not None
        self.unmixed = len(sample.unmixed) > 0
        x = sample.unmixed.astype(np.float64) if self.unmixed else fold_columns(sample.x)
        groups, most = int(tree.starts[1]), MOST_POINTS * (2 if x.shape[1] <= NARROW else 1)

        def fit_without_each(fold: np.ndarray) -> list[AnomalyDistances]:
            # A table of one row has nothing else to be fitted to.
            others = (np.flatnonzero((fold != f) | (len(x) == 1))[:most] for f in np.unique(fold))
            return [AnomalyDistances(x[kept], groups) for kept in others]

        self.x, self.weight, self.fold = x, sample.weight, np.arange(len(x)) % FOLDS
        self.fits = self.calibrating_fits = fit_without_each(self.fold)
        self.fold_of_point = np.append(self.fold[self.fold > 0], 0)  # of the first fit; -1 is none
        if (stretches := find_stretches(sample, FOLDS)) is not None:
            self.fold, self.calibrating_fits = stretches, fit_without_each(stretches)
        self._calibrations: dict[bytes | int, ScoreCalibration] = {}

    def score_batch(self, transforms: Transforms, batch: Batch) -> tuple[np.ndarray, ...]:
        """Return each row's score, its p, and the user's column that is most to blame."""
        x, cells = batch.x.copy() if batch.unseen else batch.x, batch.scaled
        for column, rows in batch.unseen.items():
            x[rows, column] = -1  # none of the categories, unlike any ordinary row
        if self.unmixed or batch.unseen:
            with np.errstate(all="ignore"):
                cells = scale_unmixed(transforms, x) if self.unmixed else transforms.apply(x)
        score, p, blame = self.score(fold_columns(cells))
        if transforms.reduced and not self.unmixed and blame.shape == cells.shape:
            return score, p, transforms.by_column(blame).argmax(axis=1)
        return score, p, transforms.sources[unfold_columns(cells, np.abs(blame).argmax(axis=1))]

    def score(self, rows: np.ndarray) -> Strangeness:
        """Compare each folded row with ordinary rows that have the same gaps, or as many."""
        scores, own = self._score_by(self.fits[0], rows)
        fold = self.fold_of_point[own]
        for each in np.unique(fold[fold > 0]):
            again = self._score_by(self.fits[each], rows[fold == each])[0]
            for whole, part in zip(scores, again, strict=True):
                whole[fold == each] = part
        return scores

    def _score_by(self, fit: AnomalyDistances, rows: np.ndarray) -> tuple[Strangeness, np.ndarray]:
        """Return the scores by one fit, and the point of that fit which each row is."""
        gaps, found = np.isnan(rows), fit.measure(rows)
        terms, p = np.zeros((2, len(rows))), np.full(len(rows), np.nan)
        score = p.copy()
        for key, at in self._group_by_pattern(gaps):
            if key not in self._calibrations:  # two threads may both do this, with one result
                self._calibrations[key] = self._calibrate(key)
            usual = self._calibrations[key]
            terms[:, at] = _to_terms(found.distances[:, at], usual.median, usual.spread)
            score[at] = np.logaddexp(*terms[:, at])
            if self.has_rows:
                p[at] = usual.tail[np.searchsorted(usual.scores, score[at])]
        blame = fit.blame(found, terms[0] >= terms[1])
        blame[gaps] = 0
        return Strangeness(score, p, blame), found.own

    def _group_by_pattern(self, gaps: np.ndarray) -> list[tuple[bytes | int, np.ndarray]]:
        """Group the rows that share a calibration, which a mask or a number of gaps names."""
        counts, width = gaps.sum(axis=1), gaps.shape[1]
        groups: list[tuple[bytes | int, np.ndarray]] = []
        for count in np.unique(counts[counts < width]).tolist():
            at = np.flatnonzero(counts == count)
            if count == 0:
                groups.append((0, at))
            elif math.comb(width, min(count, width - count, 9)) <= MOST_PATTERNS:
                packed = np.ascontiguousarray(gaps[at]).view(f"V{width}")[:, 0]
                masks, which = np.unique(packed, return_inverse=True)
                groups += [(mask.tobytes(), at[which == i]) for i, mask in enumerate(masks)]
            else:  # the steps are finest where few cells are known
                step = round(GAP_STEPS * math.sqrt(1 - count / width))
                groups.append((width - max(1, round(width * (step / GAP_STEPS) ** 2)), at))
        return groups

    def _calibrate(self, key: bytes | int) -> ScoreCalibration:
        """Give the sample the gaps that `key` names, and score each row without its fold."""
        x = self.x[: ROWS_WITH_GAPS if key else None]
        gaps, width = np.isnan(x), x.shape[1]
        if isinstance(key, bytes):
            wanted = np.frombuffer(key, bool)
        elif key:  # a row's own gaps come first
            draws = np.random.default_rng(key).random(x.shape) - gaps
            wanted = draws <= np.partition(draws, key - 1, axis=1)[:, key - 1 : key]
        else:
            wanted = np.zeros(width, bool)
        extra = (gaps & ~wanted).sum(axis=1) + width * (gaps | wanted).all(axis=1)
        alike = np.flatnonzero(extra <= np.sort(extra)[min(ENOUGH_ROWS, len(x) // 2)])
        x, distances = np.where(wanted, np.nan, x)[alike], np.empty((2, len(alike)))
        for fold, fitted in enumerate(self.calibrating_fits):
            left_out = self.fold[alike] == fold
            distances[:, left_out] = fitted.measure(x[left_out]).distances
        low, median, high = np.quantile(distances, [0.25, 0.5, 0.75], axis=1, keepdims=True)
        # Where most rows are equal, the quartiles are too.
        least = 0.1 * np.abs(distances - median).mean(axis=1, keepdims=True) + 1e-6
        spread = np.maximum(high - low, least) / WEIGHTS[:, None]
        scores = np.logaddexp(*_to_terms(distances, median, spread))
        order = np.argsort(scores)
        tail = np.cumsum(np.append(self.weight[alike][order], 1.0)[::-1])[::-1]
        return ScoreCalibration(median, spread, scores[order], tail / tail[0])
