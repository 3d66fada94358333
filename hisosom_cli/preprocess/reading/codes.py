"""`data.missing: auto`: refuse a value that lies as a code for "unknown" does, far outside."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.preprocess.cells import RowArray, dense, is_sparse, read_only
from hisosom_cli.preprocess.missing import code_cells
from hisosom_cli.preprocess.reading.raw import RawRows
from hisosom_cli.streams.rows import NumberedRows
from hisosom_cli.streams.workers import Workers

LEAST_REPEATS = 3  # in the sample; two equal outliers may be one row that was copied
FEWEST_OTHERS = 10  # distinct values beside it; among fewer, it may just be the last of a scale
HUGE = 1e19  # no measurement is so large, and many fill values are
# "Far" is a gap to the column's other values of more than their range times this. Real values
# often have a long upper tail, and seldom a long lower one.
FAR_BELOW, FAR_ABOVE = 1, 5
PLAUSIBLE = 1e6  # a positive number up to this may well be real, so it needs more evidence
MOST_COLUMNS = 256  # that are looked into


class _CodeCounts(NamedTuple):
    """How often each suspected code occurs in each column, and the range of the other cells."""

    cells: np.ndarray  # (codes, columns)
    first: np.ndarray  # the source number of the first such cell
    low: np.ndarray  # (columns,), of the other cells
    high: np.ndarray

    def merge(self, other: "_CodeCounts") -> "_CodeCounts":
        """Add the counts of the rows that follow these."""
        return _CodeCounts(
            self.cells + other.cells,
            np.where(self.cells > 0, self.first, other.first),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


def _count_codes(
    columns: np.ndarray, codes: list[float], rows: NumberedRows, _: np.ndarray
) -> _CodeCounts:
    """Count the `codes` in these columns of one block."""
    x, counts, firsts = dense(rows.x[:, columns]), [], []
    for code in codes:
        found = code_cells(x, [code])
        counts.append(found.sum(axis=0))
        firsts.append(rows.row[found.argmax(axis=0)])
        x[found] = np.nan
    low, high = np.array(column_ranges(read_only(x)), np.float64) + 0.0  # never -0.0
    return _CodeCounts(np.array(counts), np.array(firsts), low, high)


def _is_written_as_code(value: float) -> bool:
    """Tell whether a value is all nines, the limit of an integer type, or huge."""
    size = int(abs(value))
    limits = {2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)}
    return size > HUGE or size in limits or (size > 9 and set(str(size)) == {"9"})


def _codes_among(*ends: np.ndarray) -> list[float]:
    """Return those ends of the columns' ranges that are suspect even if they occur only once."""
    values = np.unique(np.concatenate(ends))
    values = values[np.isfinite(values) & (np.abs(values) >= 99)]
    return [
        float(_format_code(v)) for v in values.tolist() if _is_written_as_code(v) and _is_short(v)
    ]


def _is_short(value: float) -> bool:
    """Tell whether a value has two decimals at most, as far as float32 can say."""
    return abs(value) > HUGE or abs(value - round(value, 2)) < 1e-7 * abs(value)


def _repeated_far(sample: RowArray, ends: np.ndarray) -> list[float]:
    """Return the whole numbers among the columns' `ends` that repeat far outside in the sample."""
    if is_sparse(sample):
        return []
    codes, at_end = [], sample == ends
    whole = np.isfinite(ends) & (np.round(ends) == ends) & (ends != 0)
    for code in np.unique(ends[whole & (at_end.sum(axis=0) >= LEAST_REPEATS)]).tolist():
        x = sample[:, (ends == code) & at_end.any(axis=0)]
        cells, x = (x == code).sum(axis=0), np.where(x == code, np.nan, x)
        low, high = np.array(column_ranges(read_only(x)), np.float64)
        far = _far(code, cells, _CodeCounts(cells, cells, low, high), np.inf)
        # A value that is an ordinary end of another column, as 255 is of pixels, is no code.
        if (far | (low >= high)).all() and any(
            len(np.unique(column)) > FEWEST_OTHERS for column in x.T[far & (cells >= LEAST_REPEATS)]
        ):
            codes.append(code)
    return codes


def _far(code: float, count: np.ndarray, found: _CodeCounts, highest: float) -> np.ndarray:
    """Tell, for each column, whether this value lies far enough outside it to be a code."""
    some = (count > 0) & (found.low <= found.high)
    low, high = np.where(some, found.low, 0), np.where(some, found.high, 0)
    if code < 0:
        return (
            some
            & (code < low)
            & ((low - code > FAR_BELOW * (high - low)) | ((low >= 0) & (code <= -9)))
        )
    far = some & (code - high > FAR_ABOVE * (high - low))
    return far if code > PLAUSIBLE else far & (low < high) & ((count > 1) | (code > highest))


def _format_code(code: float) -> str:
    """Format a code as a user would write it in `data.missing`."""
    return f"{code:.0f}" if code % 1 == 0 and abs(code) < 1e12 else f"{code:.7g}"


def refuse_codes(
    raw: RawRows, sample: RowArray, low: np.ndarray, high: np.ndarray, where: str, workers: Workers
) -> None:
    """Refuse likely codes. The rows are read only if a column's range ends in a suspect."""
    codes = sorted(
        {*_codes_among(low, high), *_repeated_far(sample, low), *_repeated_far(sample, high)}
    )
    suspect = code_cells(low, codes) | code_cells(high, codes)
    if not len(columns := np.flatnonzero(suspect)):
        return
    columns = np.sort(columns[np.argsort((low - high)[columns], kind="stable")[:MOST_COLUMNS]])
    while True:  # one code can hide another
        found = raw.total(
            partial(_count_codes, columns, codes), _CodeCounts.merge, workers, "checking"
        )
        if not (more := set(_codes_among(found.low, found.high)) - set(codes)):
            break
        codes = sorted({*codes, *more})
    highest = max(found.high.max(), high[~suspect].max(initial=-np.inf))
    far = np.array([_far(*pair, found, highest) for pair in zip(codes, found.cells, strict=True)])
    if not far.any():
        return
    code, at = np.unravel_index(np.where(far, found.first, raw.read).argmin(), far.shape)
    codes_found = ", ".join(_format_code(code) for code in np.array(codes)[far.any(axis=1)])
    cells = int(found.cells[far].sum())
    raise InputError(
        f"{where}, data row {found.first[code, at] + 1}, column "
        f"{shown(raw.schema.names[columns[at]])}: {_format_code(codes[code])} looks like a code "
        f"for a missing value, since the column's other values run from {found.low[at]:.4g} to "
        f"{found.high[at]:.4g} ({cells:,} such {'cells' if cells > 1 else 'cell'} in all). Set "
        f"data.missing to [{codes_found}] to make such cells unknown, or to [] if they are real.",
        "data.missing",
    )
