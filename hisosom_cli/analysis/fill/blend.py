"""How much each estimate of a cell counts, and how wide its error bar is, learnt from hidden cells.

Both depend on how hard a cell is: a linear model is best where close columns are known, and
neighbours where they are not. Hardness is the standard deviation that the simplest model leaves.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

COVERAGE = 0.9
NORMAL_QUANTILE = 1.6449  # mean +- this many standard deviations covers that much
MOST_KNOTS = 5
CELLS_PER_KNOT = 800
EVEN_CELLS = 40.0  # the cells' worth of belief that all estimates are equally good
COLUMN_CELLS = 50  # a column with so many hidden cells is half trusted with its own width
LEAST_COLUMN_WIDTH = 0.3  # a column that is mostly exact is not always so
FEWEST_CELLS = 30  # fewer teach nothing
LEAST_SD = 1e-6
OWN_POWERS = np.array([1.0, 0, 0, 0])  # only the finer models' own doubt counts
OWN_PART = 0.01  # of that doubt is in each of the others, which may be 0 by chance
MOST_POWER = 1.2  # of their sum; more would magnify any difference from the trials
SURER = 2.0  # a model with over this many times the finest ones' variance yields to them
SCORING_STEPS = 20  # of Fisher scoring, at half length
WILD = 8.0  # an error counts as at most this many times the expected one


class Estimates(NamedTuple):
    """Of some cells, in standard deviations. Models run from the simplest to the finest."""

    mean: np.ndarray  # (models + 1, cells); the last is kriging's
    variance: np.ndarray  # (models, cells)
    scatter: np.ndarray  # the mean squared difference of the nearest points from kriging's value
    distance: np.ndarray  # their mean squared distance from the row, for each known cell
    column: np.ndarray
    seen: np.ndarray  # whether the models were fitted to the cell's row

    @property
    def hardness(self) -> np.ndarray:
        return np.log(self.variance[0] + LEAST_SD**2)

    def candidates(self, yielding: bool) -> np.ndarray:
        """`mean`. A `yielding` coarse model is drawn towards the finest two, where they are much
        surer and the nearest points agree with each other."""
        if not yielding:
            return self.mean
        mean, coarse = self.mean.copy(), self.variance[:-2]
        fine, variance = mean[-3:-1].mean(axis=0), self.variance[-2:].mean(axis=0)
        variance = np.maximum(variance, self.scatter)
        trust = np.minimum(1, SURER * variance / (coarse + LEAST_SD**2)) ** 2
        mean[: len(coarse)] = fine + trust * (mean[: len(coarse)] - fine)
        return mean

    def doubts(self, value: np.ndarray) -> np.ndarray:
        """(4, cells): the logarithms of several guesses at the error of `value`."""
        finer = range(len(self.variance) // 2, len(self.variance))
        own = sum(self.variance[e] + np.square(self.mean[e] - value) for e in finer) / len(finer)
        dissent = np.square(self.mean[-1] - value) + np.square(self.mean[-2] - value)
        others = [doubt + OWN_PART * own for doubt in (self.scatter, self.distance, dissent)]
        return np.log(np.array([own, *others]) + LEAST_SD**2) / 2


def _weighted(rows: np.ndarray, factors: Iterable[np.ndarray | float]) -> np.ndarray:
    """The sum of the rows, each times its factor. BLAS's result would depend on a cell's place."""
    total = np.zeros(rows.shape[1])
    for row, factor in zip(rows, factors, strict=True):
        total += row * factor
    return total


class Blend(NamedTuple):
    knots: np.ndarray  # of hardness; between them, weights and widths are interpolated
    weights: np.ndarray  # (estimates, knots), each column summing to 1
    powers: np.ndarray  # a standard deviation is the product of the doubts to these powers,
    widths: np.ndarray  # times this (knots,),
    column_widths: np.ndarray  # and this (d,)
    seen_width: float = 1.0  # and this, for a row that the models know and are too sure of
    yielding: bool = False

    @classmethod
    def plain(cls, models: int, width: int) -> "Blend":
        """The mean of the estimates, with the models' own standard deviation."""
        weights = np.full((models + 1, 1), 1 / (models + 1))
        return cls(np.zeros(1), weights, OWN_POWERS, np.ones(1), np.ones(width))

    def value(self, cells: Estimates) -> np.ndarray:
        hardness = cells.hardness
        return _weighted(
            cells.candidates(self.yielding),
            (np.interp(hardness, self.knots, w) for w in self.weights),
        )

    def sd(self, cells: Estimates, value: np.ndarray) -> np.ndarray:
        width = (
            np.interp(cells.hardness, self.knots, self.widths) * self.column_widths[cells.column]
        )
        width[cells.seen] *= self.seen_width
        return width * np.exp(_weighted(cells.doubts(value), self.powers))


