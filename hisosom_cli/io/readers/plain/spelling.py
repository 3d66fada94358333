"""How one file writes its numbers: the decimal mark, separators of thousands, and units.

The answers hold for the whole file, whatever the order of its rows. The first rows usually prove
them. Where they do not, the file is searched once a cell turns up that depends on the answer.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.cells import Style

# The cells of the columns that may be numeric, piece by piece. If the argument is true, pieces
# with no comma in a cell may be passed over.
Search = Callable[[bool], Iterator[Mapping[int, Sequence[str]]]]

_MULTIPLES = ("k", "M", "bn")  # not units, since 2.1k is not 2.1 of anything
_ENOUGH_VOTES = 200  # cells of one column that prove a mark
_PROVES_POINT = re.compile(r"\.(?!\d{3}$)|(?:^-?0|\d{4})\.", re.MULTILINE)
_WHOLE = re.compile(r"^-?\d+$", re.MULTILINE)
_GAPS = dict.fromkeys(("", "NA", "N/A", "null", "?"), "nan")


class BadCell(Exception):
    """A cell of a column that is no number. The caller knows its place."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def _votes(columns: Iterable[Sequence[str]]) -> Counter[str]:
    """How many cells prove '.' or ',', leave one open (as 1,234 does), or are whole."""
    votes: Counter[str] = Counter()
    for column in columns:
        if cells.is_plain(column):
            joined = "\n".join(column)
            proven = _PROVES_POINT.search(joined)
            votes["." if proven else "open."] += min(joined.count("."), _ENOUGH_VOTES)
            votes["whole"] += bool(not proven and _WHOLE.search(joined))
            continue
        own: Counter[str] = Counter()
        for cell in column:
            own[_vote(cells.split_unit(cell.strip())[0])] += 1
            if own["."] + own[","] >= _ENOUGH_VOTES:
                break
        votes += own
    return votes


def _vote(number: str) -> str:
    if not cells.is_number(number):
        return "none"
    mark = max(".,", key=number.rfind)
    if mark not in number:
        return "whole"
    if cells.is_ambiguous(number.strip("()- ")):
        return "open" + mark
    if number.count(mark) == 1:
        return mark
    return "." if mark == "," else "none"  # several points may be an IP address


def _proven(votes: Counter[str]) -> str | None:
    return ("," if votes[","] > votes["."] else ".") if votes["."] or votes[","] else None


