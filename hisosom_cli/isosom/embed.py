"""Isomap (Algorithm 1, step I): geodesics from landmarks, then classical MDS.

With every point a landmark this is exact Isomap; otherwise the other points are placed by their
distances to the landmarks (de Silva and Tenenbaum's landmark MDS).
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.isosom.eigen import dot, leading_eigenpairs
from hisosom_cli.isosom.graph import NeighbourGraph
from hisosom_cli.isosom.options import AUTO
from hisosom_cli.neighbors.distance import squared_distance
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.random import pick
from hisosom_cli.neighbors.simd import LANES, if_less, less_bits, load, load_one, splat, store

# Every node stores its y, so this bounds the size of a model.
MAX_AUTO_DIM = 20
AUTO_SHARE = 0.01  # an axis is kept while its eigenvalue is this share of the largest
POSITIVE = 1e-6  # smaller shares are rounding in the geodesics
RESIDUAL_SOURCES, RESIDUAL_TARGETS = 48, 1000  # the pairs that estimate the residual variance


class Embedding(NamedTuple):
    """The points' coordinates from Isomap, and what they were computed from."""

    y: np.ndarray  # (n, dim)
    eigenvalues: np.ndarray  # the leading ones, descending, as variances
    landmarks: np.ndarray  # (m,)
    geodesics: np.ndarray  # (ceil(m / 16), n, 16): landmark l is [l // 16, :, l % 16]


@inner
def _breadth_first(graph: NeighbourGraph) -> np.ndarray:
    """Return the points of a connected graph in breadth-first order from point 0."""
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


@leaf
def _shorter(best: Any, out: np.ndarray, at: int, length: Any) -> Any:
    """Return the lesser of `best` and the distances at `at` plus `length`, lane by lane."""
    via = load(out, at) + length
    return if_less(via, best, via, best)


@leaf
def _improve(out: np.ndarray, at: int, best: Any) -> bool:
    """Store the distances `best` at `at`, and tell whether any is shorter than before."""
    shorter = less_bits(best, load(out, at)) != 0
    store(out, at, best)
    return shorter


@leaf
def _relax(graph: NeighbourGraph, i: int, out: np.ndarray, first: int) -> bool:
    """Shorten point i's paths through its neighbours, for four groups of landmarks from `first`.

    Four share the cost of the sweep's unpredictable branches, which halves the time of Isomap.
    Past the end, the last group is repeated.
    """
    step, last = out.shape[1] * LANES, len(out) - 1
    a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    a, b, c, d, own = a * step, b * step, c * step, d * step, i * LANES
    to_a = load(out, a + own)
    edges = range(np.uint64(graph.offsets[i]), np.uint64(graph.offsets[i + 1]))
    if first == last:
        for e in edges:
            to_a = _shorter(to_a, out, a + graph.target[e] * LANES, load_one(graph.length, e))
        return _improve(out, a + own, to_a)
    to_b, to_c, to_d = load(out, b + own), load(out, c + own), load(out, d + own)
    for e in edges:
        at, length = graph.target[e] * LANES, load_one(graph.length, e)
        to_a, to_b = _shorter(to_a, out, a + at, length), _shorter(to_b, out, b + at, length)
        to_c, to_d = _shorter(to_c, out, c + at, length), _shorter(to_d, out, d + at, length)
    shorter = _improve(out, a + own, to_a) | _improve(out, b + own, to_b)
    return shorter | _improve(out, c + own, to_c) | _improve(out, d + own, to_d)


