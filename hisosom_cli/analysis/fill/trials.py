"""Cross-validates the estimators: hides cells of the sample, estimates them, learns the blend."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.fill.blend import (
    FEWEST_CELLS,
    Blend,
    CellEstimates,
    fit_error_bars,
    fit_in_sample_width,
    learn_blend,
)
from hisosom_cli.analysis.fill.estimators import EstimatorFitter, Estimators
from hisosom_cli.analysis.sample import find_stretches

FOLDS = 5  # a trial leaves out at most one row in so many, so that its fit is like the final one
TRIAL_ROWS = 600  # enough for a 90% quantile; a small table gives them in several trials
TRIAL_CELLS = 160_000  # bounds the time: rows are masked again until they hold so many cells
MOST_MASKS = 4  # more masks on the same row teach little
FEWEST_ROWS = 20  # however wide they are, since the cells of one row err together
SEARCHED_CELLS = 10**10  # bounds the time of searching a very large model, which gets fewer rows
HIDDEN = (0.05, 0.4)  # the least and the most of a row that a mask hides, as in real tables

IN_SAMPLE_HIDDEN = 0.06  # the share hidden in rows that stay in the fit, which must hardly change
IN_SAMPLE_CELLS = 800  # so many hidden cells are enough to fix one width
MOST_IN_SAMPLE_TRIALS = 4  # a small table needs several to give them, and each costs a fit

Trial = tuple[np.ndarray, ...]  # the fields of CellEstimates, and then the true values


class ValidatedEstimators(NamedTuple):
    """Holds the estimators and their blend.

    Where the training rows are in sequence, a row between them has near copies and a later row
    does not. So a row that is farther from its nearest points than most training rows are gets the
    error bars of trials that left out whole stretches.
    """

    estimators: Estimators
    blend: Blend
    far_blend: Blend  # gives the same values
    far_from: float  # a `CellEstimates.distance`; infinite unless the rows are in sequence


def _run_trial(estimators: Estimators, truth: np.ndarray, hidden: np.ndarray, new: bool) -> Trial:
    rows = np.where(hidden, np.nan, truth)
    useful = (hidden & ~np.isnan(truth)).any(axis=1) & ~np.isnan(rows).all(axis=1)
    rows, truth = rows[useful], truth[useful]
    answers = estimators.units.standardise(truth)[np.isnan(rows)]
    parts = (*estimators.estimate(rows, truth if new else None), answers)
    return tuple(part[..., ~np.isnan(answers)] for part in parts)


def _join_trials(trials: Iterable[Trial]) -> tuple[CellEstimates, np.ndarray]:
    *cells, truth = (np.concatenate(part, axis=-1) for part in zip(*trials, strict=True))
    return CellEstimates(*cells), truth


def _run_in_sample_trials(fitter: EstimatorFitter, effort: float) -> Iterator[Trial]:
    """Hide cells before the fit, in rows that it then sees, as a table's own gaps are."""
    wanted = IN_SAMPLE_CELLS / (IN_SAMPLE_HIDDEN * fitter.x.shape[1])
    truth = fitter.x[: min(fitter.modelled, max(TRIAL_ROWS // 4, int(2 * wanted)))]
    for turn in range(min(math.ceil(wanted / len(truth)), MOST_IN_SAMPLE_TRIALS)):
        draws = np.random.default_rng(turn).random(truth.shape)[:, fitter.sources]
        hidden, x = draws < IN_SAMPLE_HIDDEN, fitter.x.copy()
        hidden[(hidden | np.isnan(truth)).all(axis=1)] = False
        x[: len(truth)][hidden] = np.nan
        yield _run_trial(fitter.fit(x, effort), truth, hidden, new=False)


def _run_fold(
    fitter: EstimatorFitter, left_out: np.ndarray, asked: int, effort: float, stretch: bool
) -> Trial:
    """Fit without the rows `left_out`, and estimate hidden cells in `asked` draws of them."""
    x, truth = fitter.x.copy(), fitter.x[np.resize(left_out, asked)]
    x[left_out] = np.nan
    rng = np.random.default_rng(left_out[:1])
    draws = rng.random(truth.shape)[:, fitter.sources]  # a category is hidden as a whole
    estimators = fitter.fit(x, effort, fitter.sample.row[left_out] if stretch else None)
    return _run_trial(estimators, truth, draws < rng.uniform(*HIDDEN, (asked, 1)), new=True)


def cross_validate(fitter: EstimatorFitter) -> ValidatedEstimators:
    """Fit estimators to the whole sample, and learn their blend from trials."""
    width, size = fitter.x.shape[1], min(TRIAL_ROWS, fitter.modelled // FOLDS)
    folds = 1 if fitter.wide or not size else min(FOLDS, -(-TRIAL_ROWS // size))
    asked = np.clip(TRIAL_CELLS // (folds * width), min(size, FEWEST_ROWS), MOST_MASKS * size)
    if fitter.over_nodes:
        cells = len(fitter.over_nodes.index.ids) * width
        asked = min(asked, max(TRIAL_ROWS // 2, SEARCHED_CELLS // cells))
    effort, singly = folds**-0.5, np.arange(folds * size).reshape(folds, size)
    near = _join_trials([_run_fold(fitter, rows, asked, effort, stretch=False) for rows in singly])
    blend = learn_blend(*near, width)
    if not fitter.over_nodes and np.isnan(fitter.x).any():
        blend = fit_in_sample_width(blend, *_join_trials(_run_in_sample_trials(fitter, effort)))
    validated = ValidatedEstimators(fitter.fit(fitter.x, effort), blend, blend, np.inf)
    if (stretch := find_stretches(fitter.sample, FOLDS)) is None:
        return validated
    stretches = (np.flatnonzero(stretch == each) for each in range(FOLDS))
    asked, effort = -(-asked * folds // FOLDS), FOLDS**-0.5
    far = _join_trials([_run_fold(fitter, rows, asked, effort, stretch=True) for rows in stretches])
    if min(len(far[1]), len(near[1])) < FEWEST_CELLS:
        return validated
    usual = float(np.median(near[0].distance))
    return validated._replace(far_blend=fit_error_bars(blend, *far), far_from=usual)
