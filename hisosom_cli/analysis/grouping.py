"""The values of `by`, which split the rows of a summary or of a count of transitions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.columns.select import Finder
from hisosom_cli.errors import InputError, shown

TIME = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])(?![0-9])")
_SEASONS = ["DJF", "MAM", "JJA", "SON"]


def by_values(batch: Batch, by: Any, alone: bool = True) -> np.ndarray:
    """Return each row's value of `by`: from an array, a kept column, or the calendar.

    `alone` says that no other columns were kept, so that a position or a range may name it too.
    """
    kept, ids = batch.block.kept or {}, batch.block.id
    if by is None:
        return np.broadcast_to(0, len(batch.row))
    if not isinstance(by, str):
        return by.ravel().take(batch.row, mode="clip")  # its length is checked at the end
    at = 0 if alone and len(kept) == 1 else Finder(list(kept)).named(by)
    if at is not None:
        return list(kept.values())[at]
    if by not in ("month", "season"):
        raise InputError(f"by= is {shown(by)}. Give the name of one column.", "by=")
    # ISO 8601 times are read as text, so that they may be in any calendar.
    found = [] if ids is None else [TIME.match(time) for time in ids.tolist()]
    if ids is None or None in found:
        problem = "there are no ids" if ids is None else f"one is {shown(ids[found.index(None)])}"
        raise InputError(
            f"Summarising by {by} needs ids that are times, such as 2024-01-31, but {problem}. "
            "Name the column of times as the id."
        )
    month = np.array([int(match[1]) for match in found if match])
    return month if by == "month" else np.array(_SEASONS, object)[month % 12 // 3]


def index_values(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the distinct values, with None for a gap, and each row's index among them."""
    if values.strides == (0,) and len(values) > 1:  # one value for all, such as a file's name
        first, code = index_values(values[:1])
        return first, code.repeat(len(values))
    if values.dtype.kind in "Mm":
        values = np.where(np.isnat(values), "", values.astype(str)).astype(object)
    if values.dtype.hasobject:
        seen: dict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(seen.__getitem__, values.tolist()), np.int64, len(values))
        distinct = np.fromiter(seen, object, len(seen))
    else:
        distinct, codes = np.unique(np.ma.getdata(values), return_inverse=True)
        codes = np.where(np.ma.getmaskarray(values), len(distinct), codes)
    index: dict[Any, int] = {}
    # NaN and pandas' NA are the values that are not plainly equal to themselves.
    cells = (None if (v == v) is not True or v == "" else v for v in [*distinct.tolist(), None])
    places = np.array([index.setdefault(value, len(index)) for value in cells])
    return list(index), places[codes]


def order_values(values: Iterable[Any]) -> dict[Any, int]:
    """Give each value its place: seasons in the year's order, others ascending, the gap last."""
    distinct = set(values)
    given = distinct - {None}
    order = sorted(given, key=_SEASONS.index) if given <= set(_SEASONS) else sorted(given)
    return {value: at for at, value in enumerate([*order, *distinct - given])}


def as_column(values: Sequence[Any]) -> np.ndarray:
    if values[0] is None or isinstance(values[0], str):
        return np.array(["" if value is None else value for value in values], object)
    column = np.array([values[0] if value is None else value for value in values])
    return np.ma.array(column, mask=[v is None for v in values]) if None in values else column


def check_size(size: float, room: float) -> None:
    """Refuse sums that would take `size` bytes by the time they are written."""
    if size > room:
        raise InputError(
            f"The summary would need over {room / 2**20:,.0f} MiB of memory. Give by= a column "
            "with fewer different values, or name fewer columns in columns=.",
            *("by=", "columns="),
        )
