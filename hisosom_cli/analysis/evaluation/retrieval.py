"""How good the answers are: completion, retrieval (the paper's Figures 4 and 5) and the beam."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.evaluation.levels import right_labels
from hisosom_cli.analysis.matching.searcher import Method, Searcher
from hisosom_cli.errors import InputError
from hisosom_cli.streams.rows import NumberedRows

Totals = dict[str, np.ndarray]  # each (2, ...): weighted sums, and the weights behind them
BLOCK_VALUES = 1 << 21
_NEEDED = ("beam", "lli", "best", "correct")


class Trial(NamedTuple):
    """What to ask of the model, beside each level's error."""

    known: np.ndarray | None = None  # the mask of the columns that it may see
    tolerance: float | None = None
    top: int = 10


def weighted_total(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the weighted sums and the weights behind them. NaN does not count."""
    return np.stack([weight @ np.nan_to_num(values), weight @ ~np.isnan(values)])


class RetrievalMeter:
    """Hides the columns outside the mask, asks the model, and marks its answers."""

    def __init__(self, searcher: Searcher, trial: Trial) -> None:
        tree, transforms, method = searcher.tree, searcher.transforms, searcher.method
        self.searcher, self.tree, self.transforms = searcher, tree, transforms
        self.trial, self.known, self.beam = trial, trial.known, method.beam
        if self.known is not None and self.known.all():
            raise InputError(
                "known= names every column, so nothing is left to find. Name fewer.", "known="
            )
        self.top = min(trial.top, len(self.searcher.ids))
        if self.beam:
            self.exact = Searcher(tree, transforms, Method(method.level))
        if self.known is not None and trial.tolerance is not None:
            from scipy.spatial import KDTree

            visible = np.arange(tree.starts[self.searcher.level])
            ids = visible if self.beam else self.searcher.ids
            self.answers = transforms.invert(tree.nodes.x[visible])[:, ~self.known]
            label = tree.nodes.label[ids]
            self.unlabelled = KDTree(self.answers[ids])
            self.labelled = KDTree(self._beside(self.answers[ids], label))

    def _beside(self, x: np.ndarray, label: np.ndarray) -> np.ndarray:
        """Add the label as one more column, in which different labels are out of tolerance."""
        return np.column_stack([x, label * (2.0 * (self.trial.tolerance or 1.0))])

    def totals(self, rows: NumberedRows) -> Totals:
        step = max(1, BLOCK_VALUES // ((self.top + 32) * rows.x.shape[1]))
        return add_totals(
            self._totals(rows.part(at, at + step)) for at in range(0, len(rows.x), step)
        )

    def _totals(self, rows: NumberedRows) -> Totals:
        asked = rows.x.astype(np.float64)
        if self.known is not None:
            asked[:, ~self.transforms.scaled_mask(self.known)] = np.nan
        kept = np.flatnonzero(~np.isnan(asked).all(axis=1))
        rows, asked, values = rows.take(kept), asked[kept], {}
        if self.beam:
            best = self.exact.nearest(asked, self.top).distance
            found = self.searcher.nearest(asked, self.top)
            values["beam"] = np.column_stack(
                [
                    (found.distance[:, :k] <= best[:, [k - 1]] * (1 + 1e-12)).mean(1)
                    for k in (1, self.top)
                ]
            )
        if self.known is not None:
            truth = self.transforms.invert(rows.x)
            node = self.searcher.matches(asked, self.top).node
            filled = self.searcher.completed(np.where(self.known, truth, np.nan), asked)
            values["lli"] = np.square(filled - truth)[:, ~self.known]
            values["best"] = np.square(
                self.transforms.invert(self.tree.nodes.x[node[:, 0]]) - truth
            )[:, ~self.known]
            values["accuracy"] = right_labels(self.tree, rows, node[:, 0])
            if self.trial.tolerance is not None:
                values |= self._marks(rows, truth[:, ~self.known], node)
        return {name: weighted_total(value, rows.weights()) for name, value in values.items()}

    def _marks(
        self, rows: NumberedRows, truth: np.ndarray, node: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Mark each match for the three curves, as (rows, top). A row without truth gets NaN."""
        tolerance, whole = self.trial.tolerance, ~np.isnan(truth).any(axis=1)
        label = rows.label if len(rows.label) else np.full(len(truth), -1)
        error = np.linalg.norm(self.answers[node] - truth[:, None], axis=2)
        correct = (error <= tolerance) & (node >= 0)
        correct &= (self.tree.nodes.label[node] == label[:, None]) | (label[:, None] < 0)
        relevant = np.full(len(truth), np.nan)
        for tree, points, some in (
            (self.labelled, self._beside(truth, label), whole & (label >= 0)),
            (self.unlabelled, truth, whole & (label < 0)),
        ):
            relevant[some] = tree.query_ball_point(points[some], tolerance, return_length=True)
        found = np.where(whole[:, None], correct.cumsum(axis=1), np.nan)
        return {
            "correct": np.minimum(found, 1),
            "precision": found / np.arange(1, self.top + 1),
            "recall": found / np.maximum(relevant, 1)[:, None],
        }

    def report(self, name: str, totals: Totals) -> dict[str, Any]:
        """Return the sections of `eval`'s JSON."""

        def mean(key: str) -> Any:
            return (totals[key][0] / totals[key][1]).tolist()

        def rms(key: str) -> float:
            return float(np.sqrt(totals[key][0].sum() / totals[key][1].sum()))

        if not all(totals[key][1].any() for key in _NEEDED if key in totals):
            raise InputError(
                "No row has both known cells and true values for the others, so there is nothing "
                "to compare with. Evaluate whole rows; partial ones can only be completed."
            )
        head = {"rows": name, "level": self.searcher.level}
        out: dict[str, Any] = {}
        if self.beam:
            first, top = mean("beam")
            out["beam"] = head | {"width": self.beam, "top": self.top}
            out["beam"] |= {"recall_at_1": first, "recall_at_top": top}
        if self.known is not None:
            out["completion"] = head | {"unknown_columns": int((~self.known).sum())}
            out["completion"] |= {"rms_error": rms("lli"), "best_match_rms_error": rms("best")}
            out["completion"] |= {"accuracy": mean("accuracy")} if totals["accuracy"][1] else {}
        if "correct" in totals:
            curves = zip(mean("correct"), mean("precision"), mean("recall"), strict=True)
            out["retrieval"] = [
                {"top": n, "correct": correct, "precision": precision, "recall": recall}
                for n, (correct, precision, recall) in enumerate(curves, 1)
            ]
        return out


def add_totals(parts: Iterable[Totals]) -> Totals:
    total: Totals = {}
    for part in parts:
        total = {name: total.get(name, 0) + value for name, value in part.items()}
    return total
