"""Which matches are correct: those with the right gesture, seen from within 15 degrees."""

from pathlib import Path

import h5py
import numpy as np

from hands.models import hisosom, read_rows
from hisosom_cli.io.model_file import read_model

COSINE = np.cos(np.radians(15))
DISTINCT = 0.15  # a chord of 8.6 degrees


class Marker:
    """One model on one file. A node is a mean of views, so its view is made a unit vector again."""

    def __init__(self, path: Path, rows: Path) -> None:
        self.path, self.rows, model = path, rows, read_model(path)
        x, self.label = read_rows(model, rows)
        self.view, self.ids = x[:, model.data.groups["view"]], model.tree.at_level(model.tree.depth)
        view = model.describe(np.arange(len(model.tree.nodes.x))).x[:, model.data.groups["view"]]
        self.node_view = view / np.linalg.norm(view, axis=1, keepdims=True)
        self.node_label = model.tree.nodes.label

    def correct(self, top: int, distinct: bool) -> np.ndarray:
        """(rows, top), given the features alone."""
        matches = self.rows.with_suffix(".matches.h5")
        asked = ["-i", self.rows, "--known", "features", "-k", top, "-o", matches]
        hisosom("query", "--model", self.path, *asked, *["--distinct", DISTINCT] * distinct)
        with h5py.File(matches) as file:
            node = file["node"][:]
        near = np.einsum("nkc,nc->nk", self.node_view[node], self.view) >= COSINE
        return near & (self.node_label[node] == self.label[:, None]) & (node >= 0)

    def retrieval_rate(self, top: int, distinct: bool) -> np.ndarray:
        """For each N up to `top`, the share of rows with a correct match among their first N."""
        return np.maximum.accumulate(self.correct(top, distinct), axis=1).mean(axis=0)

    def recall_precision(self, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows' means for each N. Recall is a share of the model's own correct nodes."""
        found = self.correct(top, distinct=False).cumsum(axis=1)
        views, labels = self.node_view[self.ids], self.node_label[self.ids]
        relevant = [
            np.count_nonzero((views @ view >= COSINE) & (labels == label))
            for view, label in zip(self.view, self.label, strict=True)
        ]
        recall = (found / np.maximum(relevant, 1)[:, None]).mean(axis=0)
        return recall, found.mean(axis=0) / np.arange(1, found.shape[1] + 1)
