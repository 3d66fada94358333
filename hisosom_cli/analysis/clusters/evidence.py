"""What a sample of rows says about a grouping of the nodes: how well it keeps them apart."""

import numpy as np

from hisosom_cli.analysis.clusters.linkage import Points
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.facts import Reference

LINKED = 3  # a row links its nearest point with the next two
FEW_ROWS = 5  # the spread of a cluster with so few rows is taken half from the others'
# The means of two random halves of a cluster differ by their standard errors, and halves that were
# chosen to differ do so by more. This many squared errors are taken off each squared distance.
CHANCE = 3.0


class Evidence:
    def __init__(self, points: Points, sample: Reference) -> None:
        near = NodeIndex(points.x).nearest(sample.x, LINKED).node
        self.points, self.home, self.weight = points, near[:, 0], sample.weight
        self.rows = np.where(np.isnan(sample.x), points.x[self.home], sample.x)
        links = np.zeros((len(points.x), len(points.x)))
        for rank in range(1, near.shape[1]):
            np.add.at(links, (self.home, near[:, rank]), self.weight / rank)
        self.links = links + links.T  # Tasdemir and Merenyi's CONN graph, with third matches too

    def conductance(self, labels: np.ndarray) -> float:
        """The mean share of a cluster's links that lead out of it."""
        leaving = np.bincount(labels, (self.links * (labels[:, None] != labels)).sum(axis=1))
        total = np.bincount(labels, self.links.sum(axis=1))
        return float(np.mean(np.divide(leaving, total, np.ones(len(total)), where=total > 0)))

    def separation(self, labels: np.ndarray) -> float:
        """The least distance between two clusters' means, in their rows' standard deviations
        along the line that joins them."""
        member = (labels == np.arange(labels.max() + 1)[:, None]) * self.points.weight
        centres = member @ self.points.x / member.sum(axis=1, keepdims=True)
        own, k = labels[self.home], len(centres)
        variance, squared, scatter = np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, 1))
        for a in range(k):
            lines, rows = centres - centres[a], self.rows[own == a] - centres[a]
            weight = self.weight[own == a] / (self.weight[own == a].sum() or 1.0)
            squared[a], scatter[a] = np.square(lines).sum(axis=1), weight @ np.square(rows).sum(1)
            variance[a] = weight @ np.square(rows @ lines.T) / np.maximum(squared[a], 1e-300)
        count = np.bincount(own, minlength=k)[:, None]
        variance, scatter = (
            (count * spread + FEW_ROWS * np.maximum(spread, spread.T)) / (count + FEW_ROWS)
            for spread in (variance, scatter)
        )
        noise = CHANCE * scatter / np.maximum(1, count)
        pairs = np.triu_indices(k, 1)
        apart, spread = (squared - noise - noise.T)[pairs], (variance + variance.T)[pairs] / 2
        return float(np.sqrt(np.min(apart.clip(0) / (spread + 1e-18 * squared.max() + 1e-300))))


def silhouette(squared: np.ndarray, weight: np.ndarray, labels: np.ndarray) -> float:
    """Rousseeuw's mean silhouette of weighted points. A point alone in its cluster scores 0."""
    member, every = (labels == np.arange(labels.max() + 1)[:, None]) * weight, range(len(labels))
    sums, totals = np.sqrt(squared) @ member.T, member.sum(axis=1)
    others = totals[labels] - weight
    inside = sums[every, labels] / np.maximum(others, 1e-300)
    means = sums / totals
    means[every, labels] = np.inf
    outside = means.min(axis=1)
    each = (outside - inside) / np.maximum(np.maximum(inside, outside), 1e-300)
    return float(weight @ np.where(np.bincount(labels)[labels] > 1, each, 0))
