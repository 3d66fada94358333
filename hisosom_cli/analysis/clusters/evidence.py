"""Measures of a partition that need no true classes. They choose the method and the number k."""

import numpy as np
from scipy import sparse

from hisosom_cli.analysis.clusters.partitions import fold, group_means

FEW_ROWS = 5  # the spread of a cluster with so few rows is taken half from the others'
# The means of two random halves of a cluster differ by their standard errors, and halves that were
# chosen to differ do so by more. This many squared errors are taken off each squared distance.
CHANCE = 3.0


def cut_share(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """The share of the links that join two clusters."""
    return float(1 - fold(graph, labels).trace() / graph.sum())


def modularity(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """Newman's: the share of the links that stay within a cluster, less the share by chance."""
    links = fold(graph, labels) / graph.sum()
    return float(links.trace() - np.square(links.sum(axis=1)).sum())


def agreement(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """The adjusted Rand index of two partitions of weighted points, for many rows."""
    table = sparse.coo_array((weight / weight.sum(), (first, second))).toarray()
    both, one, other = (np.square(t).sum() for t in (table, table.sum(axis=1), table.sum(axis=0)))
    return float((both - one * other) / ((one + other) / 2 - one * other))


def separation(x: np.ndarray, rows: np.ndarray, noise: np.ndarray, labels: np.ndarray) -> float:
    """The least distance between two clusters' means, in their rows' standard deviations along
    the line that joins them.

    A point `x` stands for so many `rows`, which have the variance `noise` along any line.
    """
    centres, count = group_means(x, rows, labels), np.bincount(labels, rows)[:, None]
    offsets = x - centres[labels]
    squared = np.array([np.square(centres - centre).sum(axis=1) for centre in centres])
    along = offsets @ centres.T
    along = np.square(along - along[np.arange(len(x)), labels, None])
    along /= np.maximum(squared[labels], 1e-300)
    variance = group_means(along + noise[:, None], rows, labels)
    scatter = group_means((np.square(offsets) + noise[:, None]).sum(1, keepdims=True), rows, labels)
    variance, scatter = (
        (count * spread + FEW_ROWS * np.maximum(spread, spread.T)) / (count + FEW_ROWS)
        for spread in (variance, scatter)
    )
    error = CHANCE * scatter / count
    pairs = np.triu_indices(len(centres), 1)
    apart, spread = (squared - error - error.T)[pairs], (variance + variance.T)[pairs] / 2
    return float(np.sqrt(np.min(apart.clip(0) / (spread + 1e-18 * squared.max() + 1e-300))))
