"""What cells mean: the one way from text to numbers, and the one way from values to text."""

import datetime
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.labels import NO_VALUE
from hisosom_cli.errors import shown

# Why a column is not trained on.
EMPTY, CATEGORIES, DATES, TEXT, BOOLEANS = "empty", "categories", "dates", "text", "true/false"
YES_OR_NO = "true/false text"

# "None" and "-" can be real categories, so they are missing only where a number is due.
MISSING = NO_VALUE | {"none", "-", "--", ".", "\u2013", "\u2014", "\\n", "n.a.", "-nan", "missing"}
NUMBER_TYPES = frozenset({int, float, type(None)})
UNIT = re.compile(
    r"[(\[].*[)\]]|[^#]*[%°/$€£¥²³].*|[kcmnuµμ]?(m|g|s|l|L|V|A|W|Hz|Pa|N|J|mol)[23]?|-"
    r"|(?i:units?|deg[CF]?|degrees?|rad|px|pixels?|sec|min|h|in|ft|lbs?|ppm|ppb|db|usd|eur|count)"
    r"|[CKF]|hPa|bar|psi|rpm|years?|days?|oz|[kKMGT]i?B|[kMB]|bn"
)
_ORDINALS = ("st", "nd", "rd", "th")
_TRUTHS = frozenset({"true", "false", "yes", "no", "t", "f", "y", "n"})
_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d")
_GAP = " \u00a0\u202f\u2009'\u2019"  # between thousands
# It matches a stripped cell that is a number in any of the usual spellings.
is_number = re.compile(
    rf"[-+\u2212]?((\d+|\d{{1,3}}([.,{_GAP}]\d{{3}})+|\d\d?(,\d\d)+,\d{{3}})([.,]\d*)?|[.,]\d+)"
    r"([eEdD][-+\u2212]?\d+)?|[-+]?(?i:inf|infinity)|\([\d.,' ]+\)|[\d.,' ]+-"
).fullmatch
_WITH_UNIT = re.compile(
    r"([-+\u2212]?)([$€£¥] ?)?([-+\u2212]?[\d.,]*\d)(\s?(?:[%°$€£¥]|[^\W\d_])[^\s\d]{0,7}\d?)?"
)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_GAP}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_EITHER = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or a thousand
_PLAIN = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+\n)++")
_PADDING = " \t\n\u00a0"
_USUAL_GAPS = dict.fromkeys(("", "NA", "N/A", "null", "?"), "nan")


class Style(NamedTuple):
    """How a column writes its numbers."""

    decimal: str = "."  # "" where the file leaves it open
    unit: str = ""
    bare: bool = True  # a cell may leave the unit out
    missing: Collection[str] = ()  # the user's texts for an unknown cell
    grouped: Callable[[], bool] = bool  # tells whether 1,234 beside decimal points is a thousand


class BadCell(Exception):
    """Its arguments are the row of a cell that is no number, and what is wrong with it."""


def split_unit(cell: str) -> tuple[str, str]:
    """Part '12 kg' or '$12' into its number and its unit."""
    if is_number(cell) or not (match := _WITH_UNIT.fullmatch(cell)):
        return cell, ""
    sign, before, number, after = match.groups("")
    return (sign + number, (before + after).strip()) if is_number(sign + number) else (cell, "")


def is_quantity(cell: str) -> bool:
    """Tell whether a stripped cell is a number, with or without a unit."""
    return bool(is_number(split_unit(cell)[0]))


def is_plain(cells: Sequence[str]) -> bool:
    """Tell whether all cells are like -12.5. One match spares a wide file many."""
    return _PLAIN.fullmatch("\n".join([*cells, ""])) is not None


def filled(cells: Sequence[str], missing: Collection[str] = ()) -> Sequence[str]:
    """Strip the cells, and leave out the missing ones."""
    if is_plain(cells):
        return cells
    return [c for c in map(str.strip, cells) if c.lower() not in MISSING and c not in missing]


def judge(cells: Sequence[str]) -> tuple[str | None, str]:
    """Say why a column's filled cells are not numbers, or else None; and give their unit.

    A minority of bad cells leaves a column numeric, so that they are refused when it is read.
    """
    if not cells or is_plain(cells):
        return None if cells else EMPTY, ""
    parts = [split_unit(c) for c in cells if not c[0].isalpha() or c[0] in "iI"]  # as in inf
    numbers = [(number, unit) for number, unit in parts if is_number(number)]
    # Zero is the same in any unit.
    units = Counter(unit for number, unit in numbers if unit or number.strip("0.,"))
    names, bare = set(units) - {""}, sum(not unit for _, unit in numbers)
    # Several suffixes that are not all known units make a code, such as the seat 12B.
    measured = (len(names) == 1 and names.isdisjoint(_ORDINALS)) or all(map(UNIT.fullmatch, names))
    if 2 * (len(numbers) if measured else bare) >= len(cells):
        return None, max(units, key=units.__getitem__, default="")
    if _TRUTHS.issuperset(map(str.lower, cells)):
        return YES_OR_NO, ""
    if 2 * len(list(filter(_DATE.fullmatch, cells))) > len(cells):
        return DATES, ""
    word = next(filterfalse(is_number, cells))
    return f"mostly text, such as {shown(word)}" if bare else TEXT, ""