def _solve_without_negatives(system: np.ndarray, target: np.ndarray, limited: int) -> np.ndarray:
    """Of the first `limited` unknowns, the most negative is set to 0 until none is left."""
    free = np.ones(len(system), bool)
    while True:
        x = np.zeros(len(system))
        x[free] = np.linalg.solve(system[free][:, free], target[free])
        if x[:limited].min() >= 0:
            return x
        free[x[:limited].argmin()] = False


def _best_weights(errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and give little squared error (Breiman's stacking)."""
    system, count = errors * weight @ errors.T, len(errors)
    system /= np.trace(system) or 1.0
    system += (EVEN_CELLS / weight.sum() * system.diagonal().min() + 1e-9) * np.eye(count)
    weights = _solve_without_negatives(system, np.ones(count), count)
    return weights / weights.sum()


def _best_powers(doubts: np.ndarray, nearness: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A gamma regression of the errors' sizes on the doubts, with an intercept at each knot."""
    x, count = np.vstack([doubts - doubts.mean(axis=1, keepdims=True), nearness]), len(doubts)
    errors = errors + 0.01 * np.exp(doubts[0])  # an exact answer has no logarithm
    powers = prior = np.append(OWN_POWERS, np.full(len(nearness), np.log(errors).mean()))
    pull = np.append(np.full(count, EVEN_CELLS), np.full(len(nearness), 1e-6))
    system = x @ x.T + np.diag(pull)
    for _ in range(SCORING_STEPS):
        fitted = powers @ x
        response = fitted + np.minimum(errors * np.exp(-fitted), WILD) - 1
        powers = (powers + _solve_without_negatives(system, x @ response + pull * prior, count)) / 2
    return powers[:count] / max(1, powers[:count].sum() / MOST_POWER)


def _width(ratios: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The factor on standard deviations that gives the coverage, from errors over them."""
    covering = np.quantile(ratios, COVERAGE, weights=weight, method="inverted_cdf")
    return max(float(covering) / NORMAL_QUANTILE, LEAST_SD)


def _column_widths(ratios: np.ndarray, column: np.ndarray, width: int) -> np.ndarray:
    counts, widths = np.bincount(column, minlength=width), np.ones(width)
    for c in np.flatnonzero(counts >= COLUMN_CELLS):
        trust = counts[c] / (counts[c] + COLUMN_CELLS)
        widths[c] = max(LEAST_COLUMN_WIDTH, _width(ratios[column == c])) ** trust
    return widths * _width(ratios / widths[column])


def _best_mix(cells: Estimates, truth: np.ndarray, nearness: np.ndarray) -> tuple[np.ndarray, bool]:
    """The weights at each knot, and whether it pays that coarse models yield."""
    sizes = np.square(cells.mean - truth).mean(axis=0)  # one wild cell must not decide
    tamed = 1 / np.maximum(1, sizes / (np.quantile(sizes, 0.99) + LEAST_SD**2))
    options = []
    for yielding in False, True:
        errors = cells.candidates(yielding) - truth
        weights = np.column_stack([_best_weights(errors, near * tamed) for near in nearness])
        loss = tamed @ np.square((weights @ nearness * errors).sum(axis=0))
        options.append((loss, yielding, weights))
    _, yielding, weights = min(options)
    return weights, yielding


def learn_blend(cells: Estimates, truth: np.ndarray, width: int) -> Blend:
    blend, hardness = Blend.plain(len(cells.variance), width), cells.hardness
    if len(truth) < FEWEST_CELLS:
        return blend
    count = int(np.clip(len(truth) // CELLS_PER_KNOT, 1, MOST_KNOTS))
    places = np.sqrt((np.arange(count) + 0.25) / count)  # hard cells make most of the error
    knots = np.unique(np.quantile(hardness, places, method="lower"))
    nearness = np.array([np.interp(hardness, knots, knot) for knot in np.eye(len(knots))])
    weights, yielding = _best_mix(cells, truth, nearness)
    blend = blend._replace(
        knots=knots, weights=weights, yielding=yielding, widths=np.ones(len(knots))
    )
    value = blend.value(cells)
    blend = blend._replace(
        powers=_best_powers(cells.doubts(value), nearness, np.abs(value - truth))
    )
    ratios = np.abs(value - truth) / blend.sd(cells, value)
    widths = np.array([_width(ratios, near) for near in nearness])
    ratios /= np.interp(hardness, knots, widths)
    return blend._replace(widths=widths, column_widths=_column_widths(ratios, cells.column, width))


def with_seen_width(blend: Blend, cells: Estimates, truth: np.ndarray) -> Blend:
    if len(truth) < FEWEST_CELLS:
        return blend
    value = blend.value(cells)
    return blend._replace(seen_width=_width(np.abs(value - truth) / blend.sd(cells, value)))
