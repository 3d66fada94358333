"""Anomaly scores against known anomalies, beside nearest neighbours and IsolationForest."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import hisosom_cli as hs
from jobs.common import Setup, print_table

MOST_ROWS = 10_000  # drawn at random from a longer table
BLANK = 0.2
TIMED_ROWS, TIMED_COLUMNS = 1_000_000, 32


def _score_by_neighbours(train: np.ndarray, asked: np.ndarray | None) -> np.ndarray:
    """Return the mean distance to the 5 nearest other rows, in standardised columns.

    That does better on clean rows than the distance to the fifth.
    """
    scale = StandardScaler().fit(train).transform
    index = NearestNeighbors(n_neighbors=5).fit(scale(train))
    return index.kneighbors(None if asked is None else scale(asked))[0].mean(axis=1)


def _measure(path: Path, seed: int) -> list[float]:
    rng, arrays, found = np.random.default_rng(seed), np.load(path), []
    order = rng.permutation(len(arrays["y"]))
    while not (odd := arrays["y"][order[:MOST_ROWS]] == 1).any():  # smtp has 3 in 10,000
        order = rng.permutation(order)
    x = arrays["X"][order[:MOST_ROWS]].astype(float)
    every, clean = np.ones(len(x), bool), ~odd & (rng.random(len(x)) < 0.5)
    for trained, asked in (every, every), (clean, ~clean):
        model = hs.fit(x[trained], {"seed": seed}, jobs=1)
        scores = (
            model.score(x[asked]).score,
            _score_by_neighbours(x[trained], None if asked is every else x[asked]),
            -IsolationForest(random_state=seed).fit(x[trained]).score_samples(x[asked]),
        )
        found += [roc_auc_score(odd[asked], score) for score in scores]
    fresh = x[~clean & ~odd]
    for rows in fresh, np.where(rng.random(fresh.shape) < BLANK, np.nan, fresh):
        found.append(np.mean(model.score(rows[~np.isnan(rows).all(axis=1)]).p < 0.01))
    return found


def _lines(setup: Setup) -> Iterator[list[object]]:
    def line(name: str, figures: np.ndarray) -> list[object]:
        return [name, *(f"{a:.3f}" for a in figures[:6]), *(f"{p:.1%}" for p in figures[6:])]

    means = []
    for path in sorted((setup.folder / "adbench").iterdir(), key=lambda path: path.name.lower()):
        means.append(np.mean([_measure(path, seed) for seed in setup.seeds], axis=0))
        yield line(path.stem, means[-1])
    yield line("**mean**", np.mean(means, axis=0))


def quality(setup: Setup) -> None:
    head = ["AUC", "all rows: ours", "5-NN", "forest", "clean rows: ours", "5-NN", "forest"]
    print_table([*head, "fresh rows with `p` < 0.01", f"with {BLANK:.0%} blank"], _lines(setup))


def _fit_and_score(x: np.ndarray) -> None:
    hs.fit(x, jobs=1).score(x)


def _fit_and_score_forest(x: np.ndarray) -> None:
    IsolationForest(random_state=0).fit(x).score_samples(x)


@threadpool_limits.wrap(1)
def _time(job: Callable[[np.ndarray], None], x: np.ndarray) -> float:
    started = time.process_time()
    job(x)
    return time.process_time() - started


def timing(setup: Setup) -> None:
    """Train on a million rows and score them, on one core. The first of three turns may compile."""
    rng, shape, lines = np.random.default_rng(0), (TIMED_ROWS, TIMED_COLUMNS), []
    noise = rng.normal(size=shape)
    groups = 3 * rng.normal(size=(20, TIMED_COLUMNS))[rng.integers(20, size=TIMED_ROWS)]
    linked = rng.normal(size=(TIMED_ROWS, 6)) @ rng.normal(size=(6, TIMED_COLUMNS))
    tables = {"noise": noise, "20 groups": groups + noise, "6 factors": linked + 0.3 * noise}
    for name, x in tables.items():
        seconds = [
            [_time(job, x) for job in (_fit_and_score, _fit_and_score_forest)] for _ in range(3)
        ]
        lines.append([name, *np.min(seconds, axis=0)])
    print_table([f"seconds, {TIMED_ROWS:,} rows of {TIMED_COLUMNS}", "ours", "forest"], lines)
