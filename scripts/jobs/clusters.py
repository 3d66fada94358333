"""Clusters against known classes, beside FlowSOM and k-means."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import flowio
import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix

import hisosom_cli as hs
from jobs.common import Setup, enlarged, labelled, print_table

CYTOMETRY = {"ff.fcs": 10, "W2_1": 10}
OTHERS = {"pendigits": 10, "digits": 10, "wine": 3, "iris": 3, "breast cancer": 2, "penguins": 3}
OTHERS |= {"heart": 2, "chainlink": 2}
METHODS = "auto", "ward", "graph", "average"
CELLS = 1_000_000


def mean_f1(classes: np.ndarray, clusters: np.ndarray) -> float:
    """Over the classes, each paired with a cluster of its own so that the mean is largest."""
    table = contingency_matrix(classes[classes >= 0], clusters[classes >= 0])
    f1 = 2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True))
    return float(f1[linear_sum_assignment(-f1)].sum() / len(f1))


def write_fcs(x: np.ndarray, path: Path) -> None:
    names = [f"marker{c}" for c in range(x.shape[1])]
    with path.open("wb") as file:
        flowio.create_fcs(file, x.ravel().tolist(), names, opt_channel_names=names)


def by_flowsom(python: str, x: np.ndarray, seeds: int) -> dict[str, np.ndarray]:
    """For each seed, the `clusters` and the `seconds` of the fit alone."""
    with tempfile.TemporaryDirectory() as work:
        cells, out = Path(work, "cells.fcs"), Path(work, "out.npz")
        write_fcs(x, cells)
        command = [python, Path(__file__).with_name("run_flowsom.py"), cells, str(seeds), out]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            sys.exit(done.stderr)
        return dict(np.load(out))


def _lines(setup: Setup) -> Iterator[list[object]]:
    for name, k in (CYTOMETRY | OTHERS).items():
        (x, classes), found, rival = labelled(setup.folder, name), [], np.nan
        for seed in setup.seeds:
            model = hs.fit(x, {"seed": seed})
            clusters = [model.cluster(k, method).query(x).cluster for method in METHODS]
            clusters.append(KMeans(k, n_init=10, random_state=seed).fit_predict(model.scaled(x)))
            found.append([mean_f1(classes, each) for each in clusters])
        if setup.flowsom and name in CYTOMETRY:
            theirs = by_flowsom(setup.flowsom, x, len(setup.seeds))["clusters"]
            rival = np.mean([mean_f1(classes, each) for each in theirs])
        yield [name, k, *np.mean(found, axis=0), rival]


def quality(setup: Setup) -> None:
    print_table(["Mean F1", "k", *(f"`{m}`" for m in METHODS), "k-means", "flowsom"], _lines(setup))


def timing(setup: Setup) -> None:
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
