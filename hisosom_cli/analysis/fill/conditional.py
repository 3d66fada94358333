"""A row's unknown cells given its known ones, under mixtures of Student's t distributions.

With the precision matrix P, known columns K and unknown columns U, a component's conditional mean
is mean_U - inv(P_UU) P_UK (x_K - mean_K), so only a matrix the size of the gaps is inverted. Each
SIMD lane holds one component. Several mixtures lie side by side and are worked out together.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.simd import LANES, load, load_one, multiply_add, splat, store

# The degrees of freedom. Heavy tails keep outliers from bending a component, and widen the error
# bars of rows that lie far out.
FREEDOM = 8.0
NEGLIGIBLE = 1e-3  # a component with less of a row's probability learns nothing from it


class Components(NamedTuple):
    """Holds the components of all the mixtures, 16 to a tile."""

    mean: np.ndarray  # (tiles, d, 16)
    precision: np.ndarray  # (tiles, d, d, 16)
    log_weight: np.ndarray  # of each component's share over the root of its determinant
    starts: np.ndarray  # mixture e has the components starts[e]:starts[e + 1]


class ComponentSums(NamedTuple):
    """Holds what EM gathers for each component, about its present mean."""

    rows: np.ndarray  # (k,)
    weight: np.ndarray  # (k,): the same, with rows that lie far out counting for less
    first: np.ndarray  # (k, d)
    second: np.ndarray  # (k, d, d), in the lower triangle


class ConditioningWorkspace(NamedTuple):
    """Holds one row's results. Those that depend only on its gaps are kept until they change."""

    columns: np.ndarray  # the known columns, then the unknown ones
    gaps: np.ndarray  # the mask that `inverse` and `log_det` belong to
    inverse: np.ndarray  # (tiles, m, m, 16) in its first cells: inv(P_UU)
    log_det: np.ndarray  # of P_UU
    offset: np.ndarray  # (tiles, d, 16): the row less the mean, in the order of `columns`
    squared: np.ndarray  # Mahalanobis distances over the known cells
    share: np.ndarray  # each component's probability within its mixture
    lanes: np.ndarray  # (d + 1, 16) of scratch space


def allocate_workspace(parts: Components, rows: np.ndarray) -> ConditioningWorkspace:
    (tiles, d, _), most = parts.mean.shape, np.isnan(rows).sum(axis=1).max(initial=0)
    log_det, squared, share = np.zeros((3, tiles * LANES))
    inverse, offset = np.empty(tiles * most * most * LANES), np.empty(parts.mean.shape)
    columns, lanes = np.arange(d), np.empty((d + 1, LANES))
    return ConditioningWorkspace(
        columns, np.full(d, -1), inverse, log_det, offset, squared, share, lanes
    )


@leaf
def _invert(parts: Components, t: int, known: int, work: ConditioningWorkspace) -> None:
    """Invert one tile's P_UU by bordering: each step adds a column to the inverse so far."""
    d, inverse, lanes = len(work.columns), work.inverse, work.lanes
    m, zero = d - known, splat(lanes, 0)
    base, last = t * m * m * LANES, d * LANES
    for lane in range(LANES):
        work.log_det[t * LANES + lane] = 0.0
    product = splat(lanes, 1)
    for j in range(m):
        line = (t * d + work.columns[known + j]) * d * LANES
        pivot = load(parts.precision, line + work.columns[known + j] * LANES)
        for a in range(j):
            total = zero
            for b in range(j):
                cell = load(parts.precision, line + work.columns[known + b] * LANES)
                total = multiply_add(load(inverse, base + (a * m + b) * LANES), cell, total)
            store(lanes, a * LANES, total)
            pivot = pivot - total * load(parts.precision, line + work.columns[known + a] * LANES)
        store(lanes, last, pivot)
        for lane in range(LANES):
            lanes[d, lane] = 1 / lanes[d, lane]
        reciprocal = load(lanes, last)
        for a in range(j):
            factor = load(lanes, a * LANES) * reciprocal
            for b in range(j):
                at = base + (a * m + b) * LANES
                store(inverse, at, multiply_add(factor, load(lanes, b * LANES), load(inverse, at)))
            store(inverse, base + (a * m + j) * LANES, zero - factor)
            store(inverse, base + (j * m + a) * LANES, zero - factor)
        store(inverse, base + (j * m + j) * LANES, reciprocal)
        product = product * pivot
        if j % 16 == 15 or j == m - 1:  # logarithms are slow, and more pivots could overflow
            store(lanes, last, product)
            for lane in range(LANES):
                work.log_det[t * LANES + lane] += np.log(lanes[d, lane])
            product = splat(lanes, 1)


