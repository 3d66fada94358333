"""Slow, obvious versions of what the kernels compute, and seeded rows to try them on.

Rows are float32 and weights float64, as in the pipeline: any other type is compiled afresh.
"""

import numpy as np


def cloud(n, d, seed=0, holes=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d)).astype(np.float32)
    x[rng.random((n, d)) < holes] = np.nan
    return x


def sheet(n, seed=0):
    """Uniform on a 2 x 1 rectangle."""
    return (np.random.default_rng(seed).random((n, 2)) * (2, 1)).astype(np.float32)


def blobs(centres, each, seed=0, spread=1.0):
    centres = np.repeat(np.array(centres, np.float32), each, axis=0)
    return centres + np.float32(spread) * cloud(*centres.shape, seed)


def squared_distances(rows, points):
    """Eq. 1: over the cells that each row knows."""
    gaps = np.asarray(rows, np.float64)[:, None] - np.asarray(points, np.float64)
    return np.nansum(gaps**2, axis=2)


def brute_force(rows, points, k):
    squared = squared_distances(rows, points)
    order = np.argsort(squared, axis=1, kind="stable")[:, :k]
    return order, np.sqrt(np.take_along_axis(squared, order, 1))


def mqe(rows, nodes):
    return brute_force(rows, nodes, 1)[1].mean()


def topographic_error(rows, nodes, z):
    first, second = brute_force(rows, nodes, 2)[0].T
    return (np.linalg.norm(z[first] - z[second], axis=1) > 1.001).mean()


def lli(row, source, target, k, ridge=1e-3):
    """Eq. 2 and 3, by the k x k system that the paper gives."""
    near = brute_force(row[None], source, k)[0][0]
    gaps = np.nan_to_num(source[near].astype(float) - row)
    gram = gaps @ gaps.T
    weights = np.linalg.solve(gram + ridge * np.trace(gram) * np.eye(len(near)), np.ones(len(near)))
    return weights / weights.sum() @ target[near]


def descend(row, x, parent):
    """The nodes that a row meets on its way down a tree."""
    path = [-1]
    while len(children := np.flatnonzero(parent == path[-1])):
        path.append(children[squared_distances(row[None], x[children]).argmin()])
    return path[1:]
