"""Mixtures of several sizes, started from clusters of the nodes and fitted to rows by EM.

One component is a linear regression, which suits few rows. Many follow a curved or clustered table.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters import linkage
from hisosom_cli.analysis.fill.conditional import Components, Moments, expect, gather, work_for
from hisosom_cli.neighbors.simd import LANES

SIZES = (1, 2, 4, 9, 16, 32, 64)  # their running totals fill whole tiles of 16
ROWS_PER_COMPONENT = 15  # the fewest, on average
MOST_CELLS = 120_000  # in all the precision matrices, which every row reads
POOLED_ROWS = 1.0  # for each column, the rows' worth of its mixture's covariance in a component's
RIDGE_ROWS = 0.02  # likewise, of the identity
WORK = 3e8  # about the multiply-adds that one fit may take
STEPS = (4, 16)  # the fewest and the most of EM


def sizes_for(rows: int, width: int, nodes: int) -> list[int]:
    most = min(nodes, max(1, rows // ROWS_PER_COMPONENT))
    room = max(LANES, MOST_CELLS // width**2)
    return [
        k for k, total in zip(SIZES, np.cumsum(SIZES), strict=True) if k <= most and total <= room
    ]


def _row_cost(sizes: list[int], width: int) -> float:
    return max(LANES, sum(sizes)) * (width**2 / 2 + 100)


def most_rows(width: int) -> int:
    """How many rows EM can afford."""
    cost = _row_cost(sizes_for(1 << 30, width, 1 << 30), width)
    return int(max(10 * width, WORK / (STEPS[0] * cost)))


def first_clusters(points: linkage.Points, rows: int) -> np.ndarray:
    """(points, mixtures): each point's cluster, at every size that so many `rows` can support."""
    ward = linkage.Ward(linkage.squared_distances(points.x), points.weight)
    merges = linkage.merge_order(ward, len(points.x))
    sizes = sizes_for(rows, points.x.shape[1], len(points.x))
    return np.column_stack([linkage.cut(merges, k) for k in sizes])


def no_moments(count: int, width: int) -> Moments:
    return Moments(*(np.zeros((count, *[width] * rank)) for rank in (0, 0, 1, 2)))


def _tiled(values: np.ndarray) -> np.ndarray:
    """(k, ...) as (tiles, ..., 16). Spare lanes repeat the last component."""
    values = values[np.minimum(np.arange(len(values) + -len(values) % LANES), len(values) - 1)]
    return np.ascontiguousarray(np.moveaxis(values.reshape(-1, LANES, *values.shape[1:]), 1, -1))


def _maximised(sums: Moments, centres: np.ndarray, starts: np.ndarray) -> Components:
    """The M step, from moments about `centres`. Few rows cannot fix a covariance, so each is
    shrunk towards its mixture's pooled one, and has a ridge."""
    width, sizes = centres.shape[1], np.diff(starts)
    shift = sums.first / np.maximum(sums.weight, 1e-12)[:, None]
    scatter = np.tril(sums.second - sums.first[:, :, None] * shift[:, None, :])
    scatter += np.tril(scatter, -1).transpose(0, 2, 1)
    totals, ridge = np.add.reduceat(sums.rows, starts[:-1]), RIDGE_ROWS * width
    pooled = np.add.reduceat(scatter, starts[:-1]) / totals[:, None, None]
    prior = POOLED_ROWS * width
    covariance = scatter + prior * np.repeat(pooled, sizes, axis=0)
    covariance /= (sums.rows + prior)[:, None, None]
    # The same for all, or the largest component would win every row by a column that is constant.
    covariance += ridge / totals[0] * np.eye(width)
    log_weight = np.log(sums.rows + 0.1) - np.linalg.slogdet(covariance)[1] / 2
    precision = np.linalg.inv(covariance)
    precision = (precision + precision.transpose(0, 2, 1)) / 2
    return Components(_tiled(centres + shift), _tiled(precision), log_weight, starts)


class Mixtures(NamedTuple):
    parts: Components

    @classmethod
    def started(cls, guess: np.ndarray, clusters: np.ndarray, weight: np.ndarray) -> "Mixtures":
        """From rows without gaps, and each one's cluster (rows, mixtures)."""
        starts, width = np.append(0, np.cumsum(clusters.max(axis=0) + 1)), guess.shape[1]
        sums = no_moments(starts[-1], width)
        for labels, first in zip(clusters.T, starts, strict=False):
            for label in np.unique(labels):
                x, own, j = guess[labels == label], weight[labels == label], first + label
                sums.rows[j] = sums.weight[j] = own.sum()
                sums.first[j], sums.second[j] = own @ x, x.T * own @ x
        return cls(_maximised(sums, np.zeros((starts[-1], width)), starts))

    def improved(self, rows: np.ndarray, weight: np.ndarray, effort: float) -> "Mixtures":
        """After as many steps of EM as that share of the allowed work buys."""
        parts, width, count = self.parts, rows.shape[1], self.parts.starts[-1]
        steps = np.clip(WORK / (len(rows) * _row_cost([count], width)), *STEPS)
        for _ in range(max(1, round(effort * steps))):
            sums = no_moments(count, width)
            gather(parts, rows, weight, work_for(parts, rows), sums)
            centres = np.moveaxis(parts.mean, -1, 1).reshape(-1, width)[:count]
            parts = _maximised(sums, centres, parts.starts)
        return Mixtures(parts)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each mixture's mean and variance (mixtures, gaps) of the gaps, in row-major order."""
        mean, variance = np.empty((2, len(self.parts.starts) - 1, np.isnan(rows).sum()))
        expect(self.parts, rows, work_for(self.parts, rows), mean, variance)
        return mean, variance
