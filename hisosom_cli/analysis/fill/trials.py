"""Cross-validation: cells of the sample are hidden and estimated, and the blend is learnt."""

import numpy as np

from hisosom_cli.analysis.fill.blend import Blend, Estimates, learn_blend, with_seen_width
from hisosom_cli.analysis.fill.estimators import Estimators, Fitter

FOLDS = 5  # a trial leaves out at most one row in so many
TRIAL_ROWS = 600  # in all; a small table gives them in several trials
TRIAL_CELLS = 160_000  # rows are used again under new masks until they hold so many,
MOST_MASKS = 4  # or each has had this many
FEWEST_ROWS = 20  # however wide they are
SEARCHED_CELLS = 10**10  # of nodes, by all the rows: a very large model gets fewer
HIDDEN = (0.05, 0.4)  # the least and the most of a row that a mask hides
RUNS = 0.25  # the share of the masks that hide a run of columns, and not scattered cells

SEEN_HIDDEN = 0.06  # of the cells of rows that stay in the fit; little, so that it hardly changes
SEEN_CELLS = 800  # enough to fix one width
MOST_SEEN_TRIALS = 4

Trial = tuple[np.ndarray, ...]  # the fields of Estimates, and then the true values


def _tried(estimators: Estimators, truth: np.ndarray, hidden: np.ndarray, new: bool) -> Trial:
    rows = np.where(hidden, np.nan, truth)
    useful = (hidden & ~np.isnan(truth)).any(axis=1) & ~np.isnan(rows).all(axis=1)
    rows, truth = rows[useful], truth[useful]
    answers = estimators.units.standard(truth)[np.isnan(rows)]
    parts = (*estimators.estimates(rows, truth if new else None), answers)
    return tuple(part[..., ~np.isnan(answers)] for part in parts)


def _joined(trials: list[Trial]) -> tuple[Estimates, np.ndarray]:
    *cells, truth = (np.concatenate(part, axis=-1) for part in zip(*trials, strict=True))
    return Estimates(*cells), truth


def _masks(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    rate, place = rng.uniform(*HIDDEN, (rows, 1)), rng.integers(width, size=(rows, 1))
    run = (np.arange(width) - place) % width < rate * width
    return np.where(rng.random((rows, 1)) < RUNS, run, rng.random((rows, width)) < rate)


def _seen_trials(fitter: Fitter, effort: float, rng: np.random.Generator) -> list[Trial]:
    """Cells are hidden before the fit, in rows that it then sees, as a table's own gaps are."""
    width = fitter.x.shape[1]
    wanted = SEEN_CELLS / (SEEN_HIDDEN * width)
    truth, trials = fitter.x[: min(fitter.modelled, max(TRIAL_ROWS // 4, int(2 * wanted)))], []
    for _ in range(int(np.clip(np.ceil(wanted / len(truth)), 1, MOST_SEEN_TRIALS))):
        hidden, x = rng.random(truth.shape) < SEEN_HIDDEN, fitter.x.copy()
        hidden[(hidden | np.isnan(truth)).all(axis=1)] = False
        x[: len(truth)][hidden] = np.nan
        trials.append(_tried(fitter.fit(x, effort), truth, hidden, new=False))
    return trials


def validated(fitter: Fitter) -> tuple[Estimators, Blend]:
    """Estimators from the whole sample, and their blend."""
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
        trials.append(_tried(fitter.fit(x, effort), truth, _masks(rng, *truth.shape), new=True))
    blend = learn_blend(*_joined(trials), width)
    if not fitter.over_nodes and np.isnan(fitter.x).any():
        blend = with_seen_width(blend, *_joined(_seen_trials(fitter, effort, rng)))
    return fitter.fit(fitter.x, effort), blend
