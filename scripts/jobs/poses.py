"""Whole groups of columns from the others, on real pose data, beside nearest neighbours."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.io import loadmat
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import hisosom_cli as hs
from jobs.common import Setup, print_table
from jobs.filling import Z_90, rms

FINGERTIPS = (4, 8, 12, 16, 20)


class Task(NamedTuple):
    name: str
    x: np.ndarray
    held_out: np.ndarray
    known: np.ndarray
    label: np.ndarray | None = None


def every_fifth_block(rows: int, size: int) -> np.ndarray:
    """Neighbouring video frames are nearly copies, so whole stretches are held out."""
    return np.arange(rows) // size % 5 == 4


def tasks(folder: Path) -> Iterator[Task]:
    mat = loadmat(folder / "silhouette_pose.mat")
    x = np.block([[mat["Y"], mat["Z"]], [mat["Y_test"], mat["Z_test"]]])
    held_out, known = np.arange(len(x)) >= len(mat["Y"]), np.arange(x.shape[1]) < mat["Y"].shape[1]
    yield Task("Body pose from silhouette", x, held_out, known)

    joints = np.loadtxt(folder / "nyu_hand_joints.txt").reshape(-1, 14, 3)
    x = (joints[:, :-1] - joints[:, -1:]).reshape(len(joints), -1)
    yield Task("NYU depth from (u, v)", x, every_fifth_block(len(x), 200), np.arange(39) % 3 < 2)

    table = np.loadtxt(folder / "hand_landmarks.csv", delimiter=",")
    label, x, known = table[:, 0], table[:, 1:], ~np.isin(np.arange(42) // 2, FINGERTIPS)
    at_random = np.random.default_rng(0).permutation(len(x)) < len(x) // 5
    yield Task("Hand landmarks, random rows", x, at_random, known, label)
    yield Task("Hand landmarks, blocks", x, every_fifth_block(len(x), 50), known, label)


def _errors(task: Task, seeds: range) -> list[object]:
    train, test, known = task.x[~task.held_out], task.x[task.held_out], task.known
    rows, truth, found = np.where(known, test, np.nan), test[:, ~known], []
    for seed in seeds:
        model = hs.fit(train, {"seed": seed})
        filled, sd, completed = (x[:, ~known] for x in (*model.fill(rows), model.complete(rows)))
        covered = np.mean(np.abs(filled - truth) <= Z_90 * sd)
        found.append([rms(filled - truth), rms(completed - truth), covered])
    guess = KNeighborsRegressor(5).fit(train[:, known], train[:, ~known]).predict(test[:, known])
    *errors, covered = np.mean(found, axis=0)
    return [task.name, f"{len(train):,}", *errors, rms(guess - truth), f"{covered:.0%}"]


def _accuracies(task: Task, label: np.ndarray, seeds: range) -> list[object]:
    train, test = task.x[~task.held_out], task.x[task.held_out]
    taught, truth = label[~task.held_out].astype(int), label[task.held_out]
    models = (hs.fit(train, {"seed": seed}, labels=taught) for seed in seeds)
    ours = np.mean([model.query(test).label[:, 0] == truth for model in models])
    rival = KNeighborsClassifier(1).fit(train, taught).score(test, truth)
    return [task.name, f"{ours:.1%}", f"{rival:.1%}"]


def quality(setup: Setup) -> None:
    loaded = list(tasks(setup.folder))
    head = ["RMS error", "training rows", "`fill`", "`--complete`", "5-NN", "90% covers"]
    print_table(head, (_errors(task, setup.seeds) for task in loaded))
    lines = (_accuracies(t, t.label, setup.seeds) for t in loaded if t.label is not None)
    print_table(["Gesture accuracy", "`query`", "1-NN"], lines)