class Spelling:
    """Reads the numbers of one file.

    `head` has the first filled cells of each numeric column. `told` is the user's decimal mark,
    and `inherited` that of the training file or of another shard.
    """

    def __init__(
        self,
        head: Mapping[int, Sequence[str]],
        search: Search,
        told: str | None,
        inherited: str | None,
        delimiter: str = "",
    ) -> None:
        if told not in (None, ".", ","):
            raise InputError(f"data.decimal is {shown(str(told))}. Give '.' or ','.")
        self._head, self._search, self._delimiter = head, search, delimiter
        self._told, self._inherited = told, inherited
        self.mark = told or _proven(_votes(head.values()))  # None: not settled; "": ambiguous
        self.units = {i: unit for i, column in head.items() if (unit := cells.usual_unit(column))}
        self.stated: dict[int, str] = {}  # the units on a line under the header

    def remembered_mark(self) -> str | None:
        """The mark for later shards and queries: "" if this file gives no sign of it."""
        if self.mark is None and self._delimiter != "," and any(self._search(True)):
            self._settle()
        return self.mark or self._inherited or (None if self._delimiter == "," else "")

    def remembered_units(self) -> dict[int, str]:
        """Those that a line states are in brackets, since the cells do not repeat them."""
        return {i: f"[{unit}]" for i, unit in self.stated.items()} | self.units

    def settled_mark(self) -> str:
        if self.mark is None:
            self._settle()
        return self.mark or ""

    def _settle(self) -> None:
        self.mark = "."
        if self._delimiter != ";" and self._inherited != "," and not any(self._search(True)):
            return
        votes = _votes(self._head.values())
        for columns in self._search(False):
            if _proven(votes := votes + _votes(columns.values())):
                break
        if proven := _proven(votes):
            self.mark = proven
        elif self._inherited == "," == self._delimiter and not votes["open,"]:
            self.mark = ""  # unlike the training file, this one may be written the English way
        elif self._inherited:
            self.mark = self._inherited
        elif votes["open,"] or (self._delimiter == ";" and votes["open."] and votes["whole"]):
            self.mark = ""  # semicolons come from the countries that write a thousand as 1.000

    @cached_property
    def _ungrouped(self) -> set[int]:
        """Columns with cells like 0.125 and none like 1,234.5: a 1,234 there is a slip."""
        fractions: set[int] = set()
        grouped: set[int] = set()
        other = re.escape(".,".replace(self.mark or ".", ""))
        for columns in self._search(False):
            for position, column in columns.items():
                joined = "\n".join(column)
                if re.search(rf"\{self.mark}\d{{3}}", joined):
                    fractions.add(position)
                if re.search(rf"\d{other}\d{{3}}[.,]", joined):
                    grouped.add(position)
        return fractions - grouped

    def style(self, position: int, expected: Mapping[int, str] | None, query: bool) -> Style:
        """The unit that a column's cells must have, given those `expected` from training."""
        own = self.units.get(position, "")
        if expected is None:
            return Style(unit=own, bare=not own)
        unit = expected.get(position, "")
        if unit.startswith("[") or position in self.stated:
            return Style(unit=unit.strip("[]"))
        if query:
            return Style(
                unit=unit or ("" if own in _MULTIPLES else own), bare=unit not in _MULTIPLES
            )
        return Style(unit=unit, bare=not unit)

    def quick(self, column: Sequence[str]) -> np.ndarray | None:
        """Cells without units as numbers, if they are all written in the simplest way."""
        joined = "\0".join(column)
        if "_" in joined or (self.mark != "." and "." in joined):
            return None
        if self.mark == "," and "," in joined:
            column = joined.replace(",", ".").split("\0")
        try:
            return np.fromiter(map(float, map(_GAPS.get, column, column)), float, len(column))
        except ValueError:
            return None

    def numbers(self, column: Sequence[str], position: int, style: Style) -> np.ndarray:
        """A column's cells as numbers, or `BadCell` for the first that is none."""
        if style.bare and (quick := self.quick(column)) is not None:
            return quick
        values: dict[str, float] = {}
        style = style._replace(decimal=self.mark or "")
        for cell in dict.fromkeys(column):
            try:
                values[cell] = cells.to_number(cell, style)
            except ValueError:
                style = self._refined(cell.strip(), position, style)
                try:
                    values[cell] = cells.to_number(cell, style)
                except ValueError:
                    raise BadCell(column.index(cell), _problem(cell.strip(), style)) from None
        return np.fromiter(map(values.__getitem__, column), float, len(column))

    def _refined(self, cell: str, position: int, style: Style) -> Style:
        """The style, with what the rest of the file says about a cell that it did not cover."""
        number = cells.split_unit(cell)[0]
        if not cells.is_number(number) or not re.search("[.,]", number):
            return style
        if self.mark is None and _vote(number) in (".", ","):
            self.mark = _vote(number)
        mark = self.settled_mark()
        if mark and mark not in number and _vote(number).startswith("open"):
            known = mark in (self._told, self._inherited)
            style = style._replace(grouped=known or position not in self._ungrouped)
        return style._replace(decimal=mark)


def _problem(cell: str, style: Style) -> str:
    number, unit = cells.split_unit(cell)
    if cells.is_number(number) and unit != style.unit and (unit or not style.bare):
        has = f"has the unit {shown(unit)}" if unit else "has no unit"
        due = f"is in {shown(style.unit)}" if style.unit else "has plain numbers"
        return (
            f"{shown(cell)} {has}, but the column {due}. Write all its cells in the same unit, "
            "or leave it out with data.exclude."
        )
    if cells.is_number(number):
        return (
            f"the decimal mark of {shown(cell)} is unclear, or differs from the rest of the file. "
            "Set data.decimal to '.' or ',', or fix the cell."
        )
    if re.match(r"#[\w-]*\d[\w-]*$", cell) and "/" not in cell:
        return (
            f"{shown(cell)} is not a number. If the line is a comment, put a space after the #. "
            "If the column holds ids, name it in data.id."
        )
    return (
        f"{shown(cell)} is not a number. Fix the cell, empty it if the value is unknown, or name "
        "the column in data.exclude or data.categorical."
    )
