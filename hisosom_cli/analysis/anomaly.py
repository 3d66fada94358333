"""How strange each row is, how rare that is among ordinary rows, and which columns are to blame.

A row is strange if it is far from the map, or far from the middle of the data. The first finds odd
combinations of usual values. The second finds extremes, even where training met enough of them to
give them nodes. Both count each column in its own standard deviations.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters.linkage import points_of
from hisosom_cli.analysis.sample import known_mean, sample_of
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.facts import Reference

# These three were chosen on twelve sets with known anomalies, both trained on and left out.
NEAR_SHARE = 0.1  # a node's isolation is its mean distance to this share of the rows
ISOLATION = 0.5  # how much of its isolation beyond the usual is added to a node's distances
WEIGHTS = np.array([1.0, 1.5])  # of the distances from the map and from the middle

TRIMMED = 0.001  # of each tail of a column, so that one wild value does not set its spread
LEAST_PART = 0.01  # of the columns' mean, for a row that knows only constant columns
FARTHEST = 1e15  # in standard deviations; squares of more would leave float32
ENOUGH_ROWS = 1000  # to tell the rarest hundredth
ROWS_WITH_GAPS = 4000  # the most that are scored for one pattern of gaps
MOST_PATTERNS = 256  # with one number of gaps; if there are more, they share a calibration
GAP_STEPS = 32  # the most shared calibrations


class Strangeness(NamedTuple):
    """NaN for a row with nothing known."""

    score: np.ndarray  # (n,): higher is stranger
    p: np.ndarray  # (n,): the share of ordinary rows that score as high; NaN without a reference
    blame: np.ndarray  # (n, d): signed; the squares are the columns' shares, 0 for unknown cells


class Calibration(NamedTuple):
    """How ordinary rows fare, with some pattern of gaps."""

    median: np.ndarray  # of each of the two distances
    spread: np.ndarray  # their interquartile ranges
    scores: np.ndarray  # in rising order
    tail: np.ndarray  # the share that reaches each of them, and then of a row that beats them all

    def terms(self, distances: np.ndarray) -> np.ndarray:
        return WEIGHTS * (distances - self.median) / self.spread


def _soft_maximum(terms: np.ndarray) -> np.ndarray:
    return np.logaddexp(terms[:, 0], terms[:, 1])


def _centre_and_spread(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, with its most extreme values pulled in."""
    ordered, last = np.sort(x, axis=0), np.maximum(0, np.sum(~np.isnan(x), axis=0) - 1)
    trimmed = np.minimum(np.ceil(TRIMMED * last).astype(np.int64), last // 10)
    low, middle, high = np.take_along_axis(
        ordered, np.array([trimmed, last // 2, last - trimmed]), 0
    )
    x = np.clip(x, low, high)
    centre = known_mean(x)
    spread = np.sqrt(known_mean(np.square(x - centre)))
    # A column that mostly holds one value, such as a corner pixel, would magnify any other.
    tied, varies = 2 * np.sum(x == middle, axis=0) > last, high > low
    usual = np.median(spread[varies]) if varies.any() else 1.0
    return centre, np.where(tied | ~varies, np.maximum(spread, usual), spread)


def _penalties(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Anomalies get nodes of their own, so being near an isolated node counts for less.

    Each node's penalty is the length of a vector, which points away from the rows around it.
    """
    norms = np.square(x).sum(axis=1)
    distances = np.sqrt(np.maximum(0, norms[:, None] + norms - 2 * x @ x.T))
    order = np.argsort(distances, axis=1, kind="stable")
    taken = np.diff(np.minimum(np.cumsum(weight[order], axis=1), NEAR_SHARE), prepend=0)
    isolation = (taken * np.take_along_axis(distances, order, 1)).sum(axis=1) / NEAR_SHARE
    usual = np.quantile(isolation, 0.5, weights=weight, method="inverted_cdf")
    np.put_along_axis(around := np.empty(taken.shape), order, taken / NEAR_SHARE, 1)
    away = x - around @ x
    length = np.maximum(np.linalg.norm(away, axis=1), 1e-300)
    return away / length[:, None] * ISOLATION * np.maximum(0, isolation - usual)[:, None]


class Anomalies:
    def __init__(self, tree: Tree, reference: Reference | None) -> None:
        root, sample = tree.level(1), sample_of(tree, reference)
        self.has_rows, self.width = reference is not None, root.x.shape[1]
        self.centre, self.spread = _centre_and_spread(sample.x)
        points = points_of(root.x, root.mass)
        x = self.standard(points.x)
        penalties = _penalties(x, points.weight)
        # As one more column, in which every row has 0, the penalty adds to all squared distances.
        self.nodes = np.column_stack([x, np.linalg.norm(penalties, axis=1)]).astype(root.x.dtype)
        self.blamed_from = x - penalties
        self.hits, self.index = np.bincount(points.of_node, root.hits), NodeIndex(self.nodes)
        if sample.held_out.sum() >= ENOUGH_ROWS:
            sample = Reference(*(column[sample.held_out] for column in sample))
        self.sample = sample._replace(x=self.standard(sample.x))
        some = self.sample.x[:ROWS_WITH_GAPS]
        nearest = self.index.nearest(np.pad(some, ((0, 0), (0, 1))), 1).node[:, 0]
        parts = np.array([known_mean(np.square(gap)) for gap in (some - x[nearest], some)])
        # Each column's usual part of the two squared distances, which a gap takes away.
        self.parts = parts + LEAST_PART * (parts.mean(axis=1, keepdims=True) + 1e-12)
        self._calibrations: dict[bytes | int, Calibration] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"index": None, "_calibrations": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, index=NodeIndex(state["nodes"]))

    def score(self, rows: np.ndarray) -> Strangeness:
        """Each row is compared with ordinary rows that have the same gaps, or as many."""
        rows = self.standard(rows)
        gaps = np.isnan(rows)
        distances, node = self.distances(rows)
        terms, p = np.zeros((len(rows), 2)), np.full(len(rows), np.nan)
        score = p.copy()
        for key, at in self._by_pattern(gaps):
            if key not in self._calibrations:  # two threads may both do this, with one result
                self._calibrations[key] = self._calibrate(key)
            usual = self._calibrations[key]
            terms[at] = usual.terms(distances[at])
            score[at] = _soft_maximum(terms[at])
            if self.has_rows:
                p[at] = usual.tail[np.searchsorted(usual.scores, score[at])]
        return Strangeness(score, p, self._blame(rows, node, terms))

    def standard(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.clip((x - self.centre) / self.spread, -FARTHEST, FARTHEST))

    def distances(
        self, rows: np.ndarray, trained: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(n, 2) from the map and from the middle, scaled up for gaps, and the nearest nodes.

        A `trained` row has drawn its node towards itself, and is measured as if it had not.
        """
        node, found = self.index.nearest(
            np.pad(rows, ((0, 0), (0, 1))), 1 if trained is None else 2
        )
        squared = np.column_stack([np.square(found[:, 0]), np.nansum(np.square(rows), axis=1)])
        if trained is not None:
            hits, penalty = (
                self.hits[node[:, 0]],
                np.square(self.nodes[node[:, 0], -1], dtype=float),
            )
            without = (squared[:, 0] - penalty) * (hits / np.maximum(1, hits - 1)) ** 2 + penalty
            second = np.square(found[:, -1]) if found.shape[1] > 1 else without
            without = np.where(hits > 1, np.minimum(without, second), second)
            squared[trained, 0] = np.maximum(0, without[trained])
        known = ~np.isnan(rows)
        partial = np.flatnonzero(~known.all(axis=1) & known.any(axis=1))
        for which, parts in enumerate(self.parts):
            squared[partial, which] *= parts.sum() / (known[partial] * parts).sum(axis=1)
        return np.sqrt(squared), node[:, 0]

    def _by_pattern(self, gaps: np.ndarray) -> list[tuple[bytes | int, np.ndarray]]:
        """The rows that share a calibration, which is named by a mask or by a number of gaps."""
        counts, width = gaps.sum(axis=1), self.width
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

    def _calibrate(self, key: bytes | int) -> Calibration:
        x, weight, held_out = (column[: ROWS_WITH_GAPS if key else None] for column in self.sample)
        gaps = np.isnan(x)
        if isinstance(key, bytes):
            wanted = np.frombuffer(key, bool)
        elif key:  # a row's own gaps come first
            draws = np.random.default_rng(key).random(x.shape) - gaps
            wanted = draws <= np.partition(draws, key - 1, axis=1)[:, key - 1 : key]
        else:
            wanted = np.zeros(self.width, bool)
        extra = (gaps & ~wanted).sum(axis=1) + self.width * (gaps | wanted).all(axis=1)
        alike = extra <= np.sort(extra)[min(ENOUGH_ROWS, len(x) // 2)]
        distances = self.distances(np.where(wanted, np.nan, x)[alike], ~held_out[alike])[0]
        low, median, high = np.quantile(distances, [0.25, 0.5, 0.75], axis=0)
        # Where most rows are equal, the quartiles are too.
        spread = np.maximum(high - low, 0.1 * np.abs(distances - median).mean(axis=0) + 1e-6)
        usual = Calibration(median, spread, np.empty(0), np.empty(0))
        scores = _soft_maximum(usual.terms(distances))
        order = np.argsort(scores)
        tail = np.cumsum(np.append(weight[alike][order], 1.0)[::-1])[::-1]
        return usual._replace(scores=scores[order], tail=tail / tail[0])

    def _blame(self, rows: np.ndarray, node: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The columns' shares of each distance, mixed as the distances are in the score."""
        gaps = np.nan_to_num(rows - self.blamed_from[node]), np.nan_to_num(rows)
        influence = np.exp(terms - _soft_maximum(terms)[:, None])
        shares = [np.square(gap) for gap in gaps]
        for which, share in enumerate(shares):
            share *= (influence[:, which] / np.maximum(share.sum(axis=1), 1e-300))[:, None]
        return np.copysign(np.sqrt(shares[0] + shares[1]), np.where(shares[0] > shares[1], *gaps))