def count_marks(columns: Iterable[Sequence[str]]) -> Counter[str]:
    """Count the cells that prove "." or ",", leave it open ("1.000", "1,000") or are "whole"."""
    votes = Counter[str]()
    for cells in columns:
        joined = " ".join(cells)
        if is_plain(cells) and ("." not in joined or re.search(r"\.(?!\d{3}\b)", joined)):
            votes["." if "." in joined else "whole"] += joined.count(".") or 1
            continue
        for number in filter(is_number, (split_unit(cell)[0] for cell in cells)):
            mark = max(".,", key=number.rfind)
            if _EITHER.fullmatch(number.strip("()- ")):
                votes[f"1{mark}000"] += 1
            else:  # 1,234,567 proves a point, but several points may be an IP address
                proof = {0: "whole", 1: mark}.get(number.count(mark), "." if mark == "," else "")
                votes[proof] += 1
    return votes


def _to_number(cell: str, style: Style) -> float:
    """Read a stripped cell, or raise a ValueError that says what is wrong with it."""
    if cell.lower() in MISSING or cell in style.missing or re.match(r"(?i)[-+]?nan\(", cell):
        return math.nan
    number, unit = split_unit(cell)
    if not is_number(number):
        raise ValueError(
            "is not a number. Fix the cell, or name the column in data.exclude, data.categorical "
            "or data.id. If it means unknown, list it in data.missing. If the line is not a row, "
            "pass over it with data.skip."
        )
    if unit != style.unit and (unit or (not style.bare and cell.strip("0.,"))):
        has = f"has the unit {shown(unit)}" if unit else "has no unit"
        due = f"is in {shown(style.unit)}" if style.unit else "has plain numbers"
        raise ValueError(
            f"{has}, but the column {due}. Write all its cells in the same unit, or leave it out "
            "with data.exclude."
        )
    if number[-1] in ")-":  # as accountants write what is negative
        number = "-" + number.strip("()- ")
    number, mark = re.sub("[dD]", "e", number.replace("\u2212", "-")), style.decimal or "."
    grouped = _GROUPED[mark].fullmatch(number)
    sure = style.decimal or not re.search("[.,]", number)
    if grouped and (not _EITHER.fullmatch(number) or style.grouped()):
        number = number.replace(grouped[1], "")
    if sure and not (mark == "," and "." in number):
        with suppress(ValueError):
            return float(number.replace(mark, "."))
    raise ValueError(
        "has a decimal mark that is unclear, or differs from the rest of the file. Set "
        "data.decimal to '.' or ',', or fix the cell."
    )


def to_numbers(values: Sequence[Any], style: Style) -> np.ndarray:
    """Read a column of texts and Python values, with NaN for its gaps, or raise `BadCell`."""
    kinds = set(map(type, values))
    with suppress(ValueError, OverflowError):  # most columns need no look at each cell
        if kinds <= {bool, type(None)} or (kinds <= NUMBER_TYPES and style.bare):
            return np.array(values, float)
        if (
            kinds == {str}
            and style.decimal == "."
            and style.bare
            and "_" not in (joined := "".join(values))
        ):
            gaps = not all(values) or any(letter in joined for letter in "Nn?")  # of _USUAL_GAPS
            return np.array(list(map(_USUAL_GAPS.get, values, values)) if gaps else values, float)
    numbers, read = np.empty(len(values)), cache(partial(_to_number, style=style))
    for row, value in enumerate(values):
        try:
            numbers[row] = (
                value if type(value) is float and style.bare else read(as_text(value).strip())
            )
        except ValueError as error:
            raise BadCell(row, f"{shown(as_text(value).strip())} {error}") from None
    return numbers


def as_text(value: Any) -> str:
    """Write one stored value as text. Whole numbers read the same whatever their type."""
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 1e18
        return str(int(value)) if whole else "" if math.isnan(value) else repr(float(value))
    if isinstance(value, bytes):  # those that are not UTF-8 stay distinct, or ids would merge
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return "" if value is None else str(getattr(value, "value", value))  # as of a sheet's #DIV/0!


def as_texts(column: Any) -> Sequence[str]:
    """Write a NumPy, Arrow or Python column as text: 8.0 is "8", and a time is in ISO 8601."""
    if str(getattr(column, "type", "")) == "string" and not column.null_count:
        return column.to_pylist()
    if hasattr(column, "to_pylist") or getattr(column, "dtype", np.dtype("O")).kind in "Mm":
        from hisosom_cli.io.arrow import plain_values

        column = plain_values(column)
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and column.itemsize < 8:
        shortest = np.ma.getdata(column).astype(str).astype(float)  # 0.1, and not 0.10000000149
        column = np.ma.where(column == np.round(column), column, shortest)
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return list(map(str if set(map(type, values)) <= {str, int} else as_text, values))


def tidied(texts: Sequence[str]) -> Sequence[str]:
    """Take off padding, and the apostrophe that keeps a cell from being a formula."""
    joined = "".join(texts)
    if any(character in joined for character in _PADDING):
        texts = [text.strip(_PADDING) for text in texts]
    return [re.sub(r"^'(?='*[-=+@\t\r])", "", text) for text in texts] if "'" in joined else texts
