"""hisosom against itself: how its cost changes with jobs, rows and memory, and its fixed costs."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench import datasets
from bench import material as m
from bench.rivals import NAMES, sizes_for
from bench.track import HERE, Line, contestant, cost, hisosom, race, with_mean


def _equal_models():
    return "equal nodes" if np.array_equal(m.nodes_of(), m.nodes_of("other")) else "OTHER NODES"


def evaluation(options):
    """`eval` against the training that it follows"""

    def evaluate():
        Path("run/eval.h5").unlink(missing_ok=True)
        return hisosom("-r", "run", "eval")

    train = partial(m.run, m.blobs(m.MILLION), "run", *m.STAGES)
    train()
    figures = race(evaluate, train, options.rounds)
    yield Line("`eval`, blobs 1M x 32, no settings", "training them", figures)


def _two_against_one(work, side, options):
    """Amdahl's law turns the ratio into the share of the work that one core does alone."""
    figures = race(partial(side, cores=2), side, options.rounds)
    return Line(work, "one thread", figures, f"serial share {2 / figures.ratio - 1:.0%}")


def threads(options):
    """`fit` and `run` on two threads against one"""

    def fit(name):
        data = datasets.path(name, "train", options.data)
        side = partial(contestant, "our_fit", data, *sizes_for(name))
        return _two_against_one(f"`fit`, {NAMES[name]}", side, options)

    def run(name):
        side = partial(m.run, datasets.path(name, "train", options.data), "run")
        return _two_against_one(f"`run`, {NAMES[name]}", side, options)

    yield from with_mean(map(fit, options.sets), "`fit`")
    yield from with_mean(map(run, options.sets), "`run`")


def jobs(options):
    """three levels on the roll, with two jobs against one"""
    train = partial(m.train, m.roll(7_363_381), (258, 260, 45))
    figures = race(partial(train, cores=2), partial(train, folder="other"), options.rounds, 1)
    yield Line("Three levels on 7,363,381 x 3, two jobs", "one job", figures, _equal_models())


def growth(options):
    """a million rows against ten million"""
    small = partial(m.train, m.roll(m.MILLION), m.ROLL_MAPS)
    large = partial(m.train, m.roll(10 * m.MILLION), (493, 790, 24), folder="other")
    figures = race(small, large, options.rounds, 1)
    nodes = " / ".join(f"{len(m.nodes_of(folder)):,}" for folder in ("run", "other"))
    yield Line("Three levels on 1M x 3", "10M x 3", figures, f"{nodes} nodes")


def streaming(_):
    """100M rows under `--memory 1G` against the same held in memory"""
    train = partial(m.train, m.roll(100 * m.MILLION), (256, 256))
    held = partial(train, "--memory", "20G", folder="other")
    figures = race(partial(train, "--memory", "1G"), held, 1)
    yield Line("Two levels on 100M x 3, `--memory 1G`", "all in memory", figures, _equal_models())


def startup(options):
    """a query of one row against the least that a program with h5py and numba costs"""
    m.train(m.roll(10_000), (100, 10))
    Path("one.csv").write_text("0.1,0.2,0.3\n")
    ours = partial(hisosom, "-r", "run", "query", "-i", "one.csv")
    smallest = partial(cost, [sys.executable, HERE / "smallest.py"])
    race(ours, smallest, 1)
    figures = race(ours, smallest, 3 * options.rounds)
    yield Line("`query` of one row", "import h5py, call a cached numba function", figures)


CASES = evaluation, startup, threads, jobs, growth, streaming
