"""Which matches are correct: those with the right gesture, seen from within 15 degrees."""

import numpy as np
import pyarrow as pa

from hands.models import read_rows
from hisosom_cli import Model

COSINE = np.cos(np.radians(15))
DISTINCT = 0.15  # a chord of 8.6 degrees


class Marker:
    """One model on one table. A node is a mean of views, so it is made a unit vector again."""

    def __init__(self, model: Model, rows: pa.Table) -> None:
        self.model, self.rows = model, rows
        x, self.label = read_rows(model, rows)
        self.view, self.ids = x[:, model.data.groups["view"]], model.tree.at_level(model.tree.depth)
        view = model.describe(np.arange(len(model.tree.nodes.x))).x[:, model.data.groups["view"]]
        self.node_view = view / np.linalg.norm(view, axis=1, keepdims=True)
        self.node_label = model.tree.nodes.label

    def correct(self, top: int, distinct: bool) -> np.ndarray:
        """(rows, top), given the features alone."""
        apart = DISTINCT if distinct else None
        node = self.model.query(self.rows, int(top), known="features", distinct=apart).node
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
