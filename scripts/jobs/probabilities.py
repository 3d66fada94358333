"""The log loss of `proba`, beside nearest neighbours and a random forest."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors

import hisosom_cli as hs
from jobs.common import Setup, labelled, print_table

TABLES = "churn", "pendigits", "digits", "WordNet", "wine", "breast cancer", "heart", "W2_1"
KS = 1, 3, 5, 10, 15, 20, 30, 50, 75, 100, 200, 400
MOST_ASKED = 5000  # rows, to test on and to choose k on
FOREST_CELLS = 1 << 21  # a forest takes many minutes on more, and is left out


def _load(folder: Path, name: str) -> tuple[Any, np.ndarray, np.ndarray, dict[str, Any]]:
    """Return our rows, the rivals' rows, the classes from 0, and our settings."""
    if name == "churn":
        table = pd.read_csv(folder / "telco_churn.csv", na_values=" ").dropna()
        rows = table.drop(columns=["customerID", "Churn"])
        x = pd.get_dummies(rows).to_numpy(float)
        settings = {"data.categorical": list(rows.select_dtypes(exclude="number"))}
        return rows, x / x.std(axis=0), pd.factorize(table["Churn"])[0], settings
    if name == "WordNet":
        table = pd.read_parquet(folder / "wordnet.parquet")
        x = np.stack(table["vector"]).astype(np.float32)
        return x, x, pd.factorize(table["label"])[0], {}
    x, classes = labelled(folder, name)
    unit = x.std(axis=0) if name in ("wine", "breast cancer") else 1  # their units differ
    return x, x / unit, np.unique(classes, return_inverse=True)[1], {}


def _vote(train: np.ndarray, classes: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return k-NN's probabilities, with the k and the weighting that do best in leave-one-out."""
    index = NearestNeighbors(n_neighbors=min(max(KS) + 1, len(train))).fit(train)
    every = np.arange(classes.max() + 1)

    def shares(distance: np.ndarray, near: np.ndarray, k: int, power: int) -> np.ndarray:
        votes, weight = np.zeros((len(near), len(every))), (distance[:, :k] + 1e-9) ** -power
        np.add.at(votes, (np.arange(len(near))[:, None], classes[near[:, :k]]), weight)
        return votes / votes.sum(axis=1, keepdims=True)

    others = [found[:, 1:] for found in index.kneighbors(train[:MOST_ASKED])]
    best = min(
        ((k, power) for k in KS for power in (0, 1)),
        key=lambda how: log_loss(classes[:MOST_ASKED], shares(*others, *how), labels=every),
    )
    return shares(*index.kneighbors(asked), *best)


def _measure(folder: Path, name: str, seed: int) -> list[float]:
    rows, x, y, settings = _load(folder, name)
    order = np.random.default_rng(seed).permutation(len(x))
    test, train = np.split(order, [min(MOST_ASKED, len(x) // 4)])
    model = hs.fit(rows.take(train, 0), settings | {"seed": seed}, labels=y[train], jobs=1)
    ours = model.proba(rows.take(test, 0))[:, np.argsort(model.classes)]
    answers = [ours, _vote(x[train], y[train], x[test])]
    if x.size <= FOREST_CELLS:
        forest = RandomForestClassifier(random_state=seed).fit(x[train], y[train])
        answers.append(forest.predict_proba(x[test]))
    losses = [log_loss(y[test], answer, labels=np.unique(y)) for answer in answers]
    sure, right = ours.max(axis=1).mean(), np.mean(ours.argmax(axis=1) == y[test])
    return [*[*losses, np.nan][:3], sure, right]


def quality(setup: Setup) -> None:
    def line(name: str) -> list[object]:
        found = np.mean([_measure(setup.folder, name, seed) for seed in setup.seeds], axis=0)
        return [name, *found[:3], *(f"{share:.1%}" for share in found[3:])]

    head = ["Log loss", "`--proba`", "k-NN", "random forest", "mean top probability", "accuracy"]
    print_table(head, map(line, TABLES))
