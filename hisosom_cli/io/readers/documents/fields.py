"""What a column of separately typed cells holds, judged by all of them."""

import datetime
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.table import EMPTY

NONE = type(None)
NUMBERS = frozenset({int, float, NONE})
EXACT_IN_FLOAT = 1 << 53
TRUTHS = "true/false"

_STRINGS_JUDGED = 1000
_TIMES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta)
_REASONS = {bool: TRUTHS, list: "nested values", dict: "nested values"}
_REASONS |= dict.fromkeys(_TIMES, "dates")


def text_of(value: Any) -> str:
    if type(value) is float:
        return cells.as_text(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return cells.as_text(value)


def texts_of(values: Sequence[Any] | np.ndarray) -> np.ndarray:
    found = values.tolist() if isinstance(values, np.ndarray) else values
    if set(map(type, found)) != {str}:
        found = [value if type(value) is str else text_of(value) for value in found]
    return np.fromiter(found, object, len(found))


def shape_of(value: Any) -> tuple[int, ...] | None:
    """The shape of a list of numbers, by its first items; None for any other list."""
    shape = []
    while isinstance(value, list) and value:
        shape.append(len(value))
        value = value[0]
    return tuple(shape) if type(value) in NUMBERS else None


class Field:
    """A running survey of one column, or of a field of lists that stands for several."""

    def __init__(self) -> None:
        self.counts: Counter[type] = Counter()  # of filled cells
        self.strings: list[str] = []  # the first filled ones
        self.has_strings = False  # even if they are only words like NA
        self.shapes: Counter[tuple[int, ...] | None] = Counter()
        self.largest = 0  # integer, by its size

    def see(self, values: Sequence[Any] | np.ndarray) -> None:
        """An array holds a sheet's numbers, which are floats even if they are whole."""
        if isinstance(values, np.ndarray):
            known = values[~np.isnan(values)]
            whole = (known == np.floor(known)) & (np.abs(known) <= EXACT_IN_FLOAT)
            self.counts += Counter({int: int(whole.sum()), float: int((~whole).sum())})
            return
        counts = Counter(map(type, values))
        del counts[NONE]
        if str in counts:
            found = cells.filled([value for value in values if type(value) is str])
            self.strings += found[: _STRINGS_JUDGED - len(self.strings)]
            counts[str], self.has_strings = len(found), True
        if int in counts:
            integers = (
                values if counts[int] == len(values) else [v for v in values if type(v) is int]
            )
            self.largest = max(self.largest, max(integers), -min(integers))
        if list in counts:
            self.shapes.update(shape_of(value) for value in values if type(value) is list and value)
        self.counts += counts

    @property
    def shape(self) -> tuple[int, ...]:
        """That of most cells, if they are lists of numbers. Otherwise ()."""
        shape, count = self.shapes.most_common(1)[0] if self.shapes else (None, 0)
        others = self.counts.total() - self.counts[list]
        return shape if shape and 2 * count > self.shapes.total() + others else ()

    def why_not_numeric(self) -> str | None:
        """A minority of bad cells leaves a column numeric; they are refused when it is read."""
        if self.shape:
            return None
        if not self.counts:
            return EMPTY
        strings = cells.why_not_numeric(self.strings)
        numbers = self.counts[int] + self.counts[float] + (0 if strings else self.counts[str])
        if 2 * numbers >= self.counts.total():
            return None
        commonest = next(kind for kind, _ in self.counts.most_common() if kind not in NUMBERS)
        return _REASONS.get(commonest) or strings or "text"

    @property
    def kept_type(self) -> np.dtype:
        """The type that holds every cell exactly."""
        kinds = set(self.counts)
        if self.shape:
            return np.dtype(float)
        if kinds == {bool} and not self.has_strings:
            return np.dtype(bool)
        if kinds <= {int} and self.largest < 1 << 63 and (kinds or not self.has_strings):
            return np.dtype(np.int64)
        exact = kinds and kinds <= NUMBERS and self.largest <= EXACT_IN_FLOAT
        return np.dtype(float if exact else object)
