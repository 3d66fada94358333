"""Filled cells against their true values, beside other imputers and a random forest."""

import time

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from threadpoolctl import threadpool_limits

import hisosom_cli as hs
from jobs.common import Setup, enlarged, labelled, print_table

TABLES = "wine", "breast cancer", "diabetes", "pendigits", "iris", "penguins", "heart", "ff.fcs"
BLANK = 0.2
MOST_ROWS = 8000  # KNNImputer's time grows with their square
TIMED_ROWS, RIVAL_ROWS = 100_000, 2000
Z_90 = 1.645
MICE_ROUNDS = 5  # as many as R's mice takes


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _blanked(x: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    gaps = np.random.default_rng(seed).random(x.shape) < BLANK
    return np.where(gaps, np.nan, x), gaps


def _fill_by_miceforest(rows: np.ndarray, seed: int) -> np.ndarray:
    """Its default draws each value from near rows, which adds error, so we take its predictions."""
    from miceforest import ImputationKernel

    table = pd.DataFrame(rows).add_prefix("c")
    kernel = ImputationKernel(table, mean_match_candidates=0, random_state=seed)
    kernel.mice(MICE_ROUNDS, num_threads=1)
    return kernel.complete_data().to_numpy()


def _measured(x: np.ndarray, seed: int) -> list[float]:
    """The rivals get standardised columns, which KNNImputer needs; we get the table as it is."""
    (rows, gaps), spread = _blanked(x, seed), x.std(axis=0)
    model = hs.fit(rows, {"seed": seed})
    filled, sd = model.fill(rows)
    rivals = KNNImputer(), IterativeImputer(random_state=seed)
    others = [rival.fit_transform(rows / spread) * spread for rival in rivals]
    answers = filled, model.complete(rows), *others, _fill_by_miceforest(rows, seed)
    errors = [((answer - x) / spread)[gaps] for answer in answers]
    covered = np.mean(np.abs(filled - x)[gaps] <= Z_90 * sd[gaps])
    return [*(rms(error[~np.isnan(error)]) for error in errors), covered]


def quality(setup: Setup) -> None:
    def line(name: str) -> list[object]:
        x = labelled(setup.folder, name)[0][:MOST_ROWS]
        *errors, covered = np.mean([_measured(x, seed) for seed in setup.seeds], axis=0)
        return [name, *errors, f"{covered:.1%}"]

    head = ["RMS error", "`fill`", "`--complete`", "KNNImputer", "IterativeImputer", "miceforest"]
    print_table([*head, "90% covers"], map(line, TABLES))


def redshift(setup: Setup) -> None:
    """The first column from the next nine: five magnitudes and four colours."""
    train, test = (np.loadtxt(setup.folder / f"SDSS_MGS.{s}")[:, :10] for s in ("train", "test"))
    rows, found = np.where(np.arange(10) == 0, np.nan, test), []
    for seed in setup.seeds:
        filled, sd = hs.fit(train, {"seed": seed}).fill(rows)
        forest = RandomForestRegressor(random_state=seed).fit(train[:, 1:], train[:, 0])
        error, sd = np.abs(filled - test)[:, 0], sd[:, 0]
        rival = rms(forest.predict(test[:, 1:]) - test[:, 0])
        found.append([rms(error), rival, spearmanr(sd, error)[0], np.mean(error <= Z_90 * sd)])
    *figures, covered = np.mean(found, axis=0)
    head = ["RMS error", "`fill`", "random forest", "rank correlation of sd and error"]
    print_table([*head, "90% covers"], [["redshift", *figures, f"{covered:.1%}"]])


def timing(setup: Setup) -> None:
    """Training and filling. KNNImputer knows all rows and fills a few, at the same cost a row."""
    x = enlarged(labelled(setup.folder, "pendigits")[0], TIMED_ROWS)
    x /= x.std(axis=0)
    (rows, gaps), ours = _blanked(x, 0), []
    for _ in range(2):  # the first may compile
        started = time.perf_counter()
        filled = hs.fit(rows, jobs=1).fill(rows).x
        ours.append(time.perf_counter() - started)
    imputer, started = KNNImputer().fit(rows), time.perf_counter()
    with threadpool_limits(1):
        rival = imputer.transform(rows[:RIVAL_ROWS])
    theirs = (time.perf_counter() - started) * TIMED_ROWS / RIVAL_ROWS
    errors = [
        rms((each[:RIVAL_ROWS] - x[:RIVAL_ROWS])[gaps[:RIVAL_ROWS]]) for each in (filled, rival)
    ]
    lines = [["seconds", min(ours), f"{theirs:.0f}", f"{theirs / min(ours):.0f}"]]
    head = [f"{TIMED_ROWS:,} rows of 16", "`fit` and `fill`", "KNNImputer", "ratio"]
    print_table(head, [*lines, ["RMS error", *errors, ""]])
