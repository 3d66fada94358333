"""Unknown cells by LLI over a row's best matches (the paper's section 4, with Eq. 2 and 3).

As in the paper, weights that sum to 1 rebuild the known cells and are then applied to the others.
They are found as in ordinary kriging, of which Eq. 2 is the case without curvature or noise:
real matches are noisy, and some lie on another branch of the answer.

Distances count in units of the matches' own spread, so one set of constants serves all data. They
were chosen on validation splits of pose, digit and pen data and of noisy and exact functions.
"""

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel, leaf

NEIGHBOURS = 48
SLOPE = 0.1  # the linear part of the variogram: the paper's own term
BEND = 0.7  # how fast its curved part levels off
RIDGE = 0.025
NEAR = 0.5  # beyond this squared distance the ridge grows quickly
DISSENT = 0.1  # more ridge for a match that disagrees with the first estimate
GAP = 5.0  # a step this many times the matches' median one leads to another branch,
WIDE = 2.0  # if it is also this long; otherwise tight clumps of nodes would each be a branch
SAME = 1e-8  # a squared distance this small is rounding


@inner
def _add_pairs(columns: np.ndarray, pairs: np.ndarray) -> None:
    """Add the squared distances between the k points of `columns` (d, k) to `pairs` (k, k)."""
    for a in range(len(pairs)):
        for c in range(len(columns)):
            value = columns[c, a]
            for b in range(len(pairs)):
                pairs[a, b] += (columns[c, b] - value) ** 2


@inner
def _branch(pairs: np.ndarray, unit: float) -> np.ndarray:
    """The matches that short steps join to the best one, which is match 0.

    Prim's algorithm takes all of them before its first long step. `pairs` and `unit` are squared.
    """
    k = len(pairs)
    order, steps, link = np.zeros(k, np.int64), np.zeros(k), pairs[0].copy()
    link[0] = -1.0  # taken
    for at in range(1, k):
        step = np.inf
        for j in range(k):
            if 0 <= link[j] <= step:
                order[at], step = j, link[j]
        steps[at], link[order[at]] = step, -1.0
        for j in range(k):
            link[j] = min(link[j], pairs[order[at], j])
    for at in range(1, k):
        far_shorter = 0
        for other in range(1, k):
            far_shorter += GAP**2 * steps[other] < steps[at]
        if steps[at] > WIDE**2 * unit and 2 * far_shorter >= k - 1:
            return order[:at]
    return order


@leaf
def _variogram(squared: float) -> float:
    return SLOPE * squared + 1 - np.exp(-BEND * squared)


@inner
def _weights(system: np.ndarray) -> np.ndarray:
    """The w that sums to 1 and minimises w' A w, by Cholesky on the upper triangle of A."""
    k, work, w = len(system), system.copy(), np.ones(len(system))
    for a in range(k):
        pivot = work[a]
        for b in range(a + 1, k):
            factor, source, target = pivot[b] / pivot[a], pivot[b:], work[b, b:]
            for c in range(len(target)):
                target[c] -= factor * source[c]
            w[b] -= factor * w[a]
    total = 0.0
    for a in range(k - 1, -1, -1):
        for b in range(a + 1, k):
            w[a] -= work[a, b] * w[b]
        w[a] /= work[a, a]
        total += w[a]
    for a in range(k):
        w[a] /= total
    return w


@inner
def _system(
    squared: np.ndarray, pairs: np.ndarray, trust: np.ndarray, used: np.ndarray
) -> np.ndarray:
    """The covariance of the `used` matches' errors as guesses for the row."""
    k, unit, usual = len(used), 0.0, 0.0
    for j in used:
        unit, usual = unit + squared[j] / k, usual + trust[j] / k
    unit = unit if unit > 0 else 1.0
    system, own = np.zeros((k, k)), np.empty(k)
    for a in range(k):
        own[a] = _variogram(squared[used[a]] / unit)
        for b in range(a):
            system[b, a] = (own[a] + own[b] - _variogram(pairs[used[a], used[b]] / unit)) / 2
        system[a, a] = own[a]
        system[a, a] += RIDGE * (NEAR + squared[used[a]] / unit) ** 2 * usual / trust[used[a]]
    return system


@inner
def _mix(system: np.ndarray, values: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
    w = _weights(system)
    for c in range(len(values)):
        total = 0.0
        for a in range(len(used)):
            total += w[a] * values[c, used[a]]
        out[c] = total


@inner
def _estimate(gaps: np.ndarray, values: np.ndarray, trust: np.ndarray, out: np.ndarray) -> None:
    """From k matches: their known cells less the row's (d, k), and their other cells (e, k)."""
    k, unit = len(trust), 0.0
    squared, pairs = np.zeros(k), np.zeros((k, k))
    for j in range(k):
        for c in range(len(gaps)):
            squared[j] += gaps[c, j] ** 2
        unit += squared[j] / k
    if squared[0] <= SAME * unit:  # the row lies on some nodes, so the others have no say
        while squared[k - 1] > SAME * unit:
            k -= 1
        pairs = np.zeros((k, k))
    _add_pairs(gaps, pairs)
    whole = pairs.copy()
    _add_pairs(values, whole)
    used = _branch(whole, unit)
    system = _system(squared, pairs, trust, used)
    _mix(system, values, used, out)
    dissent, usual = np.zeros(len(used)), 0.0
    for a in range(len(used)):
        for c in range(len(values)):
            dissent[a] += (values[c, used[a]] - out[c]) ** 2
        usual += dissent[a] / len(used)
    if usual > 0:
        for a in range(len(used)):
            system[a, a] += DISSENT * (dissent[a] / usual) ** 2
        _mix(system, values, used, out)


@kernel
def completed(
    rows: np.ndarray, near: np.ndarray, nodes: np.ndarray, hits: np.ndarray
) -> np.ndarray:
    """`rows` with each NaN filled from the nodes `near` (n, k), which are best first.

    A node that is the mean of more rows counts for more. A row without matches stays unknown.
    """
    (n, d), k = rows.shape, near.shape[1]
    out, cells, trust, filled = rows.copy(), np.empty((d, k)), np.empty(k), np.empty(d)
    for i in range(n):
        if near[i, 0] < 0:
            continue
        for j in range(k):
            trust[j] = np.sqrt(max(1, hits[near[i, j]]))
        known, rest = 0, d  # known columns fill `cells` from the front, the others from the back
        for c in range(d):
            if rows[i, c] == rows[i, c]:
                at, origin, known = known, rows[i, c], known + 1
            else:
                at, origin, rest = rest - 1, 0.0, rest - 1
            for j in range(k):
                cells[at, j] = nodes[near[i, j], c] - origin
        _estimate(cells[:known], cells[known:], trust, filled[known:])
        rest = d
        for c in range(d):
            if rows[i, c] != rows[i, c]:
                rest -= 1
                out[i, c] = filled[rest]
    return out
