"""A filler's estimates in the user's units, and how they compare with the truth."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.trained import Trained
from hisosom_cli.streams.rows import NumberedRows

if TYPE_CHECKING:
    from hisosom_cli.analysis.evaluation.retrieval import Totals

Z_90 = 1.6448536269514722  # a normal variable is within this many deviations 90% of the time


class FilledRows(NamedTuple):
    x: np.ndarray  # (rows, columns); the known cells are as they were given
    sd: np.ndarray  # 0 for a known cell; for a category, the chance that it is another


def filled_rows(model: Trained, x: np.ndarray, level: int | None) -> FilledRows:
    """`x` is in the user's units."""
    out = np.array(asking.dense(x), float)
    gaps, sd = np.isnan(out), np.zeros(out.shape)
    if len(partial := np.flatnonzero(gaps.any(axis=1))):
        mean, spread = model.filler(level).fill(model.scaled(x)[partial])
        estimate = model.transforms.clip(model.transforms.invert(mean))
        out[partial] = np.where(gaps[partial], estimate, out[partial])
        sd[partial] = np.where(gaps[partial], model.transforms.deviation(mean, spread), 0.0)
    return FilledRows(out, sd)


class ColumnMeter(NamedTuple):
    """Hides the columns outside `known`, fills them, and measures each one's error."""

    model: Trained
    known: np.ndarray
    level: int | None

    def totals(self, rows: NumberedRows) -> "Totals":
        truth, hidden = self.model.transforms.invert(rows.x), ~self.known
        filled, sd = filled_rows(self.model, asking.masked(truth, self.known), self.level)
        error, weight = (filled - truth)[:, hidden], rows.weights()
        counted = ~np.isnan(error)
        # Scaling and its inverse round the truth, which must not count against a sure answer.
        rounding = 1e-6 * np.abs(truth[:, hidden])
        sums = {
            "squared": np.square(np.nan_to_num(error)),
            "covered": np.abs(error) <= Z_90 * sd[:, hidden] + rounding,
            "equal": error == 0,
        }
        return {name: np.stack([weight @ cells, weight @ counted]) for name, cells in sums.items()}

    def report(self, totals: "Totals") -> list[dict[str, Any]]:
        lines = []
        for at, column in enumerate(np.flatnonzero(~self.known)):
            if not (mass := totals["squared"][1, at]):
                continue
            name = self.model.columns[column]
            mean = {
                key: float(totals[key][0, at] / mass) for key in ("squared", "covered", "equal")
            }
            if name in self.model.data.categories:
                lines.append({"column": name, "accuracy": mean["equal"]})
            else:
                error = {"rms_error": mean["squared"] ** 0.5, "coverage_90": mean["covered"]}
                lines.append({"column": name} | error)
        return lines
