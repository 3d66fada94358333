#!/usr/bin/env python
"""Race hisosom against its rivals, and print the table of docs/benchmarks.md. Linux only.

Needs the `bench` extra, about 8 GB of disk and a quiet machine.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from bench import material as m
from bench.contestants import recall
from bench.track import HERE, contestant, cost, hisosom, race
from scipy.spatial import procrustes

MILLION = 1_000_000
ROLL_MAPS = 156, 250, 24


def result(name, key):
    return np.load(f"{name}.npz")[key]


def _tree(data, held_out, sizes, repeats):
    figures = race(
        partial(m.train, data, sizes), partial(contestant, "faiss_tree", data, *sizes), repeats
    )
    both = m.nodes_of(), result("faiss_tree", "x")
    return *figures, " / ".join(
        f"{m.errors(x, held_out)[1]:.2f} dB, {len(x):,} nodes" for x in both
    )


def tree3(repeats):
    """Train 1M x 3, maps of 156, 250, 24 | faiss k-means tree"""
    return _tree(m.roll(MILLION), m.roll(50_000, 1), ROLL_MAPS, repeats)


def tree64(repeats):
    """Train 1M x 64, maps of 256, 256 | faiss k-means tree"""
    return _tree(m.manifold(MILLION, 64), m.manifold(10_000, 64, 1), (256, 256), repeats)


def som(repeats):
    """Train one map of 289 nodes on 1M x 3 | the fastest SOM package, 20 epochs"""
    data, fastest, limit = m.roll(MILLION), None, 0
    for name in "python_som", "xpysom", "torchsom", "minisom":
        seconds = contestant(name, data, limit=limit).seconds
        if seconds < np.inf:  # the others are stopped as soon as they have lost
            fastest, limit = name, int(seconds) + 1
    figures = race(partial(m.train, data, [289]), partial(contestant, fastest, data), repeats)
    ours, theirs = (m.errors(x, m.roll(50_000, 1))[0] for x in (m.nodes_of(), result(fastest, "x")))
    return *figures, f"MQE {ours:.4f} / {theirs:.4f} ({fastest})"


def isomap(repeats):
    """Graph and embedding of 10,000 rows, in process | scikit-learn Isomap"""
    names = "our_isomap", "sklearn_isomap"
    figures = race(*(partial(contestant, name, m.roll(10_000)) for name in names), repeats)
    return *figures, f"Procrustes disparity {procrustes(*(result(n, 'y') for n in names))[2]:.5f}"


def query(repeats):
    """Top 10 for 1M rows on the 1M x 3 model | scipy cKDTree, build included"""
    m.train(m.roll(MILLION), ROLL_MAPS)
    np.save("leaves.npy", m.nodes_of())
    rows = m.roll(MILLION, 2)
    ours = partial(hisosom, "-r", "run", "query", "-i", rows, "-k", 10, "-o", "matches.h5")
    figures = race(ours, partial(contestant, "kd_tree", "leaves.npy", rows), repeats)
    with h5py.File("matches.h5") as file:
        gap = np.abs(file["distance"][:] - result("kd_tree", "distance")).max()
    return *figures, f"distances differ by at most {gap:.0e}"


def _search(nodes, queries, rival, repeats):
    names, truth = ("our_search", rival), m.true_neighbours(nodes, queries)
    figures = race(*(partial(contestant, name, nodes, queries) for name in names), repeats)
    return *figures, "recall " + " / ".join(
        f"{recall(result(n, 'node'), truth):.3f}" for n in names
    )


def _wide_nodes():
    def make():
        m.train(m.manifold(MILLION, 32), (448, 448))
        return m.nodes_of()

    return m.saved("nodes-32.npy", make)


def search(repeats):
    """Top 10 of 200,000 nodes in 32 columns, in process | faiss IVF at 0.99 recall"""
    return _search(_wide_nodes(), m.manifold(50_000, 32, 1), "faiss_ivf", repeats)


def masked(repeats):
    """The same with half of each row unknown | blocked brute force on BLAS"""
    return _search(_wide_nodes(), m.half_unknown(m.manifold(10_000, 32, 1)), "brute_force", repeats)


def noise(repeats):
    """Top 10 of 50,000 x 128 Gaussian noise, in process | blocked brute force on BLAS"""
    return _search(m.noise(50_000, 0), m.noise(5000, 1), "brute_force", repeats)


def _equal_models(*folders):
    digests = set()
    for folder in folders:
        with h5py.File(Path(folder, "model.h5")) as file:
            digests.add(hash(file["nodes/x"][:].tobytes()))
    return "equal nodes" if len(digests) == 1 else "DIFFERENT NODES"


def jobs(repeats):
    """Train 7,363,381 x 3 in three levels on two jobs | one job"""
    train = partial(m.train, m.roll(7_363_381), (258, 260, 45))
    figures = race(partial(train, cores=2), partial(train, folder="other"), repeats)
    return *figures, _equal_models("run", "other")


def growth(repeats):
    """Train 1M x 3 | 10M x 3 with ten times the nodes"""
    small = partial(m.train, m.roll(MILLION), ROLL_MAPS)
    figures = race(
        small, partial(m.train, m.roll(10 * MILLION), (493, 790, 24), folder="other"), repeats
    )
    return *figures, " / ".join(f"{len(m.nodes_of(folder)):,} nodes" for folder in ("run", "other"))


def streaming(repeats):
    """Train 100M x 3 in two levels under `--memory 1G` | the same held in memory"""
    train = partial(m.train, m.roll(100 * MILLION), (256, 256))
    held = partial(train, "--memory", "20G", folder="other")
    return *race(partial(train, "--memory", "1G"), held, repeats), _equal_models("run", "other")


def startup(repeats):
    """Query one row on a small model | import h5py, call a cached numba function"""
    m.train(m.roll(10_000), (100, 10))
    Path("one.csv").write_text("0.1,0.2,0.3\n")
    smallest = partial(cost, [sys.executable, HERE / "smallest.py"])
    smallest()
    return *race(partial(hisosom, "-r", "run", "query", "-i", "one.csv"), smallest, 5 * repeats), ""


def compilation(_):
    """`run` on 10,000 rows | the same as the first run of an installation"""
    run = partial(m.train, m.roll(10_000), (100, 10), "run")
    with tempfile.TemporaryDirectory() as cache:
        return *race(run, partial(run, HISOSOM_CACHE_DIR=cache), 1), ""


RACES = tree3, tree64, som, isomap, query, search, masked, noise
CASES = {case.__name__: case for case in (*RACES, jobs, growth, streaming, startup, compilation)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("runs/benchmark"), help="for the data")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    options.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(options.folder)
    print("| Work | Against | Speed ratio | Seconds | Peak MiB | Quality |\n" + "|---" * 6 + "|")
    for name in options.cases or CASES:
        ratio, ours, theirs, quality = CASES[name](options.repeats)
        seconds = f"{ours.seconds:.3g} / {theirs.seconds:.3g}"
        memory = f"{ours.mebibytes:,.0f} / {theirs.mebibytes:,.0f}"
        work = CASES[name].__doc__.replace(" x ", " \N{MULTIPLICATION SIGN} ")
        print(f"| {work} | **{ratio:.3g}** | {seconds} | {memory} | {quality} |", flush=True)


if __name__ == "__main__":
    main()
