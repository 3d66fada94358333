"""Cross-validates the estimators: hides cells of the sample, estimates them, learns the blend."""

import numpy as np

from hisosom_cli.analysis.fill.blend import Blend, CellEstimates, fit_in_sample_width, learn_blend
from hisosom_cli.analysis.fill.estimators import EstimatorFitter, Estimators

FOLDS = 5  # a trial leaves out at most one row in so many, so that its fit is like the final one
TRIAL_ROWS = 600  # enough for a 90% quantile; a small table gives them in several trials
TRIAL_CELLS = 160_000  # bounds the time: rows are masked again until they hold so many cells
MOST_MASKS = 4  # more masks on the same row teach little
FEWEST_ROWS = 20  # however wide they are, since the cells of one row err together
SEARCHED_CELLS = 10**10  # bounds the time of searching a very large model, which gets fewer rows
HIDDEN = (0.05, 0.4)  # the least and the most of a row that a mask hides, as in real tables

IN_SAMPLE_HIDDEN = 0.06  # the share hidden in rows that stay in the fit, which must hardly change
IN_SAMPLE_CELLS = 1600  # so many hidden cells are enough to fix one width

Trial = tuple[np.ndarray, ...]  # the fields of CellEstimates, and then the true values


def _run_trial(estimators: Estimators, truth: np.ndarray, hidden: np.ndarray, new: bool) -> Trial:
    rows = np.where(hidden, np.nan, truth)
    useful = (hidden & ~np.isnan(truth)).any(axis=1) & ~np.isnan(rows).all(axis=1)
    rows, truth = rows[useful], truth[useful]
    answers = estimators.units.standardise(truth)[np.isnan(rows)]
    parts = (*estimators.estimate(rows, truth if new else None), answers)
    return tuple(part[..., ~np.isnan(answers)] for part in parts)


def _join_trials(trials: list[Trial]) -> tuple[CellEstimates, np.ndarray]:
    *cells, truth = (np.concatenate(part, axis=-1) for part in zip(*trials, strict=True))
    return CellEstimates(*cells), truth


def _run_in_sample_trial(fitter: EstimatorFitter, effort: float, rng: np.random.Generator) -> Trial:
    """Hide cells before the fit, in rows that it then sees, as a table's own gaps are."""
    wanted = int(IN_SAMPLE_CELLS / (IN_SAMPLE_HIDDEN * fitter.x.shape[1]))
    truth = fitter.x[: min(fitter.modelled, max(TRIAL_ROWS // 4, wanted))]
    hidden, x = rng.random(truth.shape) < IN_SAMPLE_HIDDEN, fitter.x.copy()
    hidden[(hidden | np.isnan(truth)).all(axis=1)] = False
    x[: len(truth)][hidden] = np.nan
    return _run_trial(fitter.fit(x, effort), truth, hidden, new=False)


def cross_validate(fitter: EstimatorFitter) -> tuple[Estimators, Blend]:
    """Return estimators that are fitted to the whole sample, and their blend."""
    rng, width = np.random.default_rng(0), fitter.x.shape[1]
    size = min(TRIAL_ROWS, fitter.modelled // FOLDS)
    folds = 1 if fitter.wide or not size else min(FOLDS, -(-TRIAL_ROWS // size))
    asked = np.clip(TRIAL_CELLS // (folds * width), min(size, FEWEST_ROWS), MOST_MASKS * size)
    if fitter.over_nodes:
        cells = len(fitter.over_nodes.index.ids) * width
        asked = min(asked, max(TRIAL_ROWS // 2, SEARCHED_CELLS // cells))
    effort, trials = folds**-0.5, []
    for fold in range(folds):
        left_out, x = np.arange(fold * size, (fold + 1) * size), fitter.x.copy()
        x[left_out] = np.nan
        truth = fitter.x[np.resize(left_out, asked)]
        hidden = rng.random(truth.shape) < rng.uniform(*HIDDEN, (len(truth), 1))
        trials.append(_run_trial(fitter.fit(x, effort), truth, hidden, new=True))
    blend = learn_blend(*_join_trials(trials), width)
    if not fitter.over_nodes and np.isnan(fitter.x).any():
        trial = _run_in_sample_trial(fitter, effort, rng)
        blend = fit_in_sample_width(blend, *_join_trials([trial]))
    return fitter.fit(fitter.x, effort), blend
