"""Everything that an evaluation reports, from one pass over scaled rows."""

from typing import Any, NamedTuple

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.evaluation.levels import LevelMeter, Sums
from hisosom_cli.analysis.evaluation.retrieval import RetrievalMeter, Totals, Trial, added
from hisosom_cli.analysis.filled_rows import ColumnMeter
from hisosom_cli.analysis.matching.searcher import Method
from hisosom_cli.analysis.trained import Trained
from hisosom_cli.errors import InputError
from hisosom_cli.streams.rows import InputBlock, NumberedRows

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
    retrieval: RetrievalMeter | None = None
    columns: ColumnMeter | None = None

    def measure(self, rows: NumberedRows) -> Measured:
        totals = self.retrieval.totals(rows) if self.retrieval else {}
        totals |= self.columns.totals(rows) if self.columns else {}
        return Measured(self.levels.sums(rows) if self.levels else None, totals)

    def scores(self, name: str, measured: Measured) -> Scores:
        """`name` says which rows these were."""
        sums, totals = measured
        scores: Scores = {"levels": self.levels.lines(name, sums)} if self.levels and sums else {}
        scores |= self.retrieval.report(name, totals) if self.retrieval else {}
        return scores | {"columns": self.columns.report(totals)} if self.columns else scores


class Asked(NamedTuple):
    """What to measure beside each level's error, and how matches are found."""

    method: Method = Method()
    known: Columns | None = None
    tolerance: float | None = None
    top: int = 10

    def scorer(self, model: Trained) -> Scorer:
        return model.tool(repr(self), lambda: self._new_scorer(model))

    def _new_scorer(self, model: Trained) -> Scorer:
        method, mask = self.method.checked(self.top), model.known_mask(self.known)
        if mask is None and (self.tolerance is not None or method.distinct is not None):
            raise InputError("tolerance= and distinct= judge unknown columns. Add known=.")
        levels = range(method.level or 1, model.tree.checked_level(method.level) + 1)
        meter = LevelMeter([model.searcher(Method(level)) for level in levels])
        if mask is None and not method.beam:
            return Scorer(meter)
        retrieval = RetrievalMeter(model.searcher(method), Trial(mask, self.tolerance, self.top))
        columns = None if mask is None else ColumnMeter(model, mask, method.level)
        return Scorer(meter, retrieval, columns)


def measured(model: Trained, asked: Asked, block: InputBlock) -> Measured | None:
    """Of a block of the user's rows; None if all of them are empty or weightless."""
    rows = asking.numbered(model.data, model.transforms, block, 0)
    return asked.scorer(model).measure(rows) if len(rows.x) else None


def scores_of_input(model: Trained, asked: Asked, total: Measured | None, where: str) -> Scores:
    if total is None:
        raise InputError(f"{where}: every row is empty or has weight 0. Give rows to measure.")
    return asked.scorer(model).scores("input", total)
