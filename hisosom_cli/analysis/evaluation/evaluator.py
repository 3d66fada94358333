"""Everything that an evaluation reports, from one pass over scaled rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis import validation
from hisosom_cli.analysis.evaluation.levels import LevelMeter, LevelSums
from hisosom_cli.analysis.evaluation.retrieval import (
    RetrievalMeter,
    Totals,
    Trial,
    add_totals,
    weighted_total,
)
from hisosom_cli.analysis.matching.searcher import Method, Searcher
from hisosom_cli.errors import InputError
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.streams.rows import NumberedRows

Scores = dict[str, Any]  # as in the JSON of `eval`
# Takes rows in the user's units and scaled, and gives them filled, with standard deviations.
Fill = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
Z_90 = 1.6448536269514722  # a normal variable is within this many deviations 90% of the time


class Measurements(NamedTuple):
    """The sums that an evaluation keeps of some rows."""

    levels: LevelSums | None
    answers: Totals

    def merge(self, later: "Measurements") -> "Measurements":
        levels = self.levels and later.levels and self.levels.merge(later.levels)
        return Measurements(levels, add_totals([self.answers, later.answers]))


class Evaluator:
    """Measures each level, and with known columns or a beam also the model's answers."""

    def __init__(
        self,
        searcher: Callable[[Method], Searcher],
        method: Method,
        trial: Trial,
        data: DataFacts,
        fill: Fill,
    ) -> None:
        if trial.known is None and (trial.tolerance is not None or method.distinct is not None):
            message = "tolerance= and distinct= judge unknown columns. Add known=."
            raise InputError(message, "tolerance=", "distinct=", "known=")
        last = searcher(Method(method.level))
        self._levels = LevelMeter(
            [searcher(Method(level)) for level in range(method.level or 1, last.level + 1)]
        )
        judges_answers = trial.known is not None or method.beam
        self.answers = RetrievalMeter(searcher(method), trial) if judges_answers else None
        self._known, self._data, self._transforms = trial.known, data, last.transforms
        self._fill = fill

    def measure(self, rows: NumberedRows, levels: bool = True) -> Measurements:
        """Without `levels`, only the answers are measured."""
        totals = self.answers.totals(rows) if self.answers else {}
        if self._known is not None:
            totals |= self._fill_totals(rows, self._known)
        return Measurements(self._levels.sums(rows) if levels else None, totals)

    def report(self, name: str, measured: Measurements) -> Scores:
        """Turn the sums into figures. `name` says which rows these were."""
        sums, totals = measured
        scores: Scores = {"levels": self._levels.lines(name, sums)} if sums else {}
        scores |= self.answers.report(name, totals) if self.answers else {}
        if self._known is not None:
            scores["columns"] = list(self._fill_lines(totals, self._known))
        return scores

    def _fill_totals(self, rows: NumberedRows, known: np.ndarray) -> Totals:
        """Hide the other columns, fill them, and sum each one's errors."""
        truth = self._transforms.invert(rows.x)
        x = validation.masked(truth, known)
        filled, sd = self._fill(x, validation.scaled(self._data, self._transforms, x))
        error = (filled - truth)[:, ~known]
        # Scaling and its inverse round the truth, which must not count against a sure answer.
        reach = Z_90 * sd[:, ~known] + 1e-6 * np.abs(truth[:, ~known])
        marks = {"squared": error**2, "covered": np.abs(error) <= reach, "equal": error == 0}
        return {
            name: weighted_total(np.where(np.isnan(error), np.nan, cells), rows.weights())
            for name, cells in marks.items()
        }

    def _fill_lines(self, totals: Totals, known: np.ndarray) -> Iterator[dict[str, Any]]:
        names, mass = np.array(self._data.schema.names, object)[~known], totals["squared"][1]
        for at in np.flatnonzero(mass):
            squared, covered, equal = (
                float(totals[key][0, at] / mass[at]) for key in ("squared", "covered", "equal")
            )
            if names[at] in self._data.categories:
                yield {"column": names[at], "accuracy": equal}
            else:
                yield {"column": names[at], "rms_error": squared**0.5, "coverage_90": covered}