@leaf
def _regress(
    parts: Components, t: int, rows: np.ndarray, i: int, known: int, work: ConditioningWorkspace
) -> None:
    """Find one tile's offsets from the mean, known and expected, and its Mahalanobis distances."""
    d, columns, offset, lanes = len(work.columns), work.columns, work.offset, work.lanes
    m, base, zero = d - known, t * d * LANES, splat(lanes, 0)
    squared = zero
    for a in range(d):
        line, total = (t * d + columns[a]) * d * LANES, zero
        for b in range(min(a, known)):
            cell = load(parts.precision, line + columns[b] * LANES)
            total = multiply_add(cell, load(offset, base + b * LANES), total)
        if a < known:
            own = load_one(rows, i * d + columns[a]) - load(parts.mean, base + columns[a] * LANES)
            store(offset, base + a * LANES, own)
            diagonal = load(parts.precision, line + columns[a] * LANES)
            squared = multiply_add(own, multiply_add(diagonal, own, total + total), squared)
        else:
            store(lanes, (a - known) * LANES, total)
    for a in range(m):
        total = zero
        for b in range(m):
            cell = load(work.inverse, ((t * m + a) * m + b) * LANES)
            total = multiply_add(cell, load(lanes, b * LANES), total)
        store(offset, base + (known + a) * LANES, zero - total)
        squared = squared - total * load(lanes, a * LANES)
    store(work.squared, t * LANES, squared)


@inner
def _condition(parts: Components, rows: np.ndarray, i: int, work: ConditioningWorkspace) -> int:
    """Fill `work` for row i. Returns how many of its cells are known."""
    d, known, same = rows.shape[1], 0, True
    for c in range(d):
        gap = np.isnan(rows[i, c])
        same &= work.gaps[c] == gap
        work.columns[known], work.gaps[c] = c, gap
        known += 1 - gap
    count = known
    for c in range(d):
        if work.gaps[c]:
            work.columns[count] = c
            count += 1
    for t in range(len(parts.mean)):
        if not same:
            _invert(parts, t, known, work)
        _regress(parts, t, rows, i, known, work)
    for e in range(len(parts.starts) - 1):
        best, total = -np.inf, 0.0
        for j in range(parts.starts[e], parts.starts[e + 1]):
            work.squared[j] = max(0.0, work.squared[j])
            far = (FREEDOM + known) * np.log(1 + work.squared[j] / FREEDOM)
            work.share[j] = parts.log_weight[j] - (work.log_det[j] + far) / 2
            best = max(best, work.share[j])
        for j in range(parts.starts[e], parts.starts[e + 1]):
            work.share[j] = np.exp(work.share[j] - best) if work.share[j] > best - 14 else 0.0
            total += work.share[j]
        for j in range(parts.starts[e], parts.starts[e + 1]):
            work.share[j] /= total
    return known


@kernel
def expect(
    parts: Components,
    rows: np.ndarray,
    work: ConditioningWorkspace,
    mean: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Write each mixture's mean and variance (mixtures, gaps) of the gaps, in row-major order."""
    d, cell = rows.shape[1], 0
    for i in range(len(rows)):
        known = _condition(parts, rows, i, work)
        m = d - known
        for e in range(len(parts.starts) - 1):
            for a in range(m):
                mean[e, cell + a] = variance[e, cell + a] = 0.0
            for j in range(parts.starts[e], parts.starts[e + 1]):
                if work.share[j] == 0:
                    continue
                t, lane, share = j // LANES, j % LANES, work.share[j]
                widened = (FREEDOM + work.squared[j]) / (FREEDOM + known - 2)
                for a in range(m):
                    value = parts.mean[t, work.columns[known + a], lane]
                    value += work.offset[t, known + a, lane]
                    own = widened * work.inverse[((t * m + a) * m + a) * LANES + lane]
                    mean[e, cell + a] += share * value
                    variance[e, cell + a] += share * (own + value * value)
            for at in range(cell, cell + m):
                variance[e, at] = max(0.0, variance[e, at] - mean[e, at] * mean[e, at])
        cell += m


@kernel
def gather(
    parts: Components,
    rows: np.ndarray,
    weight: np.ndarray,
    work: ConditioningWorkspace,
    sums: ComponentSums,
) -> None:
    """Take the E step of EM for t mixtures with missing cells (Liu and Rubin, 1995)."""
    d, columns = rows.shape[1], work.columns
    offset = np.empty(d)
    for i in range(len(rows)):
        known = _condition(parts, rows, i, work)
        m = d - known
        for j in range(parts.starts[-1]):
            if work.share[j] < NEGLIGIBLE:
                continue
            t, lane, share = j // LANES, j % LANES, weight[i] * work.share[j]
            robust = share * (FREEDOM + known) / (FREEDOM + work.squared[j])
            sums.rows[j] += share
            sums.weight[j] += robust
            for a in range(d):
                offset[columns[a]] = work.offset[t, a, lane]
            for a in range(d):
                factor = robust * offset[a]
                sums.first[j, a] += factor
                for b in range(a + 1):
                    sums.second[j, a, b] += factor * offset[b]
            for a in range(m):
                for b in range(a + 1):
                    unsure = work.inverse[((t * m + a) * m + b) * LANES + lane]
                    sums.second[j, columns[known + a], columns[known + b]] += share * unsure
