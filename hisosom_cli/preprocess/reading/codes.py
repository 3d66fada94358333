"""`data.missing: auto`: refuse a usual code for "unknown" that lies far outside its column."""

from functools import partial
from typing import NamedTuple

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.preprocess.cells import dense, read_only
from hisosom_cli.preprocess.missing import NETCDF_FILL, code_cells
from hisosom_cli.preprocess.reading.raw import RawRows
from hisosom_cli.streams.rows import NumberedRows
from hisosom_cli.streams.workers import Workers

# These are the codes that instruments and data centres commonly use, and the limits of types.
_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_EITHER_SIGN = [
    *_NINES,
    *(round(nines + part, 3) for nines in _NINES[:3] for part in (0.9, 0.99, 0.999)),
    *(10.0**power for power in (20, *range(30, 39))),
    *(9.99e8, 9.999e20, 9.99e33, 3.4028235e38, 1.797693e308, 2147483647.0, 2147483648.0, 32767.0),
]
USUAL_CODES = [
    *_EITHER_SIGN,
    *(-code for code in _EITHER_SIGN),
    *(-999.25, -9999.25, -888.0, -8888.0, -7777.0, -9998.0, -32768.0, 65535.0, NETCDF_FILL),
]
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


def _codes_among(*ends: np.ndarray) -> list[float]:
    """Return the usual codes that are among these ends of the columns' ranges."""
    values = np.concatenate(ends)
    values = values[np.isfinite(values) & (np.abs(values) >= _NINES[0])]
    values = np.unique(values[code_cells(values, USUAL_CODES)])
    codes = np.array(USUAL_CODES)
    with np.errstate(over="ignore"):
        return sorted({USUAL_CODES[np.abs(codes - value).argmin()] for value in values})


def _far(code: float, count: np.ndarray, found: _CodeCounts, highest: float) -> np.ndarray:
    """Tell, for each column, whether this value lies far enough outside it to be a code."""
    some = (count > 0) & (found.low <= found.high)
    low, high = np.where(some, found.low, 0), np.where(some, found.high, 0)
    if code < 0:
        return some & (code < low) & ((low - code > FAR_BELOW * (high - low)) | (low >= 0))
    far = some & (code - high > FAR_ABOVE * (high - low))
    return far if code > PLAUSIBLE else far & (low < high) & ((count > 1) | (code > highest))


def _format_code(code: float) -> str:
    """Format a code as a user would write it in `data.missing`."""
    return f"{code:.12g}" if abs(code) < 1e12 else f"{code:.7g}"


def refuse_codes(
    raw: RawRows, low: np.ndarray, high: np.ndarray, where: str, workers: Workers
) -> None:
    """Refuse likely codes. The rows are read only if a column's range ends in a usual one."""
    codes = _codes_among(low, high)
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
