"""`eval`: each level's error and order, on the run's own rows or on a file."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.metrics import snr_db, torn
from hisosom_cli.analysis.searcher import Method, Searcher
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import Batch
from hisosom_cli.io.model_file import Model
from hisosom_cli.preprocess.moments import Moments
from hisosom_cli.runs.answers import inputs
from hisosom_cli.runs.answers.inputs import Input
from hisosom_cli.runs.progress import log

Line = dict[str, Any]


class Sums(NamedTuple):
    signal: Moments
    levels: list[Moments]  # of three columns: the distance, torn, the right label

    def merge(self, other: "Sums") -> "Sums":
        merged = [a.merge(b) for a, b in zip(self.levels, other.levels, strict=True)]
        return Sums(self.signal.merge(other.signal), merged)


def file_rows(model: Model, given: Input, known: np.ndarray | None) -> Iterator[Batch]:
    """Scaled. A label that the model has never seen gets a code that no node has."""
    codes = {name: code for code, name in enumerate(model.labels)} | {"": -1}
    count = skipped = 0
    for start, (x, label, _, weight) in inputs.model_rows(model, given, known):
        coded = [codes.get(text, len(codes)) for text in (() if label is None else label)]
        rows = Batch(
            inputs.scaled(model, given, start, x),
            start + np.arange(len(x)),
            np.empty(0) if weight is None else weight,
            np.array(coded, np.int32),
        )
        kept = np.flatnonzero(~np.isnan(x).all(axis=1) & (rows.weights() > 0))
        count, skipped = count + len(kept), skipped + len(x) - len(kept)
        if len(kept):
            yield rows.take(kept)
    if not count:
        raise InputError(
            f"{given.where}: every row is empty or has weight 0. Give rows to measure."
        )
    if skipped:
        log.info("%s: %d rows are empty or have weight 0, and do not count", given.where, skipped)


def right_labels(model: Model, rows: Batch, node: np.ndarray) -> np.ndarray:
    """1 where the node has the row's label, 0 where not, and NaN for a row without one."""
    if not len(rows.label):
        return np.full(len(node), np.nan)
    return np.where(rows.label >= 0, model.tree.nodes.label[node] == rows.label, np.nan)


class Measurer:
    def __init__(self, model: Model, levels: Sequence[int]) -> None:
        self.model = model
        self.searchers = [Searcher(model, Method(level)) for level in levels]

    def sums(self, rows: Batch) -> Sums:
        weight, levels = rows.weights(), []
        for searcher in self.searchers:
            node, distance = (column[:, 0] for column in searcher.nearest(rows.x, 1))
            columns = (
                distance,
                torn(self.model.tree, rows.x, node),
                right_labels(self.model, rows, node),
            )
            levels.append(Moments(np.column_stack(columns), weight, np.zeros(3)))
        return Sums(Moments(rows.x, weight, np.zeros(rows.x.shape[1])), levels)

    def lines(self, name: str, parts: Iterable[Sums]) -> list[Line]:
        """One for each level. `name` says which rows these were."""
        total, lines = reduce(Sums.merge, parts), []
        for searcher, moments in zip(self.searchers, total.levels, strict=True):
            mqe, broken, accuracy = moments.mean.tolist()
            spread = float(moments.variance[0])
            line = {"level": searcher.level, "rows": name, "nodes": len(searcher.ids), "mqe": mqe}
            line["snr_db"] = snr_db(total.signal.power, mqe**2 + spread)
            line |= {"stdqe": spread**0.5, "topographic_error": broken}
            lines.append(line | {"accuracy": accuracy} if moments.known[2] else line)
        return lines
