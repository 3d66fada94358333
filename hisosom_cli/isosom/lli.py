"""Local linear interpolation (Algorithm 2, Eq. 2 and 3), with a ridge."""

import numpy as np

from hisosom_cli.isosom.eigen import dot
from hisosom_cli.neighbors.jit import kernel, leaf
from hisosom_cli.neighbors.nearest import k_nearest, prepare

RIDGE = 1e-3  # as a share of the trace


@leaf
def _solve(work: np.ndarray, n: int) -> None:
    """Cholesky on the lower triangle of `work[:n]`; row n holds the right side, then the answer."""
    for b in range(n):
        scale = 1.0
        for a in range(b, n + 1):
            total = work[a, b] - dot(work, a, work, b, b)
            scale = 1 / np.sqrt(total) if a == b else scale
            work[a, b] = scale if a == b else total * scale
    for a in range(n - 1, -1, -1):
        for c in range(a + 1, n):
            work[n, a] -= work[c, a] * work[n, c]
        work[n, a] *= work[a, a]


@leaf
def _weights(gaps: np.ndarray, trust: np.ndarray, ridge: float, work: np.ndarray) -> None:
    """Turn `trust` into the w that minimises |w gaps|^2 + ridge |w / trust|^2, up to scale.

    `gaps` (k, d) comes multiplied by `trust`. The smaller of a k x k and a d x d system is solved.
    """
    k, d = gaps.shape
    if k <= d:
        for a in range(k):
            for b in range(a + 1):
                work[a, b] = dot(gaps, a, gaps, b, d) + (ridge if a == b else 0.0)
            work[k, a] = trust[a]
        _solve(work, k)
        for j in range(k):
            trust[j] *= work[k, j]
        return
    for a in range(d):
        for b in range(a + 1):
            total = ridge if a == b else 0.0
            for j in range(k):
                total += gaps[j, a] * gaps[j, b]
            work[a, b] = total
        total = 0.0
        for j in range(k):
            total += gaps[j, a] * trust[j]
        work[d, a] = total
    _solve(work, d)
    for j in range(k):
        total = trust[j]
        for a in range(d):
            total -= gaps[j, a] * work[d, a]
        trust[j] *= total


@kernel
def blend(
    rows: np.ndarray,
    near: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    ridge: float,
    locality: float,
) -> np.ndarray:
    """Rebuild each row from `source[near]` over its known cells; mix `target[near]` alike.

    The ridge on a neighbour grows as its squared distance to the power `locality`, so above 0
    the answer leans on the nearest. `near` (n, k) is best first.
    """
    (n, k), d = near.shape, rows.shape[1]
    out, mixed = np.empty((n, target.shape[1]), target.dtype), np.empty(target.shape[1])
    gaps, weight, work = np.empty((k, d)), np.empty(k), np.empty((min(k, d) + 1, min(k, d)))
    for i in range(n):
        trace, closest = 0.0, 0.0
        for j in range(k):
            point = np.uint64(near[i, j])
            for c in range(d):
                gap = np.float64(source[point, c]) - rows[i, c]
                gaps[j, c] = gap if gap == gap else 0.0
            squared = dot(gaps, j, gaps, j, d)
            closest = squared if j == 0 else closest
            weight[j] = 1.0
            if locality > 0 and squared > closest:
                weight[j] = (closest / squared) ** (locality / 2)
                for c in range(d):
                    gaps[j, c] *= weight[j]
            trace += squared * weight[j] ** 2
        _weights(gaps, weight, ridge * trace if trace > 0 else 1.0, work)
        total = 0.0
        for c in range(len(mixed)):
            mixed[c] = 0.0
        for j in range(k):
            point, share = np.uint64(near[i, j]), weight[j]
            total += share
            for c in range(len(mixed)):
                mixed[c] += share * target[point, c]
        for c in range(len(mixed)):
            out[i, c] = mixed[c] / total
    return out


@kernel
def interpolate(rows: np.ndarray, source: np.ndarray, target: np.ndarray, k: int) -> np.ndarray:
    """Carry `rows` from the space of `source` to that of `target` over `k` effective neighbours."""
    return blend(rows, k_nearest(prepare(rows), source, k)[0], source, target, RIDGE, 0.0)
