"""Learns from hidden cells how much each estimate counts, and how wide the error bars must be.

Both depend on how difficult a cell is: a linear model is best where closely related columns are
known, and neighbours where they are not. Difficulty is the logarithm of the variance that the
simplest model leaves.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

COVERAGE = 0.9  # the interval that the docs promise, and that the widths are fitted for
NORMAL_QUANTILE = 1.6449  # the mean +- this many standard deviations covers that much
MOST_KNOTS = 5  # of the piecewise linear weights, which change slowly with difficulty
CELLS_PER_KNOT = 800  # fewer cannot fix up to eight weights
EVEN_CELLS = 40.0  # the prior that all estimates are equally good counts as this many cells
COLUMN_CELLS = 50  # a column with so many hidden cells is half trusted with its own width
LEAST_COLUMN_WIDTH = 0.3  # a column that is mostly exact is not always so
FEWEST_CELLS = 30  # fewer hidden cells cannot fix a 90% quantile
LEAST_SD = 1e-6  # keeps the logarithm of an exact estimate's error finite
OWN_POWERS = np.array([1.0, 0, 0, 0])  # the prior: only the larger mixtures' own variance counts
OWN_PART = 0.01  # this share of that variance is added to the other predictors, which may be 0
MOST_POWER = 1.2  # a larger sum of powers would magnify any difference from the trials
SURER = 2.0  # a model with over this many times the largest mixtures' variance is shrunk to them
SCORING_STEPS = 20  # Fisher scoring at half length has converged by then
WILD = 8.0  # an error counts as at most this many times the expected one, so that none decides


class CellEstimates(NamedTuple):
    """Holds every estimate of some cells, in standard deviations, the simplest model's first."""

    mean: np.ndarray  # (models + 1, cells); the last is kriging's
    variance: np.ndarray  # (models, cells)
    scatter: np.ndarray  # the mean squared difference of the nearest points from kriging's value
    distance: np.ndarray  # their mean squared distance from the row, for each known cell
    column: np.ndarray
    in_sample: np.ndarray  # whether the models were fitted to the cell's row

    @property
    def difficulty(self) -> np.ndarray:
        """Return the logarithm of the simplest model's variance."""
        return np.log(self.variance[0] + LEAST_SD**2)

    def candidates(self, shrunk: bool) -> np.ndarray:
        """Return the estimates to blend.

        If `shrunk`, small mixtures are shrunk towards the largest two, where those are much surer
        and the nearest points agree with each other.
        """
        if not shrunk:
            return self.mean
        mean, coarse = self.mean.copy(), self.variance[:-2]
        fine, variance = mean[-3:-1].mean(axis=0), self.variance[-2:].mean(axis=0)
        variance = np.maximum(variance, self.scatter)
        trust = np.minimum(1, SURER * variance / (coarse + LEAST_SD**2)) ** 2
        mean[: len(coarse)] = fine + trust * (mean[: len(coarse)] - fine)
        return mean

    def log_error_predictors(self, value: np.ndarray) -> np.ndarray:
        """Return the logarithms (4, cells) of several predictors of the error of `value`."""
        finer = range(len(self.variance) // 2, len(self.variance))
        own = sum(self.variance[e] + np.square(self.mean[e] - value) for e in finer) / len(finer)
        disagreement = np.square(self.mean[-1] - value) + np.square(self.mean[-2] - value)
        others = [term + OWN_PART * own for term in (self.scatter, self.distance, disagreement)]
        return np.log(np.array([own, *others]) + LEAST_SD**2) / 2


def _sum_weighted(rows: np.ndarray, factors: Iterable[np.ndarray | float]) -> np.ndarray:
    """Sum the rows, each times its factor. BLAS's result would depend on a cell's place."""
    total = np.zeros(rows.shape[1])
    for row, factor in zip(rows, factors, strict=True):
        total += row * factor
    return total


class Blend(NamedTuple):
    """Turns a cell's estimates into one value and its standard deviation."""

    knots: np.ndarray  # of difficulty; between them, weights and widths are interpolated
    weights: np.ndarray  # (estimates, knots), each column summing to 1
    powers: np.ndarray  # a standard deviation is the product of the predictors to these powers,
    widths: np.ndarray  # times this (knots,),
    column_widths: np.ndarray  # and this (d,)
    in_sample_width: float = 1.0  # and this, for a row that the models know and are too sure of
    shrunk: bool = False

    @classmethod
    def plain(cls, models: int, width: int) -> "Blend":
        """Return the blend that averages the estimates, with the models' own standard deviation."""
        weights = np.full((models + 1, 1), 1 / (models + 1))
        return cls(np.zeros(1), weights, OWN_POWERS, np.ones(1), np.ones(width))

    def value(self, cells: CellEstimates) -> np.ndarray:
        difficulty = cells.difficulty
        return _sum_weighted(
            cells.candidates(self.shrunk),
            (np.interp(difficulty, self.knots, w) for w in self.weights),
        )

    def sd(self, cells: CellEstimates, value: np.ndarray) -> np.ndarray:
        width = (
            np.interp(cells.difficulty, self.knots, self.widths) * self.column_widths[cells.column]
        )
        width[cells.in_sample] *= self.in_sample_width
        return width * np.exp(_sum_weighted(cells.log_error_predictors(value), self.powers))


def _solve_without_negatives(system: np.ndarray, target: np.ndarray, limited: int) -> np.ndarray:
    """Solve, setting the most negative of the first `limited` unknowns to 0 until none is left."""
    free = np.ones(len(system), bool)
    while True:
        x = np.zeros(len(system))
        x[free] = np.linalg.solve(system[free][:, free], target[free])
        if x[:limited].min() >= 0:
            return x
        free[x[:limited].argmin()] = False


def _fit_stacking_weights(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Find weights that sum to 1 and give little squared error (Breiman's stacking)."""
    system, count = errors * weight @ errors.T, len(errors)
    system /= np.trace(system) or 1.0
    system += (EVEN_CELLS / weight.sum() * system.diagonal().min() + 1e-9) * np.eye(count)
    weights = _solve_without_negatives(system, np.ones(count), count)
    return weights / weights.sum()


def _fit_powers(predictors: np.ndarray, basis: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Fit a gamma regression of the errors' sizes, with an intercept at each knot."""
    x, count = (
        np.vstack([predictors - predictors.mean(axis=1, keepdims=True), basis]),
        len(predictors),
    )
    errors = errors + 0.01 * np.exp(predictors[0])  # an exact answer has no logarithm
    powers = prior = np.append(OWN_POWERS, np.full(len(basis), np.log(errors).mean()))
    pull = np.append(np.full(count, EVEN_CELLS), np.full(len(basis), 1e-6))
    system = x @ x.T + np.diag(pull)
    for _ in range(SCORING_STEPS):
        fitted = powers @ x
        response = fitted + np.minimum(errors * np.exp(-fitted), WILD) - 1
        powers = (powers + _solve_without_negatives(system, x @ response + pull * prior, count)) / 2
    return powers[:count] / max(1, powers[:count].sum() / MOST_POWER)


def _find_covering_width(ratios: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Find the factor on standard deviations that gives the coverage, from errors over them."""
    covering = np.quantile(ratios, COVERAGE, weights=weight, method="inverted_cdf")
    return max(float(covering) / NORMAL_QUANTILE, LEAST_SD)


def _fit_column_widths(ratios: np.ndarray, column: np.ndarray, width: int) -> np.ndarray:
    counts, widths = np.bincount(column, minlength=width), np.ones(width)
    for c in np.flatnonzero(counts >= COLUMN_CELLS):
        trust = counts[c] / (counts[c] + COLUMN_CELLS)
        widths[c] = max(LEAST_COLUMN_WIDTH, _find_covering_width(ratios[column == c])) ** trust
    return widths * _find_covering_width(ratios / widths[column])


def _fit_weights(
    cells: CellEstimates, truth: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Find the weights at each knot, and whether it pays to shrink the small mixtures."""
    sizes = np.square(cells.mean - truth).mean(axis=0)  # one wild cell must not decide
    tamed = 1 / np.maximum(1, sizes / (np.quantile(sizes, 0.99) + LEAST_SD**2))
    options = []
    for shrunk in False, True:
        errors = cells.candidates(shrunk) - truth
        weights = np.column_stack([_fit_stacking_weights(errors, near * tamed) for near in basis])
        loss = tamed @ np.square((weights @ basis * errors).sum(axis=0))
        options.append((loss, shrunk, weights))
    _, shrunk, weights = min(options)
    return weights, shrunk


def learn_blend(cells: CellEstimates, truth: np.ndarray, width: int) -> Blend:
    blend, difficulty = Blend.plain(len(cells.variance), width), cells.difficulty
    if len(truth) < FEWEST_CELLS:
        return blend
    count = int(np.clip(len(truth) // CELLS_PER_KNOT, 1, MOST_KNOTS))
    places = np.sqrt((np.arange(count) + 0.25) / count)  # hard cells make most of the error
    knots = np.unique(np.quantile(difficulty, places, method="lower"))
    basis = np.array([np.interp(difficulty, knots, knot) for knot in np.eye(len(knots))])
    weights, shrunk = _fit_weights(cells, truth, basis)
    blend = blend._replace(knots=knots, weights=weights, shrunk=shrunk, widths=np.ones(len(knots)))
    value = blend.value(cells)
    blend = blend._replace(
        powers=_fit_powers(cells.log_error_predictors(value), basis, np.abs(value - truth))
    )
    ratios = np.abs(value - truth) / blend.sd(cells, value)
    widths = np.array([_find_covering_width(ratios, near) for near in basis])
    ratios /= np.interp(difficulty, knots, widths)
    return blend._replace(
        widths=widths, column_widths=_fit_column_widths(ratios, cells.column, width)
    )


def fit_in_sample_width(blend: Blend, cells: CellEstimates, truth: np.ndarray) -> Blend:
    if len(truth) < FEWEST_CELLS:
        return blend
    value = blend.value(cells)
    return blend._replace(
        in_sample_width=_find_covering_width(np.abs(value - truth) / blend.sd(cells, value))
    )
