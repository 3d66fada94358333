"""Unknown cells by LLI over a row's best matches (the paper's section 4, with Eq. 2 and 3).

As in the paper, weights that sum to 1 rebuild the known cells and are then applied to the others.
They are found as in ordinary kriging, of which Eq. 2 is the case without curvature or noise:
real matches are noisy, and some lie on another branch of the answer.

Distances count in units of the matches' own spread, so one set of constants serves all data. They
were chosen on validation splits of pose, digit and pen data and of noisy and exact functions.
"""

from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.isosom.cholesky import (
    LinearSystems,
    add_to_diagonal,
    new_systems,
    pack,
    set_gram,
    solve,
)
from hisosom_cli.isosom.lli import weighted_mean
from hisosom_cli.neighbors.distance import set_difference, squared_distance
from hisosom_cli.neighbors.jit import kernel, leaf, outlined
from hisosom_cli.neighbors.simd import LANES, load, multiply_add, splat, store

NEIGHBOURS = 48  # the matches that take part; they fill three SIMD vectors
SLOPE = 0.1  # the linear part of the variogram: the paper's own term
BEND = 0.7  # how fast its curved part levels off
RIDGE = 0.025  # the noise that each match is assumed to have
NEAR = 0.5  # beyond this squared distance the ridge grows quickly
DISAGREEMENT = 0.1  # more ridge for a match that disagrees with the first estimate
GAP = 5.0  # a step this many times the matches' median one leads to another branch,
WIDE = 2.0  # if it is also this long; otherwise tight clumps of nodes would each be a branch
SAME = 1e-8  # a squared distance this small is rounding
LEAST_UNIT = 1e-300  # a smaller squared spread has no reciprocal, and counts as none
HALVINGS = 8  # bring an exponent, which is at most 4 BEND NEIGHBOURS, within reach of its series


class _KrigingWorkspace(NamedTuple):
    """The working memory for one row's matches."""

    squared: np.ndarray  # (k,): their distances from the row
    link: np.ndarray  # (k,): in Prim's algorithm, each one's step from those that are taken
    steps: np.ndarray  # (k,): the steps taken
    gaps: np.ndarray  # (k, d padded to 16) float32: from the row, in units of their spread
    norms: np.ndarray  # (k padded to 16,) float32: the gaps' squared lengths
    own: np.ndarray  # the same: the variogram of those


@outlined
def _keep_best_branch(
    nodes: np.ndarray, near: np.ndarray, unit: float, work: _KrigingWorkspace
) -> int:
    """Move to the front the matches that short steps join to the best one, and count them.

    Prim's algorithm takes all of them before its first long step. `unit` is squared.
    """
    k, link, steps, squared = len(near), work.link, work.steps, work.squared
    for at in range(1, k):
        closest, longest = at, 0.0
        for j in range(at, k):
            step = squared_distance(nodes, near[at - 1], nodes, near[j])
            link[j] = step if at == 1 else min(link[j], step)
            longest = max(longest, link[j])
        if at == 1 and longest <= WIDE**2 * unit:  # no step can be long
            return k
        for j in range(at, k):
            closest = j if link[j] < link[closest] else closest
        steps[at], link[closest] = link[closest], link[at]
        near[at], near[closest] = near[closest], near[at]
        squared[at], squared[closest] = squared[closest], squared[at]
    for at in range(1, k):
        if steps[at] > WIDE**2 * unit:
            far_shorter = 0
            for other in range(1, k):
                far_shorter += GAP**2 * steps[other] < steps[at]
            if 2 * far_shorter >= k - 1:
                return at
    return k


@outlined
def _choose_matches(
    rows: np.ndarray, i: int, nodes: np.ndarray, near: np.ndarray, work: _KrigingWorkspace
) -> int:
    """Move to the front of `near` the matches that have a say in row i, and count them."""
    k, unit = len(near), 0.0
    for j in range(k):
        work.squared[j] = squared_distance(rows, i, nodes, near[j])
        unit += work.squared[j] / len(near)
    if work.squared[0] <= SAME * unit:  # the row lies on some nodes, so the others have no say
        while work.squared[k - 1] > SAME * unit:
            k -= 1
    return _keep_best_branch(nodes, near[:k], unit, work)


@leaf
def _variogram(like: np.ndarray, squared: Any) -> Any:
    """Return SLOPE x + 1 - exp(-BEND x) for 16 squared distances x."""
    small, series = squared * splat(like, -BEND / 2**HALVINGS), splat(like, 1 / 24)
    for term in 1 / 6, 1 / 2, 1.0:
        series = multiply_add(series, small, splat(like, term))
    grown = series * small  # exp - 1, which keeps its precision as the exponent is doubled
    for _ in range(HALVINGS):
        grown = multiply_add(grown, grown, grown + grown)
    return squared * splat(like, SLOPE) - grown


