"""Anomaly scores against known anomalies, beside IsolationForest."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import hisosom_cli as hs
from jobs.common import Setup, labelled, print_table

BENCHMARKS = "cardio", "mammography", "shuttle", "thyroid"
# In these, a few rows of one class are the anomalies among the other classes.
RARE_CLASS = {"breast cancer": 0, "pendigits": 0, "digits": 4, "heart": 1, "penguins": 1, "W2_1": 9}
RARE_SHARE = 0.04
TRAINING_SHARE = 0.6  # of the ordinary rows, for clean training
BLANK = 0.2


def _table(setup: Setup, name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    if name in BENCHMARKS:
        arrays = np.load(setup.folder / f"anomaly_{name}.npz")
        return arrays["X"].astype(float), arrays["y"] == 1
    x, classes = labelled(setup.folder, name)
    odd = classes == RARE_CLASS[name]
    rare = rng.permutation(np.flatnonzero(odd))[: int(RARE_SHARE * np.sum(~odd))]
    kept = np.union1d(np.flatnonzero(~odd), rare)
    return x[kept], odd[kept]


def _measured(setup: Setup, name: str, seed: int) -> list[float]:
    rng, found = np.random.default_rng(seed), []
    x, odd = _table(setup, name, rng)
    every, clean = np.ones(len(x), bool), ~odd & (rng.random(len(x)) < TRAINING_SHARE)
    for trained, asked in (every, every), (clean, ~clean):
        model = hs.fit(x[trained], {"seed": seed})
        forest = IsolationForest(random_state=seed).fit(x[trained])
        for score in model.score(x[asked]).score, -forest.score_samples(x[asked]):
            found.append(roc_auc_score(odd[asked], score))
    fresh = x[~clean & ~odd]
    for rows in fresh, np.where(rng.random(fresh.shape) < BLANK, np.nan, fresh):
        found.append(np.mean(model.score(rows).p < 0.01))
    return found


def _lines(setup: Setup) -> Iterator[list[object]]:
    def line(name: str, figures: np.ndarray) -> list[object]:
        return [name, *(f"{a:.3f}" for a in figures[:4]), *(f"{p:.1%}" for p in figures[4:])]

    for names in BENCHMARKS, RARE_CLASS:
        means = []
        for name in names:
            means.append(np.mean([_measured(setup, name, seed) for seed in setup.seeds], axis=0))
            yield line(name, means[-1])
        yield line("**mean**", np.mean(means, axis=0))


def quality(setup: Setup) -> None:
    head = ["AUC", "all rows: ours", "forest", "clean rows: ours", "forest"]
    print_table([*head, "fresh rows with `p` < 0.01", f"with {BLANK:.0%} blank"], _lines(setup))
