"""Races against a checkout of release 0.1.0, as whole processes. The release runs one round.

Apart from `run`, both sides answer from the same run folder, which the release trained.
"""

import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from bench import datasets
from bench import material as m
from bench.track import Line, hisosom, race

AGAINST = "0.1.0"
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt,+sse4.2",
}


def _released(options):
    """The environment in which `hisosom` runs the release."""
    return {"PYTHONPATH": str(options.released), "HISOSOM_CACHE_DIR": "released-kernels"}


def _trained(name, options):
    """A run folder that the release made with no settings."""
    data = m.blobs(m.MILLION) if name == "blobs" else datasets.path(name, "train", options.data)
    if not Path(f"released-{name}/model.h5").exists():
        m.run(data, f"released-{name}", *m.STAGES, **_released(options))
    return "-r", f"released-{name}"


def _answers(options, arguments, field, warm_up=None, **environment):
    """Race a command, and return each side's `field`. `warm_up` is a small call of its kernels."""
    sides = {"ours.h5": environment, "theirs.h5": environment | _released(options)}
    for output, settings in sides.items() if warm_up else ():
        hisosom(*warm_up, "-o", output, **settings)
    calls = [partial(hisosom, *arguments, "-o", name, **env) for name, env in sides.items()]
    figures = race(*calls, options.rounds, 1)
    with h5py.File("ours.h5") as ours, h5py.File("theirs.h5") as theirs:
        return figures, ours[field][:], theirs[field][:]


def _query(options, name, rows, flags, field="node", **environment):
    call = *_trained(name, options), "query", *flags, "-i"
    return _answers(options, (*call, rows), field, (*call, m.first_rows(rows, 50)), **environment)


def _difference(ours, theirs):
    return f"y differs by {np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std():.0e} of its spread"


def _same(ours, theirs):
    return f"{np.mean(ours == theirs):.4%} of the matches equal"


def _warm(options, **environment):
    for settings in environment, environment | _released(options):
        m.run(m.blobs(5000), "small", **settings)


def run(options):
    """`run` on Fashion-MNIST with no settings"""
    data, held_out = (datasets.path("fashion", part, options.data) for part in ("train", "test"))
    _warm(options)
    theirs = partial(m.run, data, "released-fashion", **_released(options))
    figures = race(partial(m.run, data, "run"), theirs, options.rounds, 1)
    ours, theirs = m.nodes_of(), m.nodes_of("released-fashion")
    ratio = m.mse(ours, held_out) / m.mse(theirs, held_out)
    quality = f"MSE {ratio:.3f} of its; {len(ours):,} / {len(theirs):,} nodes"
    yield Line("`run`, Fashion-MNIST, no settings", AGAINST, figures, quality)


def encode(options):
    """`encode` of Fashion-MNIST"""
    call = *_trained("fashion", options), "encode", "-i"
    rows = datasets.path("fashion", "train", options.data)
    figures, *y = _answers(options, (*call, rows), "y", (*call, m.first_rows(rows, 50)))
    yield Line("`encode`, Fashion-MNIST", AGAINST, figures, _difference(*y))


def embedding(options):
    """`export --embedding` of a million rows"""
    folder = _trained("blobs", options)
    warm_up = *folder, "encode", "-i", m.blobs(5000)
    figures, *y = _answers(options, (*folder, "export", "--embedding"), "y", warm_up)
    yield Line("`export --embedding`, blobs 1M x 32", AGAINST, figures, _difference(*y))


def complete(options):
    """`query --complete` with a fifth of the cells unknown"""
    whole = m.blobs(100_000, 1)
    rows = m.with_gaps(whole)
    figures, *filled = _query(options, "blobs", rows, ["--complete"], "completed")
    truth, unknown = np.load(whole), np.isnan(np.load(rows))
    errors = (np.sqrt(np.mean((x - truth)[unknown] ** 2)) for x in filled)
    quality = "RMSE {:.4f} / {:.4f}".format(*errors)
    yield Line("`--complete`, 100,000 x 32, a fifth unknown", AGAINST, figures, quality)


def many(options):
    """`query` for 1,000 and 10,000 matches"""
    for k in 1000, 10_000:
        figures, *nodes = _query(options, "blobs", m.blobs(300, 1), ["-k", k])
        yield Line(f"`query -k {k}`, 300 rows", AGAINST, figures, _same(*nodes))


def distinct(options):
    """`query --distinct` with a radius wider than the data"""
    flags = "-k", 10, "--distinct", 1000
    figures, *nodes = _query(options, "blobs", m.with_gaps(m.blobs(2000, 1)), flags)
    yield Line("`--distinct` wider than the data, 2,000 rows", AGAINST, figures, _same(*nodes))


def avx2(options):
    """training and `query`, with both sides compiled for AVX2"""
    data = m.first_rows(datasets.path("patches", "train", options.data), 100_000)
    _warm(options, **AVX2)
    train = partial(m.train, data, (64, 64), **AVX2)
    figures = race(train, partial(train, folder="other", **_released(options)), options.rounds, 1)
    yield Line("For AVX2: four commands, patches 100,000 x 192", AGAINST, figures)
    for name in "fashion", "glove":
        rows = m.first_rows(datasets.path(name, "train", options.data), 40_000)
        figures, *nodes = _query(options, name, rows, ["-k", 10], **AVX2)
        yield Line(
            f"For AVX2: `query -k 10`, 40,000 rows of {name}", AGAINST, figures, _same(*nodes)
        )


def compilation(options):
    """the first `run` of an installation"""
    first = partial(m.train, m.roll(10_000), (100, 10), "run")
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        released = _released(options) | {"HISOSOM_CACHE_DIR": theirs}
        figures = race(partial(first, HISOSOM_CACHE_DIR=ours), partial(first, **released), 1)
    yield Line("The first `run`, which compiles", AGAINST, figures)


CASES = run, encode, embedding, complete, many, distinct, avx2, compilation
