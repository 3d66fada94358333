"""Everything that an evaluation reports, from one pass over scaled rows."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from hisosom_cli.analysis.evaluate import LevelMeter, Sums
from hisosom_cli.analysis.retrieval import RetrievalMeter, Totals, added
from hisosom_cli.streams.rows import NumberedRows

Scores = dict[str, Any]  # as in the JSON of `eval`


class Measured(NamedTuple):
    """Of some rows."""

    levels: Sums | None
    retrieval: Totals

    def merge(self, other: "Measured") -> "Measured":
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return Measured(levels, added([self.retrieval, other.retrieval]))


class Scorer(NamedTuple):
    levels: LevelMeter | None
    retrieval: RetrievalMeter | None

    def measure(self, rows: NumberedRows) -> Measured:
        sums = self.levels.sums(rows) if self.levels else None
        return Measured(sums, self.retrieval.totals(rows) if self.retrieval else {})

    def scores(self, name: str, parts: Iterable[Measured]) -> Scores:
        """`name` says which rows these were."""
        sums, totals = reduce(Measured.merge, parts)
        scores = {"levels": self.levels.lines(name, sums)} if self.levels and sums else {}
        return scores | self.retrieval.report(name, totals) if self.retrieval else scores
