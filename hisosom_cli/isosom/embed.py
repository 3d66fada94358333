"""Isomap (Algorithm 1, step I): geodesics from landmarks, then classical MDS.

With every point a landmark this is exact Isomap; otherwise the other points are placed by their
distances to the landmarks (de Silva and Tenenbaum's landmark MDS).
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.eigen import dot, leading_eigenpairs
from hisosom_cli.isosom.graph import Graph
from hisosom_cli.isosom.options import AUTO
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.random import pick
from hisosom_cli.neighbors.simd import LANES, if_less, less_bits, load, load_one, splat, store

MAX_AUTO_DIM = 20
AUTO_SHARE = 0.01  # an axis is kept while its eigenvalue is this share of the largest
POSITIVE = 1e-6  # smaller shares are rounding in the geodesics
RESIDUAL_SOURCES, RESIDUAL_TARGETS = 48, 1000  # the pairs that estimate the residual variance


class Embedding(NamedTuple):
    y: np.ndarray  # (n, dim)
    eigenvalues: np.ndarray  # the leading ones, descending, as variances
    landmarks: np.ndarray  # (m,)
    geodesics: np.ndarray  # (ceil(m / 16), n, 16): landmark l is [l // 16, :, l % 16]


@inner
def _breadth_first(graph: Graph) -> np.ndarray:
    n = len(graph.offsets) - 1
    order, seen, count = np.zeros(n, np.int64), np.zeros(n, np.int32), 1
    seen[0] = 1
    for at in range(n):
        if count == n:
            break
        for e in range(graph.offsets[order[at]], graph.offsets[order[at] + 1]):
            if not seen[graph.target[e]]:
                seen[graph.target[e]], order[count] = 1, graph.target[e]
                count += 1
    return order


@inner
def _geodesics(graph: Graph, landmarks: np.ndarray) -> np.ndarray:
    """Bellman-Ford for 16 landmarks at once.

    Sweeping up and down a breadth-first order carries distances across the graph in a few passes.
    """
    offsets, target, length, _ = graph
    order = _breadth_first(graph)
    n = len(order)
    out = np.empty(((len(landmarks) + LANES - 1) // LANES, n, LANES), length.dtype)
    stale = np.empty(n, np.int32)
    for g in range(len(out)):
        base = g * n * LANES
        for i in range(n):
            store(out, base + i * LANES, splat(out, np.inf))
            stale[i] = 1
        for lane in range(LANES):
            out[g, landmarks[min(g * LANES + lane, len(landmarks) - 1)], lane] = 0
        changed, upward = True, True
        while changed:
            changed = False
            for at in range(n):
                i = order[at if upward else n - 1 - at]
                if not stale[i]:
                    continue
                stale[i] = 0
                before = best = load(out, base + i * LANES)
                for e in range(offsets[i], offsets[i + 1]):
                    via = load(out, base + target[e] * LANES) + load_one(length, e)
                    best = if_less(via, best, via, best)
                if less_bits(best, before):
                    store(out, base + i * LANES, best)
                    changed = True
                    for e in range(offsets[i], offsets[i + 1]):
                        stale[target[e]] = 1
            upward = not upward
    return out


@inner
def _gram(geodesics: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The landmarks' doubly centred squared distances in some unit, their means, and that unit."""
    m = len(landmarks)
    gram, mean, overall = np.empty((m, m)), np.zeros(m), 0.0
    for a in range(m):
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = (
                np.float64(geodesics[b // LANES, landmarks[a], b % LANES]) ** 2
            )
    for a in range(m):
        for b in range(m):
            mean[a] += gram[a, b] / m
        overall += mean[a] / m
    unit = overall if overall > 0 else 1.0
    for a in range(m):
        for b in range(m):
            gram[a, b] = -0.5 * (gram[a, b] - mean[a] - mean[b] + overall) / unit
    return gram, mean, unit


@inner
def _dimension(values: np.ndarray, asked: int, x: np.ndarray) -> int:
    most = max(asked, 0)
    if asked == AUTO:  # no more than the columns that vary
        for c in range(x.shape[1]):
            for i in range(1, len(x)):
                if x[i, c] != x[0, c]:
                    most += 1
                    break
    dim = 1
    while dim < min(most, len(values)):
        if values[dim] <= values[0] * (POSITIVE if asked != AUTO or dim < 2 else AUTO_SHARE):
            break
        dim += 1
    return dim


@leaf
def auto_dim_limit(landmarks: int) -> int:
    """A few landmarks cannot tell many axes from noise."""
    return min(MAX_AUTO_DIM, max(3, landmarks // 4))


@kernel
def isomap(x: np.ndarray, graph: Graph, dim: int, n_landmarks: int, seed: int) -> Embedding:
    """Embed the points `x` of `graph` in at most `dim` axes; AUTO chooses from the spectrum."""
    landmarks = pick(len(x), n_landmarks, seed)
    m = len(landmarks)
    geodesics = _geodesics(graph, landmarks)
    gram, mean, unit = _gram(geodesics, landmarks)
    most = auto_dim_limit(m) if dim == AUTO else dim
    values, vectors = leading_eigenpairs(gram, min(m, most), seed)
    y = np.empty((len(x), _dimension(values, dim, x)), x.dtype)
    for a in range(len(values)):
        values[a] *= unit
        for b in range(m):
            vectors[a, b] *= -0.5 / np.sqrt(values[a]) if values[a] > 0 else 0.0
        values[a] /= m
    centred = np.empty((1, m))
    for i in range(len(x)):
        for b in range(m):
            centred[0, b] = np.float64(geodesics[b // LANES, i, b % LANES]) ** 2 - mean[b]
        for a in range(y.shape[1]):
            y[i, a] = dot(vectors, a, centred, np.int64(0), m)
    return Embedding(y, values, landmarks, geodesics)


def residual_variance(embedding: Embedding) -> np.ndarray:
    """1 - r^2 between geodesic and embedded distances, using the first 1, 2, ... axes."""
    sources = pick(len(embedding.landmarks), RESIDUAL_SOURCES, 0)
    targets = pick(len(embedding.y), RESIDUAL_TARGETS, 0)
    geodesic = embedding.geodesics[sources[:, None] // LANES, targets, sources[:, None] % LANES]
    geodesic = (geodesic - geodesic.mean(dtype=np.float64)).ravel()
    squared, out = np.zeros(len(geodesic)), []
    for axis in embedding.y.T.astype(np.float64):
        squared += np.square(axis[embedding.landmarks[sources], None] - axis[targets]).ravel()
        embedded = np.sqrt(squared) - np.sqrt(squared).mean()
        scale = np.linalg.norm(geodesic) * np.linalg.norm(embedded)
        out.append(max(0.0, 1 - (geodesic @ embedded / scale) ** 2) if scale else 0.0)
    return np.array(out)