@inner
def _geodesics(graph: NeighbourGraph, landmarks: np.ndarray) -> np.ndarray:
    """Find the graph distances from many landmarks at once, by the Bellman-Ford method.

    Sweeping up and down a breadth-first order carries distances across the graph in a few passes.
    """
    offsets, target, length, _ = graph
    order = _breadth_first(graph)
    n = len(order)
    out = np.empty(((len(landmarks) + LANES - 1) // LANES, n, LANES), length.dtype)
    stale = np.empty(n, np.int32)
    for at in range(0, out.size, LANES):
        store(out, at, splat(out, np.inf))
    for at in range(len(out) * LANES):
        out[at // LANES, landmarks[min(at, len(landmarks) - 1)], at % LANES] = 0
    for first in range(0, len(out), 4):
        for i in range(n):
            stale[i] = 1
        changed, upward = True, True
        while changed:
            changed = False
            for at in range(n):
                i = order[np.uint64(at if upward else n - 1 - at)]
                if not stale[np.uint64(i)]:
                    continue
                stale[np.uint64(i)] = 0
                if _relax(graph, i, out, first):
                    changed = True
                    for e in range(np.uint64(offsets[i]), np.uint64(offsets[i + 1])):
                        stale[np.uint32(target[e])] = 1
            upward = not upward
    return out


@inner
def _gram(geodesics: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the landmarks' Gram matrix, their mean squared distances, and the matrix's unit."""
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
    """Return how many axes to keep, given the eigenvalues and the number that was `asked` for."""
    most = max(asked, 0)
    if asked == AUTO:  # no more than the columns that vary
        for c in range(x.shape[1]):
            for i in range(1, len(x) if most < len(values) else 0):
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
    """Return the most axes that AUTO may choose. Few landmarks cannot tell many from noise."""
    return min(MAX_AUTO_DIM, max(3, landmarks // 4))


@inner
def _landmark_mds(
    x: np.ndarray, landmarks: np.ndarray, geodesics: np.ndarray, dim: int, seed: int
) -> Embedding:
    """Place the landmarks by classical MDS, and every point by its distances to them."""
    m = len(landmarks)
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


@kernel
def isomap(
    x: np.ndarray, graph: NeighbourGraph, dim: int, n_landmarks: int, seed: int
) -> Embedding:
    """Embed the points `x` of `graph` in at most `dim` axes; AUTO chooses from the spectrum."""
    landmarks = pick(len(x), n_landmarks, seed)
    return _landmark_mds(x, landmarks, _geodesics(graph, landmarks), dim, seed)


@inner
def _principal_components(x: np.ndarray, dim: int, seed: int) -> np.ndarray:
    """Return the rows' coordinates along their leading principal axes."""
    n, d = x.shape
    centred, covariance, trace = np.empty((d, n)), np.empty((d, d)), 0.0
    for c in range(d):
        total = 0.0
        for i in range(n):
            total += x[i, c]
        for i in range(n):
            centred[c, i] = x[i, c] - total / n
        trace += dot(centred, c, centred, c, n)
    for a in range(d):
        for b in range(a + 1):
            product = dot(centred, a, centred, b, n) / trace if trace > 0 else 0.0
            covariance[a, b] = covariance[b, a] = product
    values, vectors = leading_eigenpairs(covariance, d if dim == AUTO else min(d, dim), seed)
    y = np.zeros((n, _dimension(values, dim, x)), x.dtype)
    for i in range(n):
        for a in range(y.shape[1]):
            for c in range(d):
                y[i, a] += vectors[a, c] * centred[c, i]
    return y


@inner
def flat_isomap(x: np.ndarray, dim: int, n_landmarks: int, seed: int) -> np.ndarray:
    """Return the y of `isomap` on the complete graph, whose geodesics are straight lines."""
    if x.shape[1] <= auto_dim_limit(n_landmarks):  # the same as PCA, whose matrix is smaller
        return _principal_components(x, dim, seed)
    landmarks = pick(len(x), n_landmarks, seed)
    straight = np.empty(((len(landmarks) + LANES - 1) // LANES, len(x), LANES), x.dtype)
    for at in range(len(landmarks)):
        for i in range(len(x)):
            straight[at // LANES, i, at % LANES] = np.sqrt(squared_distance(x, i, x, landmarks[at]))
    return _landmark_mds(x, landmarks, straight, dim, seed).y


def residual_variance(embedding: Embedding) -> np.ndarray:
    """Return 1 - r^2 between geodesic and embedded distances, for 1, 2, ... axes."""
    sources = pick(len(embedding.landmarks), RESIDUAL_SOURCES, 0)
    targets = pick(len(embedding.y), RESIDUAL_TARGETS, 0)
    geodesic = embedding.geodesics[sources[:, None] // LANES, targets, sources[:, None] % LANES]
    geodesic = (geodesic - geodesic.mean(dtype=np.float64)).ravel()
    squared, out = np.zeros(len(geodesic)), []
    for axis in embedding.y.T.astype(np.float64):
        squared += np.square(axis[embedding.landmarks[sources], None] - axis[targets]).ravel()
        embedded = np.sqrt(squared)
        embedded -= embedded.mean()
        scale = np.linalg.norm(geodesic) * np.linalg.norm(embedded)
        out.append(max(0.0, 1 - (geodesic @ embedded / scale) ** 2) if scale else 0.0)
    return np.array(out)
