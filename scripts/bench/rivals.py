"""Races against other packages. Each case takes the options and yields lines of a table."""

from functools import partial
from math import prod
from pathlib import Path

import h5py
import numpy as np

from bench import datasets
from bench import material as m
from bench.track import Line, at_its_best, contestant, fastest, hisosom, race, result, with_mean

NAMES = {
    "fashion": "Fashion-MNIST 60,000 x 784",
    "glove": "GloVe 390,000 x 50",
    "patches": "patches 500,000 x 192",
    "wordnet": "WordNet 40,000 x 384",
}
QUERY_ROWS = 100_000  # the first of the training rows; a tenth as many with gaps
KD_LEAF_SIZES = 16, 32, 64
OTHER_K_MEANS = {
    "superkmeans": ("sq8", "lvq4", "rabitq"),
    "rabitq": ("RaBitQKMeans", "QGKMeans"),
}


def sizes_for(name):
    return (32, 32) if name in ("fashion", "wordnet") else (64, 64)


def _errors(ours, theirs, name, options):
    held_out = datasets.path(name, "test", options.data)
    ratio = m.mse(ours, held_out) / m.mse(theirs, held_out)
    return f"MSE {ratio:.3f} of its; {len(ours):,} / {len(theirs):,} nodes"


def _fit(name, options, package="superkmeans", mode="f32"):
    data, sizes = datasets.path(name, "train", options.data), sizes_for(name)
    rival = at_its_best(package, data, prod(sizes), mode)
    figures = race(partial(contestant, "our_fit", data, *sizes), rival, options.rounds)
    Path("our_fit.h5").replace(f"{name}.h5")
    quality = _errors(result("our_fit", "x"), result(package, "x"), name, options)
    against = "SuperKMeans" if mode == "f32" else f"{package}, `{mode}`"
    return Line(f"`fit`, {NAMES[name]}", against, figures, quality)


def fit(options):
    """`fit` in two levels against hierarchical SuperKMeans, in process"""
    return with_mean((_fit(name, options) for name in options.sets), "`fit`")


def others(options):
    """the same against SuperKMeans' quantized modes and rabitqlib's k-means"""
    for package, modes in OTHER_K_MEANS.items():
        for mode in modes:
            lines = (_fit(name, options, package, mode) for name in options.sets)
            yield from with_mean(lines, "`fit`")


def commands(options):
    """the four training commands against a SuperKMeans script"""

    def line(name):
        data, sizes = datasets.path(name, "train", options.data), sizes_for(name)
        rival = at_its_best("superkmeans_script", data, prod(sizes))
        figures = race(partial(m.train, data, sizes), rival, options.rounds)
        quality = _errors(m.nodes_of(), result("superkmeans_script", "x"), name, options)
        return Line(f"Four commands, {NAMES[name]}", "SuperKMeans script", figures, quality)

    return with_mean(map(line, options.sets), "Four commands")


def _query(name, options, k, gaps=False, sides=("our_query", "faiss_knn")):
    data, model = datasets.path(name, "train", options.data), f"{name}.h5"
    if not Path(model).exists():
        contestant("our_fit", data, *sizes_for(name))
        Path("our_fit.h5").replace(model)
    nodes, rows = f"{name}-nodes.npy", m.first_rows(data, QUERY_ROWS // (10 if gaps else 1))
    np.save(nodes, m.nodes_of(model).astype(np.float32))
    rows = m.with_gaps(rows) if gaps else rows
    ours = partial(contestant, sides[0], model, rows, k)
    figures = race(ours, at_its_best(sides[1], nodes, rows, k), options.rounds)
    both = (m.recall(result(side, "node"), nodes, rows) for side in sides)
    work = f"Top {k}{' with gaps' * gaps}, {NAMES[name].rsplit(' ', 3)[0]}"
    return Line(work, "`faiss.knn`", figures, "recall {:.3f} / {:.3f}".format(*both))


def search(options):
    """`Model.query` on the models of `fit` against `faiss.knn`, in process"""
    for k in 1, 10:
        yield from with_mean((_query(name, options, k) for name in options.sets), f"Top {k}")


def gaps(options):
    """the same with a fifth of the cells unknown"""
    lines = (_query(name, options, 10, gaps=True) for name in options.sets)
    return with_mean(lines, "Top 10 with gaps")


def single(options):
    """`Model.query` of one row at a time against `faiss.knn`"""
    lines = (
        _query(name, options, 1, sides=("our_single", "faiss_single")) for name in options.sets
    )
    renamed = (line._replace(work=line.work.replace("Top 1", "One row")) for line in lines)
    return with_mean(renamed, "One row")


def tree3(options):
    """three levels on the roll against a faiss k-means tree"""
    data, held_out = m.roll(m.MILLION), m.roll(50_000, 1)
    ours = partial(m.train, data, m.ROLL_MAPS, folder="roll")
    figures = race(ours, at_its_best("faiss_tree", data, *m.ROLL_MAPS), options.rounds)
    both = m.nodes_of("roll"), result("faiss_tree", "x")
    quality = " / ".join(f"{m.snr_db(x, held_out):.2f} dB, {len(x):,} nodes" for x in both)
    yield Line("Four commands, roll 1M x 3, three levels", "faiss k-means tree", figures, quality)


def kdtree(options):
    """`query` on the model of `tree3` against pykdtree"""
    if not Path("roll").exists():
        m.train(m.roll(m.MILLION), m.ROLL_MAPS, folder="roll")
    np.save("leaves.npy", m.nodes_of("roll").astype(np.float32))
    rows = m.roll(m.MILLION, 2)

    def rival(leaf_size, limit=0):
        return contestant("pykdtree", "leaves.npy", rows, leaf_size, limit=limit)

    ours = partial(hisosom, "-r", "roll", "query", "-i", rows, "-k", 10, "-o", "matches.h5")
    figures = race(ours, partial(rival, fastest("pykdtree", KD_LEAF_SIZES, rival)), options.rounds)
    with h5py.File("matches.h5") as file:
        gap = np.abs(file["distance"][:] - result("pykdtree", "distance")).max()
    quality = f"distances differ by at most {gap:.0e}"
    yield Line("`query -k 10`, 1M rows on the roll's model", "pykdtree", figures, quality)


def som(options):
    """one map on the roll against the fastest SOM package"""
    data, held_out = m.roll(m.MILLION), m.roll(50_000, 1)
    packages = "python_som", "xpysom", "minisom"
    name = fastest("som", packages, lambda name, limit: contestant(name, data, limit=limit))
    figures = race(
        partial(m.train, data, [289]), partial(contestant, name, data), options.rounds, 1
    )
    ours, theirs = (m.distances(x, held_out).mean() for x in (m.nodes_of(), result(name, "x")))
    quality = f"MQE {ours:.4f} / {theirs:.4f}"
    yield Line("One map of 289 nodes, roll 1M x 3", f"{name}, 20 epochs", figures, quality)


CASES = fit, commands, search, gaps, tree3, single, kdtree, som, others
