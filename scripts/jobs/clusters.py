"""Clusters against known classes, beside Leiden on the rows, EVoC, k-means and FlowSOM.

The rivals run in the Python that --flowsom names, which also needs evoc and igraph.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import flowio
import numpy as np
import pandas as pd
from bench.datasets import fashion
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import normalize

import hisosom_cli as hs
from jobs.common import Setup, enlarged, labelled, print_table

SETS = "MNIST", "pendigits", "TF-IDF", "W2_1", "Fashion-MNIST", "digits", "WordNet", "ff.fcs"
SMALL_SETS = "wine", "iris", "breast cancer", "penguins", "digits"
CYTOMETRY, POPULATIONS = ("ff.fcs", "W2_1"), 10  # FlowSOM's usual number of clusters
RIVALS = "leiden", "evoc", "kmeans"
TOPICS = "food", "body", "location", "substance"
CELLS = 1_000_000


def load(folder: Path, name: str) -> tuple[Any, np.ndarray, dict[str, Any]]:
    """A set's rows, their classes (-1 for none), and the settings that it needs."""
    if name == "MNIST":
        with np.load(folder / "mnist.npz") as arrays:
            return arrays["X"].astype(np.float32), arrays["y"].astype(int), {}
    if name == "Fashion-MNIST":
        parts = fashion()
        return parts["train"], parts["train-labels"].astype(int), {}
    if name not in ("WordNet", "TF-IDF"):
        return *labelled(folder, name), {}
    nouns, cosine = pd.read_parquet(folder / "wordnet.parquet"), {"data.metric": "cosine"}
    if name == "WordNet":
        return np.stack(nouns["vector"]).astype(np.float32), pd.factorize(nouns["label"])[0], cosine
    nouns = nouns[nouns["label"].str.endswith(TOPICS)]
    x = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(nouns["text"])
    worded = x.getnnz(axis=1) > 0
    return x[worded], pd.factorize(nouns["label"])[0][worded], cosine


def find_clusters(x: Any, settings: dict[str, Any], k: int | str, seed: int) -> np.ndarray:
    return hs.fit(x, settings | {"cluster.k": k, "seed": seed}).query(x).cluster


def mean_ari(classes: np.ndarray, runs: Iterable[np.ndarray]) -> float:
    known = classes >= 0
    return float(np.mean([adjusted_rand_score(classes[known], run[known]) for run in runs]))


def stability(runs: list[np.ndarray]) -> float:
    return float(np.mean([adjusted_rand_score(*pair) for pair in combinations(runs, 2)]))


def mean_f1(classes: np.ndarray, clusters: np.ndarray) -> float:
    """Over the classes, each paired with a cluster of its own so that the mean is largest."""
    table = contingency_matrix(classes[classes >= 0], clusters[classes >= 0])
    f1 = 2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True))
    return float(f1[linear_sum_assignment(-f1)].sum() / len(f1))


def write_fcs(x: np.ndarray, path: Path) -> None:
    names = [f"marker{c}" for c in range(x.shape[1])]
    with path.open("wb") as file:
        flowio.create_fcs(file, x.ravel().tolist(), names, opt_channel_names=names)


def run_rival(python: str, script: str, data: Path, seeds: int) -> dict[str, np.ndarray]:
    """Run one of the scripts beside this one in another Python, and load what it saves."""
    out = data.with_name("out.npz")
    command = [python, Path(__file__).with_name(script), data, str(seeds), out]
    one_thread = os.environ | dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"), "1")
    if (done := subprocess.run(command, capture_output=True, text=True, env=one_thread)).returncode:
        sys.exit(done.stderr)
    return dict(np.load(out))


def by_flowsom(python: str, x: np.ndarray, seeds: int) -> dict[str, np.ndarray]:
    """For each seed, the `clusters` and the `seconds` of the fit alone."""
    with tempfile.TemporaryDirectory() as work:
        write_fcs(x, cells := Path(work, "cells.fcs"))
        return run_rival(python, "run_flowsom.py", cells, seeds)


def by_rivals(python: str, x: Any, classes: np.ndarray, seeds: int) -> dict[str, np.ndarray]:
    """For each seed, the clusters of each of RIVALS, and EVoC's `seconds`."""
    if sparse.issparse(x):
        x = normalize(TruncatedSVD(50, random_state=0).fit_transform(x))
    with tempfile.TemporaryDirectory() as work:
        np.savez(table := Path(work, "table.npz"), x=x.astype(np.float32), y=classes)
        return run_rival(python, "run_rivals.py", table, seeds)


def _against_rivals(setup: Setup) -> Iterator[list[object]]:
    for name in SETS:
        x, classes, settings = load(setup.folder, name)
        k, theirs = len(np.unique(classes[classes >= 0])), [np.nan] * len(RIVALS)
        runs = [find_clusters(x, settings, k, seed) for seed in setup.seeds]
        if setup.flowsom:
            found = by_rivals(setup.flowsom, x, classes, len(setup.seeds))
            theirs = [mean_ari(classes, found[rival]) for rival in RIVALS]
        yield [name, k, mean_ari(classes, runs), *theirs, stability(runs)]


