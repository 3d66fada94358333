"""Fits mixtures of several sizes to rows by EM, starting from clusters of the nodes.

One component is a linear regression, which suits few rows. Many follow a curved or clustered table.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters import linkage
from hisosom_cli.analysis.fill.conditional import (
    Components,
    ComponentSums,
    allocate_workspace,
    expect,
    gather,
)
from hisosom_cli.neighbors.simd import LANES

SIZES = (1, 2, 4, 9, 16, 32, 64)  # their running totals fill whole tiles of 16
ROWS_PER_COMPONENT = 15  # with fewer on average, a component is little more than its prior
MOST_CELLS = 120_000  # every row reads all the precision matrices, so they must stay in the cache
POOLED_ROWS = 1.0  # the pooled covariance counts as this many rows a column, to steady small ones
RIDGE_ROWS = 0.02  # the identity counts likewise, so that copied columns can be inverted
WORK = 3e8  # a fit may take about this many multiply-adds, which is a fraction of a second
STEPS = (4, 16)  # the fewest and the most steps of EM; the clusters are a good start


def choose_sizes(rows: int, width: int, nodes: int) -> list[int]:
    """Return the mixtures' numbers of components that the rows support and the cache holds."""
    most = min(nodes, max(1, rows // ROWS_PER_COMPONENT))
    room = max(LANES, MOST_CELLS // width**2)
    return [
        k for k, total in zip(SIZES, np.cumsum(SIZES), strict=True) if k <= most and total <= room
    ]


def _row_cost(sizes: list[int], width: int) -> float:
    return max(LANES, sum(sizes)) * (width**2 / 2 + 100)


def most_rows(width: int) -> int:
    """Return how many rows EM can afford."""
    cost = _row_cost(choose_sizes(1 << 30, width, 1 << 30), width)
    return int(max(10 * width, WORK / (STEPS[0] * cost)))


def cluster_nodes(points: linkage.Points, rows: int) -> np.ndarray:
    """Return each point's cluster (points, mixtures) at every size that so many `rows` support."""
    ward = linkage.WardLinkage(linkage.squared_distances(points.x), points.weight)
    merges = linkage.merge_order(ward, len(points.x))
    sizes = choose_sizes(rows, points.x.shape[1], len(points.x))
    return np.column_stack([linkage.cut(merges, k) for k in sizes])


def zero_sums(count: int, width: int) -> ComponentSums:
    return ComponentSums(*(np.zeros((count, *[width] * rank)) for rank in (0, 0, 1, 2)))


def _tile(values: np.ndarray) -> np.ndarray:
    """Lay (k, ...) out as (tiles, ..., 16). Spare lanes repeat the last component."""
    values = values[np.minimum(np.arange(len(values) + -len(values) % LANES), len(values) - 1)]
    return np.ascontiguousarray(np.moveaxis(values.reshape(-1, LANES, *values.shape[1:]), 1, -1))


def _maximise(sums: ComponentSums, centres: np.ndarray, starts: np.ndarray) -> Components:
    """Take the M step, from moments about `centres`.

    Few rows cannot fix a covariance, so each is shrunk towards its mixture's pooled one, and has a
    ridge.
    """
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
    return Components(_tile(centres + shift), _tile(precision), log_weight, starts)


class Mixtures(NamedTuple):
    """Holds several mixtures of Student's t distributions side by side."""

    parts: Components

    @classmethod
    def from_clusters(
        cls, guess: np.ndarray, clusters: np.ndarray, weight: np.ndarray
    ) -> "Mixtures":
        """Start from rows without gaps, and each one's cluster (rows, mixtures)."""
        starts, width = np.append(0, np.cumsum(clusters.max(axis=0) + 1)), guess.shape[1]
        sums = zero_sums(starts[-1], width)
        for labels, first in zip(clusters.T, starts, strict=False):
            for label in np.unique(labels):
                x, own, j = guess[labels == label], weight[labels == label], first + label
                sums.rows[j] = sums.weight[j] = own.sum()
                sums.first[j], sums.second[j] = own @ x, x.T * own @ x
        return cls(_maximise(sums, np.zeros((starts[-1], width)), starts))

    def run_em(self, rows: np.ndarray, weight: np.ndarray, effort: float) -> "Mixtures":
        """Return the mixtures after as many steps as the share `effort` of `WORK` buys."""
        parts, width, count = self.parts, rows.shape[1], self.parts.starts[-1]
        steps = np.clip(WORK / (len(rows) * _row_cost([count], width)), *STEPS)
        for _ in range(max(1, round(effort * steps))):
            sums = zero_sums(count, width)
            gather(parts, rows, weight, allocate_workspace(parts, rows), sums)
            centres = np.moveaxis(parts.mean, -1, 1).reshape(-1, width)[:count]
            parts = _maximise(sums, centres, parts.starts)
        return Mixtures(parts)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each mixture's mean and variance (mixtures, gaps), in row-major order."""
        mean, variance = np.empty((2, len(self.parts.starts) - 1, np.isnan(rows).sum()))
        expect(self.parts, rows, allocate_workspace(self.parts, rows), mean, variance)
        return mean, variance
