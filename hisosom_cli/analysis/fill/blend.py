"""Learns from hidden cells how much each estimate counts, and how wide the error bars must be.

The weights are those of stacking (Breiman, 1996). The size of the error is a regression on four
predictors, in logarithms, which is then scaled to cover 90% of the hidden cells.
"""

from typing import NamedTuple

import numpy as np

COVERAGE = 0.9  # the interval that the docs promise, and that the widths are fitted for
NORMAL_QUANTILE = 1.6449  # the mean +- this many standard deviations covers that much
EVEN_CELLS = 40.0  # the priors, equal weights and OWN_POWERS, count as this many cells
COLUMN_CELLS = 50  # a column with so many hidden cells is half trusted with its own width
LEAST_COLUMN_WIDTH = 0.3  # a column that is mostly exact is not always so
FEWEST_CELLS = 30  # fewer hidden cells cannot fix a 90% quantile
LEAST_SD = 1e-6  # keeps the logarithm of an exact estimate's error finite
OWN_POWERS = np.array([1.0, 0, 0, 0])  # the prior: only the larger mixtures' own variance counts
OWN_PART = 0.01  # this share of that variance is added to the other predictors, which may be 0
MOST_POWER = 1.2  # a larger sum of powers would magnify any difference from the trials
SURER = 2.0  # a model with over this many times the largest mixtures' variance is shrunk to them