@outlined
def _covariances(systems: LinearSystems, s: int, count: int, work: _KrigingWorkspace) -> None:
    """Turn the dot products of the matches' offsets into the covariance of their errors."""
    matrix, norms, own = systems.matrix, work.norms, work.own
    for a in range(len(norms)):
        norms[a] = matrix[s, a, a] if a < count else 0.0
    for a in range(0, count, LANES):
        store(own, a, _variogram(own, load(norms, a)))
    for a in range(count):
        for b in range(0, a + 1, LANES):
            at = (s * matrix.shape[1] + a) * matrix.shape[2] + b
            both = splat(own, norms[a]) + load(norms, b)
            apart = multiply_add(load(matrix, at), splat(own, -2), both)
            shared = splat(own, own[a]) + load(own, b) - _variogram(own, apart)
            store(matrix, at, shared * splat(own, 0.5))


@outlined
def _build_kriging_system(
    systems: LinearSystems,
    s: int,
    row: tuple,
    nodes: np.ndarray,
    hits: np.ndarray,
    work: _KrigingWorkspace,
) -> None:
    """Build system s for the weights of a `row`, which is the rows, its number and its matches."""
    (rows, i, near), matrix = row, systems.matrix[s]
    k, count, unit, usual = len(matrix) - 1, len(near), 0.0, 0.0
    for a in range(count):
        work.link[a] = np.sqrt(max(1, hits[near[a]]))  # how far to trust it
        unit, usual = unit + work.squared[a], usual + work.link[a]
    factor = np.sqrt(count / unit) if unit > LEAST_UNIT else 1.0
    for a in range(count):
        set_difference(work.gaps, a, rows, i, nodes, near[a], factor)
    set_gram(systems, s, work.gaps, count)
    _covariances(systems, s, count, work)
    for a in range(count):
        matrix[a, a] += RIDGE * (NEAR + work.norms[a]) ** 2 * usual / (count * work.link[a])
        matrix[k, a] = 1.0
    for a in range(count, k):  # the matches that were left out get the weight 0
        for b in range(a):
            matrix[a, b] = 0.0
        matrix[a, a], matrix[k, a] = 1.0, 0.0


@outlined
def _penalise_disagreement(
    systems: LinearSystems,
    s: int,
    guess: np.ndarray,
    nodes: np.ndarray,
    near: np.ndarray,
    work: _KrigingWorkspace,
) -> None:
    """Add to the ridge of each match as far as it disagrees with the first estimate.

    `guess` (1, d) is that estimate in the unknown cells, and NaN in the known.
    """
    usual = 0.0
    for a in range(len(near)):
        work.link[a] = squared_distance(guess, 0, nodes, near[a])
        usual += work.link[a]
    for a in range(len(near) if usual > LEAST_UNIT else 0):
        add_to_diagonal(systems, s, a, DISAGREEMENT * (work.link[a] * (len(near) / usual)) ** 2)


@kernel
def completed(
    rows: np.ndarray, near: np.ndarray, nodes: np.ndarray, hits: np.ndarray
) -> np.ndarray:
    """Fill each NaN of float64 `rows` from the nodes `near` (n, k), which are best first.

    A node that is the mean of more rows counts for more. A row without matches stays unknown.
    """
    (n, d), k = rows.shape, near.shape[1]
    out, near, systems = rows.copy(), near.copy(), new_systems(k)
    reals, padded = np.empty((3, k)), np.zeros((2, systems.matrix.shape[2]), np.float32)
    gaps = np.empty((k, -(-d // LANES) * LANES), np.float32)
    work = _KrigingWorkspace(reals[0], reals[1], reals[2], gaps, padded[0], padded[1])
    counts, mixed, guess = np.zeros(LANES, np.int64), np.empty(d + LANES + k), np.empty((1, d))
    for start in range(0, n, LANES):
        for s in range(min(LANES, n - start)):
            i = start + s
            counts[s] = _choose_matches(rows, i, nodes, near[i], work) if near[i, 0] >= 0 else 0
            _build_kriging_system(systems, s, (rows, i, near[i, : counts[s]]), nodes, hits, work)
        pack(systems)
        for turn in range(2):
            solve(systems)
            for s in range(min(LANES, n - start)):
                i, used = start + s, near[start + s, : counts[s]]
                weighted_mean(systems, s, nodes, used, mixed)
                for c in range(d if len(used) else 0):
                    known = rows[i, c] == rows[i, c]
                    guess[0, c] = np.nan if known else mixed[c]
                    out[i, c] = rows[i, c] if known else mixed[c]
                if not turn:
                    _penalise_disagreement(systems, s, guess, nodes, used, work)
    return out
