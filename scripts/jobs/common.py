"""The labelled tables that several comparisons use, and the printing of results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import flowio
import numpy as np
import pandas as pd
from sklearn import datasets

FF_MARKERS = [8, 11, 13, 14, 15, 16, 17]


class Setup(NamedTuple):
    folder: Path
    seeds: range
    flowsom: str | None


def labelled(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A table's rows and their classes; -1 is no class."""
    if name == "ff.fcs":
        cells = flowio.FlowData(str(folder / name)).as_array(preprocess=False)
        gates = pd.read_csv(folder / "ff_gates.csv", header=None)[0]
        return cells[:, FF_MARKERS].astype(float), pd.factorize(gates.where(gates != "Unlabeled"))[
            0
        ]
    if name == "W2_1":
        values, gates = (pd.read_csv(folder / f"W2_1_{part}.csv") for part in ("values", "clust"))
        return values.to_numpy()[:, 1:], gates["x"].to_numpy()
    if name == "pendigits":
        table = np.loadtxt(folder / "pendigits.tra", delimiter=",", skiprows=1)
        return table[:, :-1], table[:, -1].astype(int)
    if name == "penguins":
        table = pd.read_csv(folder / "penguins_raw.csv")
        sizes = table.filter(regex=r"\((mm|g)\)").dropna()
        return sizes.to_numpy(), pd.factorize(table["Species"][sizes.index])[0]
    if name == "heart":
        x, disease = datasets.load_svmlight_file(str(folder / "heart_scale"))
        return x.toarray(), (disease > 0).astype(int)
    if name == "chainlink":
        x = np.loadtxt(folder / "chainlink.lrn", comments="%")[:, 1:]
        return x, np.arange(len(x)) // 500  # the file lists one ring and then the other
    return getattr(datasets, f"load_{name.replace(' ', '_')}")(return_X_y=True)


def enlarged(x: np.ndarray, rows: int) -> np.ndarray:
    """Rows drawn from `x`, with a little noise so that no two are the same."""
    rng = np.random.default_rng(0)
    return rng.choice(x, rows) + rng.normal(size=(rows, x.shape[1])) * 0.05 * x.std(axis=0)


def print_table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(head) + " |\n" + "|---" * len(head) + "|")
    for line in lines:
        cells = (f"{cell:#.3g}" if isinstance(cell, float) else str(cell) for cell in line)
        print("| " + " | ".join(cell.replace("nan", "") for cell in cells) + " |", flush=True)
    print()
