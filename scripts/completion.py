"""Completion and labels on real pose data, against scikit-learn on all training rows.

    python scripts/completion.py FOLDER

FOLDER holds silhouette_pose.mat, nyu_hand_joints.txt and hand_landmarks.csv. The output is the
tables of docs/completion.md. Only node counts are set; every other setting is the default.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.io import loadmat
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

FINGERTIPS = (4, 8, 12, 16, 20)
CHILD_NODES = 10
MODELS = ("one level", "two levels", "no sizes set")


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


def write_rows(task: Task, rows: np.ndarray, path: Path) -> None:
    names, table = [f"c{column}" for column in range(task.x.shape[1])], task.x
    if task.label is not None:
        names, table = [*names, "label"], np.column_stack([table, task.label])
    np.savetxt(path, table[rows], "%.10g", ",", header=",".join(names), comments="")


def measure(task: Task, sizes: list[str], seed: int, work: Path) -> dict[str, Any]:
    """Train on all of the task's training rows, and return `eval`'s figures for the others."""
    settings = [f"--set={setting}" for setting in (*sizes, "data.holdout=0", f"seed={seed}")]
    known = ",".join(f"c{column}" for column in np.flatnonzero(task.known))
    with tempfile.TemporaryDirectory(dir=work) as run:
        command = [sys.executable, "-m", "hisosom_cli", "-q", "-d", work / "train.csv", "-r", run]
        command += [*settings, "graph", "embed", "train", "refine"]
        command += ["eval", "-i", work / "test.csv", "--known", known, "-o", work / "eval.json"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    scores = json.loads((work / "eval.json").read_text())
    return scores["levels"][-1] | {"rms_error": scores["completion"]["rms_error"]}


def compare(task: Task, seed: int, work: Path) -> tuple[list[str], list[str]]:
    """The task's line in each table; the second is empty without labels."""
    write_rows(task, ~task.held_out, work / "train.csv")
    write_rows(task, task.held_out, work / "test.csv")
    train, test, known = task.x[~task.held_out], task.x[task.held_out], task.known
    nodes = len(train) // 4
    sizes = (
        [f"train.nodes={nodes}", "refine.nodes=[]"],
        [f"train.nodes={nodes // CHILD_NODES}", f"refine.nodes=[{CHILD_NODES}]"],
        [],
    )
    ours = [measure(task, each, seed, work) for each in sizes]
    guess = KNeighborsRegressor(5).fit(train[:, known], train[:, ~known]).predict(test[:, known])
    rival = np.sqrt(np.mean(np.square(guess - test[:, ~known])))
    head = [task.name, f"{len(train):,}"]
    errors = [*head, f"{rival:#.3g}", *(f"{s['rms_error']:#.3g} ({s['nodes']:,})" for s in ours)]
    if task.label is None:
        return errors, []
    nearest = KNeighborsClassifier(1).fit(train, task.label[~task.held_out])
    right = [nearest.score(test, task.label[task.held_out]), *(s["accuracy"] for s in ours)]
    return errors, [*head, *(f"{share:.1%}" for share in right)]


def print_table(head: list[str], lines: list[list[str]]) -> None:
    print("| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|")
    print("".join("| " + " | ".join(line) + " |\n" for line in lines if line))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="where the three data files are")
    parser.add_argument("--seed", type=int, default=0, help="of the models; the splits are fixed")
    given = parser.parse_args()
    try:
        loaded = list(tasks(given.folder))
    except OSError as error:
        parser.error(f"{given.folder} must hold the files that docs/completion.md lists: {error}")
    with tempfile.TemporaryDirectory() as work:
        errors, labels = zip(*(compare(t, given.seed, Path(work)) for t in loaded), strict=True)
    print_table(["RMS error (nodes)", "training rows", "5-NN", *MODELS], list(errors))
    print_table(["Gesture accuracy", "training rows", "1-NN", *MODELS], list(labels))


if __name__ == "__main__":
    main()
