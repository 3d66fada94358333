"""What one cell of text means: a number, a missing value or a date."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hisosom_cli.columns.labels import NO_VALUE
from hisosom_cli.errors import shown
from hisosom_cli.io.readers.table import EMPTY

# "None" and "-" can be real categories, so they are missing only where a number is due.
MISSING = NO_VALUE | {"none", "-", "--", ".", "\u2013", "\u2014", "\\n", "n.a.", "-nan", "missing"}
UNIT = re.compile(
    r"[(\[].*[)\]]|[^#]*[%°/$€£¥²³].*|[kcmnuµμ]?(m|g|s|l|L|V|A|W|Hz|Pa|N|J|mol)[23]?|-"
    r"|(?i:units?|deg[CF]?|degrees?|rad|px|pixels?|sec|min|h|in|ft|lbs?|ppm|ppb|db|usd|eur|count)"
    r"|[CKF]|hPa|bar|psi|rpm|years?|days?|oz|[kKMGT]i?B|[kMB]|bn"
)

_ORDINALS = ("st", "nd", "rd", "th")
_BOOLEANS = frozenset({"true", "false", "yes", "no", "t", "f", "y", "n"})
_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d")
_GAP = " \u00a0\u202f\u2009'\u2019"
_NUMBER = re.compile(
    rf"[-+\u2212]?((\d+|\d{{1,3}}([.,{_GAP}]\d{{3}})+|\d\d?(,\d\d)+,\d{{3}})([.,]\d*)?|[.,]\d+)"
    r"([eEdD][-+\u2212]?\d+)?|[-+]?(?i:inf|infinity)"
)
_ACCOUNTING = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_WITH_UNIT = re.compile(
    r"([-+\u2212]?)([$€£¥] ?)?([-+\u2212]?[\d.,]*\d)(\s?(?:[%°$€£¥]|[^\W\d_])[^\s\d]{0,7}\d?)?"
)
_GROUPED = {
    ".": re.compile(rf"[-+]?[1-9]\d{{0,2}}([,{_GAP}])\d{{3}}(\1\d{{3}})*(\.\d*)?"),
    ",": re.compile(rf"[-+]?[1-9]\d{{0,2}}([.{_GAP}])\d{{3}}(\1\d{{3}})*(,\d*)?"),
}
_EITHER = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or a thousand
_C_NAN = re.compile(r"[-+]?nan\(\w*\)", re.IGNORECASE)  # as C's printf may write it
_PLAIN_COLUMN = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]++)?+\n)++")
_ESCAPED = re.compile(r"'+[-=+@\t\r]")


class Style(NamedTuple):
    """How a column writes its numbers."""

    decimal: str = "."  # "" where the file leaves it open
    grouped: bool = False  # 1,234 (or 1.234 beside decimal commas) is over a thousand
    unit: str = ""
    bare: bool = True  # a cell may leave the unit out


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number in any of the usual spellings."""
    return bool(_NUMBER.fullmatch(cell) or _ACCOUNTING.fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """Whether a stripped cell is a number, with or without a unit."""
    return is_number(split_unit(cell)[0])


def is_ambiguous(cell: str) -> bool:
    return _EITHER.fullmatch(cell) is not None


class _Plain(tuple[str, ...]):
    """Cells that `is_plain` has passed, so that it need not look again."""


def is_plain(cells: Sequence[str]) -> bool:
    """Whether a column has only cells like -12.5. One match spares a wide file many."""
    return isinstance(cells, _Plain) or _PLAIN_COLUMN.fullmatch("\n".join([*cells, ""])) is not None


def filled(column: Sequence[str]) -> Sequence[str]:
    """A column's cells, stripped, without the missing ones."""
    if is_plain(column):
        return _Plain(column)
    return [cell for cell in map(str.strip, column) if cell.lower() not in MISSING]


def split_unit(cell: str) -> tuple[str, str]:
    """Part '12 kg' or '$12' into its number and its unit."""
    if is_number(cell) or not (match := _WITH_UNIT.fullmatch(cell)):
        return cell, ""
    sign, before, number, after = match.groups("")
    return (sign + number, (before + after).strip()) if is_number(sign + number) else (cell, "")


def to_number(cell: str, style: Style) -> float:
    """Read a cell, or raise ValueError."""
    if style.decimal == "." and style.bare and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    cell = cell.strip()
    if is_missing(cell) or _C_NAN.fullmatch(cell):
        return math.nan
    if style.unit and (parts := split_unit(cell))[1] == style.unit:
        cell = parts[0]
    elif not style.bare and cell.strip("0.,"):  # zero is the same in any unit
        raise ValueError(cell)
    if not is_number(cell):
        raise ValueError(cell)
    if match := _ACCOUNTING.fullmatch(cell):
        cell = "-" + (match[1] or match[2]).strip()
    cell = cell.replace("\u2212", "-").replace("D", "e").replace("d", "e")
    decimal = style.decimal or "."
    if not style.decimal and ("." in cell or "," in cell):
        raise ValueError(cell)
    if is_ambiguous(cell) and not (decimal in cell or style.grouped):
        raise ValueError(cell)
    if match := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(match[1], "")
    if decimal == "," and "." in cell:
        raise ValueError(cell)
    return float(cell.replace(decimal, "."))


def _units(cells: Sequence[str]) -> Counter[str]:
    """How many cells are numbers with each unit, "" for none."""
    units: Counter[str] = Counter()
    for cell, count in Counter(cells).items():
        if cell[0].isalpha() and cell[0] not in "iI":  # only inf starts with a letter
            continue
        number, unit = split_unit(cell)
        if unit or is_number(number):
            units[unit] += count
    return units


def usual_unit(cells: Sequence[str]) -> str:
    """The unit of most of a numeric column's filled cells, or "" if most have none."""
    if not cells or is_plain(cells):
        return ""
    units = _units([cell for cell in cells if cell.strip("0.,")])
    return max(units, key=units.__getitem__, default="")


def why_not_numeric(cells: Sequence[str]) -> str | None:
    """Judge a column by its filled cells. A minority of bad cells leaves it numeric."""
    if not cells:
        return EMPTY
    if is_plain(cells):
        return None
    units = _units(cells)
    names = set(units) - {""}
    # Several suffixes that are not all known units make a code, such as the seat 12B.
    measured = (len(names) == 1 and names.isdisjoint(_ORDINALS)) or all(map(UNIT.fullmatch, names))
    if 2 * (units.total() if measured else units[""]) >= len(cells):
        return None
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return "true/false text"
    if 2 * len(list(filter(_DATE.fullmatch, cells))) > len(cells):
        return "dates"
    if units[""]:
        return f"mostly text, such as {shown(next(c for c in cells if not is_number(c)))}"
    return "text"


def unescaped(text: str) -> str:
    """Undo the apostrophe that keeps a cell from being a formula in a spreadsheet."""
    return text[1:] if _ESCAPED.match(text) else text


def as_text(value: object) -> str:
    """One stored value as text; whole numbers read the same whatever their type."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value)
    return "" if value is None else str(value)