def _against_flowsom(setup: Setup) -> Iterator[list[object]]:
    for name in CYTOMETRY:
        (x, classes), theirs = labelled(setup.folder, name), np.nan
        ours = [mean_f1(classes, find_clusters(x, {}, POPULATIONS, seed)) for seed in setup.seeds]
        if setup.flowsom:
            runs = by_flowsom(setup.flowsom, x, len(setup.seeds))["clusters"]
            theirs = np.mean([mean_f1(classes, run) for run in runs])
        yield [name, np.mean(ours), theirs]


def _stabilities(setup: Setup) -> Iterator[list[object]]:
    for name in SMALL_SETS:
        x, classes = labelled(setup.folder, name)
        k = len(np.unique(classes))
        orders = [np.random.default_rng(seed).permutation(len(x)) for seed in setup.seeds]
        shuffled = [find_clusters(x[order], {}, k, 0)[np.argsort(order)] for order in orders]
        seeded = [find_clusters(x, {}, k, seed) for seed in setup.seeds]
        yield [name, stability(seeded), stability(shuffled)]


def _chosen_counts(setup: Setup) -> Iterator[list[object]]:
    for name in "MNIST", "digits":
        x = load(setup.folder, name)[0]
        counts = [find_clusters(x, {}, "auto", seed).max() + 1 for seed in setup.seeds]
        yield [name, ", ".join(map(str, counts))]


def _churn_aucs(folder: Path, seed: int) -> list[float]:
    """How well each cluster's rate of churn predicts it for held-out customers: ours, k-means'."""
    table = pd.read_csv(folder / "telco_churn.csv", na_values=" ").dropna()
    churn = (table["Churn"] == "Yes").to_numpy()
    table = table.drop(columns=["customerID", "Churn"])
    seen = np.random.default_rng(seed).random(len(table)) >= 0.3
    text = list(table.select_dtypes(exclude="number"))
    model = hs.fit(table[seen], {"cluster.k": 5, "seed": seed})
    numbers = table.drop(columns=text)
    x = np.hstack([(numbers - numbers.mean()) / numbers.std(), pd.get_dummies(table[text])])
    theirs = KMeans(5, n_init=10, random_state=seed).fit(x[seen]).predict(x)
    aucs = []
    for found in model.query(table).cluster, theirs:
        rate = np.bincount(found[seen], churn[seen]) / np.bincount(found[seen])
        aucs.append(roc_auc_score(churn[~seen], rate[found[~seen]]))
    return aucs


def quality(setup: Setup) -> None:
    head = ["ARI", "k", "hisosom", "Leiden", "EVoC", "k-means", "ours, between seeds"]
    print_table(head, _against_rivals(setup))
    print_table(["Mean F1", "hisosom", "flowsom"], _against_flowsom(setup))
    print_table(["ARI", "between seeds", "between shuffles"], _stabilities(setup))
    print_table(["`k: auto`", "clusters, by seed"], _chosen_counts(setup))
    aucs = np.mean([_churn_aucs(setup.folder, seed) for seed in setup.seeds], axis=0)
    print_table(["AUC", "hisosom", "k-means"], [["churn, 5 clusters", *aucs]])


def _time_mnist(setup: Setup) -> None:
    """Our fit with its clusters against EVoC's, both in a warm process and on one thread."""
    (x, classes, _), ours, theirs = load(setup.folder, "MNIST"), [], np.nan
    for _ in range(3):  # the first may compile
        started = time.perf_counter()
        hs.fit(x, {"cluster.k": 10}, jobs=1)
        ours.append(time.perf_counter() - started)
    if setup.flowsom:
        theirs = float(by_rivals(setup.flowsom, x, classes, 1)["seconds"][0])
    line = ["MNIST", min(ours), theirs, theirs / min(ours)]
    print_table(["Seconds", "`fit` with clusters", "EVoC", "ratio"], [line])


def _time_cells(setup: Setup) -> None:
    """Our whole process, from the file to the shares, against flowsom's fit in a warm process."""
    x, ours = enlarged(labelled(setup.folder, "ff.fcs")[0], CELLS), []
    with tempfile.TemporaryDirectory() as work:
        write_fcs(x, Path(work, "cells.fcs"))
        for run in range(3):  # the first may compile
            command = (
                f"-q -j 1 -d cells.fcs -r run{run} -s cluster.k=10 "
                f"run summary --by file -o {run}.csv"
            )
            started = time.perf_counter()
            call = [sys.executable, "-m", "hisosom_cli", *command.split()]
            subprocess.run(call, cwd=work, check=True, stdout=subprocess.DEVNULL)
            ours.append(time.perf_counter() - started)
    theirs = float(by_flowsom(setup.flowsom, x, 1)["seconds"][0]) if setup.flowsom else np.nan
    line = [f"{CELLS:,} cells, 7 markers", min(ours), theirs, theirs / min(ours)]
    print_table(["Seconds", "`run summary`", "flowsom", "ratio"], [line])


def timing(setup: Setup) -> None:
    _time_mnist(setup)
    _time_cells(setup)