class CellEstimates(NamedTuple):
    """Holds every estimate of some cells, in standard deviations, the simplest model's first."""

    mean: np.ndarray  # (models + 1, cells); the last is kriging's
    variance: np.ndarray  # (models, cells)
    scatter: np.ndarray  # the mean squared difference of the nearest points from kriging's value
    distance: np.ndarray  # their mean squared distance from the row, for each known cell
    column: np.ndarray
    in_sample: np.ndarray  # whether the models were fitted to the cell's row

    def candidates(self, shrunk: bool) -> np.ndarray:
        """Return the estimates to blend.

        If `shrunk`, small mixtures are shrunk towards the largest two, where those are much surer
        and the nearest points agree with each other. On a folded surface the cells with two
        answers set the weights, and without this a linear model would spoil the cells with one.
        """
        if not shrunk:
            return self.mean
        mean, coarse = self.mean.copy(), self.variance[:-2]
        fine, variance = mean[-3:-1].mean(axis=0), self.variance[-2:].mean(axis=0)
        trust = np.minimum(1, SURER * np.maximum(variance, self.scatter) / (coarse + LEAST_SD**2))
        mean[: len(coarse)] = fine + trust**2 * (mean[: len(coarse)] - fine)
        return mean

    def log_error_predictors(self, value: np.ndarray) -> np.ndarray:
        """Return the logarithms (4, cells) of several predictors of the error of `value`."""
        finer = range(len(self.variance) // 2, len(self.variance))
        own = sum(self.variance[e] + np.square(self.mean[e] - value) for e in finer) / len(finer)
        disagreement = np.square(self.mean[-1] - value) + np.square(self.mean[-2] - value)
        others = [term + OWN_PART * own for term in (self.scatter, self.distance, disagreement)]
        return np.log(np.array([own, *others]) + LEAST_SD**2) / 2


def _sum_weighted(rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Sum the rows, each times its factor. BLAS's result would depend on a cell's place."""
    return sum(rows * factors[:, None], np.zeros(rows.shape[1]))


class Blend(NamedTuple):
    """Turns a cell's estimates into one value and its standard deviation."""

    weights: np.ndarray  # (estimates,), summing to 1
    powers: np.ndarray  # a standard deviation is the product of the predictors to these powers,
    widths: np.ndarray  # times its column's factor (d,),
    in_sample_width: float = 1.0  # and this, for a row that the models know and are too sure of
    shrunk: bool = False  # see `CellEstimates.candidates`

    def value(self, cells: CellEstimates) -> np.ndarray:
        """Return the blended estimate of each cell."""
        return _sum_weighted(cells.candidates(self.shrunk), self.weights)

    def sd(self, cells: CellEstimates, value: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each cell's `value`."""
        width = self.widths[cells.column] * np.where(cells.in_sample, self.in_sample_width, 1)
        return width * np.exp(_sum_weighted(cells.log_error_predictors(value), self.powers))


def _solve_without_negatives(system: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve a linear system, setting the most negative unknown to 0 until none is left."""
    free = np.ones(len(system), bool)
    while True:
        x = np.zeros(len(system))
        x[free] = np.linalg.solve(system[free][:, free], target[free])
        if x.min() >= 0:
            return x
        free[x.argmin()] = False


def _fit_weights(errors: np.ndarray) -> np.ndarray:
    """Find weights that sum to 1 and give little squared error, from errors (estimates, cells)."""
    system, (count, cells) = errors @ errors.T, errors.shape
    system /= np.trace(system) or 1.0
    system += (EVEN_CELLS / cells * system.diagonal().min() + 1e-9) * np.eye(count)
    weights = _solve_without_negatives(system, np.ones(count))
    return weights / weights.sum()


def _fit_powers(predictors: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Regress the logarithms of the errors' sizes on those of the predictors (4, cells)."""
    x = predictors - predictors.mean(axis=1, keepdims=True)
    sizes = np.log(errors + OWN_PART * np.exp(predictors[0]))  # an exact answer has no logarithm
    system = x @ x.T + EVEN_CELLS * np.eye(len(x))
    powers = _solve_without_negatives(system, x @ sizes + EVEN_CELLS * OWN_POWERS)
    return powers / max(1, powers.sum() / MOST_POWER)


def _find_covering_width(ratios: np.ndarray) -> float:
    """Find the factor on standard deviations that gives the coverage, from errors over them."""
    return max(float(np.quantile(ratios, COVERAGE)) / NORMAL_QUANTILE, LEAST_SD)


def _fit_column_widths(ratios: np.ndarray, column: np.ndarray, width: int) -> np.ndarray:
    """Find each column's own covering width, shrunk towards that of all the columns."""
    counts, widths = np.bincount(column, minlength=width), np.ones(width)
    ratios = ratios / (overall := _find_covering_width(ratios))
    for c in np.flatnonzero(counts >= COLUMN_CELLS):
        trust = counts[c] / (counts[c] + COLUMN_CELLS)
        widths[c] = max(LEAST_COLUMN_WIDTH, _find_covering_width(ratios[column == c])) ** trust
    return overall * widths * _find_covering_width(ratios / widths[column])


def learn_blend(cells: CellEstimates, truth: np.ndarray, width: int) -> Blend:
    """Fit a blend to hidden cells of a table with `width` columns. With few, it is an average."""
    blend = Blend(np.full(len(cells.mean), 1 / len(cells.mean)), OWN_POWERS, np.ones(width))
    if len(truth) < FEWEST_CELLS:
        return blend
    blends = [
        blend._replace(weights=_fit_weights(cells.candidates(shrunk) - truth), shrunk=shrunk)
        for shrunk in (False, True)
    ]
    best = min(blends, key=lambda each: np.square(each.value(cells) - truth).sum())
    return fit_error_bars(best, cells, truth)


def fit_error_bars(blend: Blend, cells: CellEstimates, truth: np.ndarray) -> Blend:
    """Return a blend with the same values, whose error bars are fitted to these hidden cells."""
    value, width = blend.value(cells), len(blend.widths)
    errors = np.abs(value - truth)
    powers = _fit_powers(cells.log_error_predictors(value), errors)
    blend = Blend(blend.weights, powers, np.ones(width), shrunk=blend.shrunk)
    ratios = errors / blend.sd(cells, value)
    return blend._replace(widths=_fit_column_widths(ratios, cells.column, width))


def fit_in_sample_width(blend: Blend, cells: CellEstimates, truth: np.ndarray) -> Blend:
    """Return the blend with the width that covers hidden cells of rows that were fitted to."""
    if len(truth) < FEWEST_CELLS:
        return blend
    value = blend.value(cells)
    ratios = np.abs(value - truth) / blend.sd(cells, value)
    return blend._replace(in_sample_width=_find_covering_width(ratios))
