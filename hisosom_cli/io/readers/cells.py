"""What one cell of text means: a number, a missing value, a date or a label."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hisosom_cli.errors import shown
from hisosom_cli.io.readers.table import EMPTY

# "None" and "-" can be real classes, so they are missing only where a number is due.
_NO_LABEL = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "null", "?"})
MISSING = _NO_LABEL | {"none", "-", "--", ".", "\u2013", "\u2014", "\\n", "n.a.", "-nan", "missing"}

_ENOUGH_VOTES = 5000
_BOOLEANS = frozenset({"true", "false", "yes", "no", "t", "f", "y", "n"})
_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d\d?:\d\d.*|\d{4}-\d\d")
_GAP = " \u00a0\u202f\u2009'\u2019"
_NUMBER = re.compile(
    rf"[-+\u2212]?((\d+|\d{{1,3}}([.,{_GAP}]\d{{3}})+|\d\d?(,\d\d)+,\d{{3}})([.,]\d*)?|[.,]\d+)"
    r"([eEdD][-+\u2212]?\d+)?|[-+]?(?i:inf|infinity)"
)
_ACCOUNTING = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")
_WITH_UNIT = re.compile(
    r"([-+\u2212]?)([$€£¥] ?)?([-+\u2212]?[\d.,]*\d)(\s?(?:[%°$€£¥]|[^\W\d])[^\s\d]{0,7}\d?)?"
)
_GROUPED = {
    ".": re.compile(rf"[-+]?[1-9]\d{{0,2}}([,{_GAP}])\d{{3}}(\1\d{{3}})*(\.\d*)?"),
    ",": re.compile(rf"[-+]?[1-9]\d{{0,2}}([.{_GAP}])\d{{3}}(\1\d{{3}})*(,\d*)?"),
}
_EITHER = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or a thousand
_C_NAN = re.compile(r"[-+]?nan\(\w*\)", re.IGNORECASE)  # as C's printf may write it
_PLAIN_COLUMN = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+\n)++")
_ESCAPED = re.compile(r"'+[-=+@\t\r]")


class Style(NamedTuple):
    """How a column writes its numbers."""

    decimal: str = "."  # "" where the file leaves it open
    grouped: bool = False  # 1,234 (or 1.234 beside decimal commas) is over a thousand
    unit: str = ""


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a stripped cell is a number in any of the usual spellings."""
    return bool(_NUMBER.fullmatch(cell) or _ACCOUNTING.fullmatch(cell))


def is_ambiguous(cell: str) -> bool:
    return _EITHER.fullmatch(cell) is not None


def is_plain(cells: Sequence[str]) -> bool:
    """Whether a column has only cells like -12.5. One match spares a wide file many."""
    return _PLAIN_COLUMN.fullmatch("\n".join([*cells, ""])) is not None


def split_unit(cell: str) -> tuple[str, str]:
    """Part '12 kg' or '$12' into its number and its unit."""
    if is_number(cell) or not (match := _WITH_UNIT.fullmatch(cell)):
        return cell, ""
    sign, before, number, after = match.groups("")
    return (sign + number, (before + after).strip()) if is_number(sign + number) else (cell, "")


def to_number(cell: str, style: Style) -> float:
    """Read a cell, or raise ValueError."""
    if style.decimal == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    cell = cell.strip()
    if is_missing(cell) or _C_NAN.fullmatch(cell):
        return math.nan
    if style.unit and (parts := split_unit(cell))[1] == style.unit:
        cell = parts[0]
    if not is_number(cell):
        raise ValueError(cell)
    if match := _ACCOUNTING.fullmatch(cell):
        cell = "-" + (match[1] or match[2]).strip()
    cell = cell.replace("\u2212", "-").replace("D", "e").replace("d", "e")
    decimal = style.decimal or "."
    if is_ambiguous(cell) and not (style.decimal and (decimal in cell or style.grouped)):
        raise ValueError(cell)
    if match := _GROUPED[decimal].fullmatch(cell):
        cell = cell.replace(match[1], "")
    if decimal == "," and "." in cell:
        raise ValueError(cell)
    return float(cell.replace(decimal, "."))


def find_decimal(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark that a file's cells prove, or "" if they allow both."""
    votes: Counter[str] = Counter()
    for cell in cells:
        cell = split_unit(cell)[0]
        if not is_number(cell):
            continue
        mark = max(".,", key=cell.rfind)
        if mark not in cell:
            votes["whole"] += 1
        elif is_ambiguous(cell):
            votes["open" + mark] += 1
        elif cell.count(mark) == 1:
            votes[mark] += 1
            if votes[mark] > _ENOUGH_VOTES:
                break
    if votes["."] or votes[","]:
        return "," if votes[","] > votes["."] else "."
    # Semicolons come from the countries that write a thousand as 1.000.
    return "" if votes["open,"] or (delimiter == ";" and votes["open."] and votes["whole"]) else "."


def find_style(cells: Sequence[str], decimal: str, told: bool) -> Style:
    """The style of a column, from its first filled cells. `told`: the user gave `decimal`."""
    if decimal == "." and is_plain(cells):
        return Style(decimal, told or not re.search(r"\.\d{3}", " ".join(cells)))
    parts = [split_unit(cell) for cell in cells]
    units = Counter(unit for _, unit in parts if unit)
    unit = next(iter(units)) if len(units) == 1 and 2 * units.total() > len(cells) else ""
    numbers = [number for number, _ in parts]
    if not decimal:
        return Style(decimal, False, unit)
    # One 1,234 among cells like 1.234 is more likely a slip than a thousand.
    grouped = (
        told
        or not any(re.search(rf"\{decimal}\d{{3}}", number) for number in numbers)
        or any(_GROUPED[decimal].fullmatch(n) and not is_ambiguous(n) for n in numbers)
    )
    return Style(decimal, grouped, unit)


def why_not_numeric(cells: Sequence[str], unit: str = "") -> str | None:
    """Judge a column by its filled cells. A minority of bad cells leaves it numeric."""
    if not cells:
        return EMPTY
    if unit or is_plain(cells) or 2 * sum(map(is_number, cells)) >= len(cells):
        return None
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return "true/false text"
    if 2 * sum(_DATE.fullmatch(cell) is not None for cell in cells) > len(cells):
        return "dates"
    if any(map(is_number, cells)):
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


def canonical_label(text: str) -> str:
    text = unicodedata.normalize("NFC", unescaped(text.strip()))
    if text.lower() in _NO_LABEL:
        return ""
    if re.fullmatch(r"[-+]?\d+(\.\d*([eE][-+]?\d+)?|,0{1,2})", text):
        return as_text(float(text.replace(",", ".")))
    return text
