"""Tell the top of a text table apart: titles, the header, a line of units, the first row."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import is_missing, is_number, is_plain, split_unit
from hisosom_cli.io.readers.dialect import SPACES, Record, is_remark, usual_width
from hisosom_cli.io.readers.table import LABEL_NAMES, Hints

_HEADER_WORDS = frozenset(
    {*LABEL_NAMES, "id", "row", "node", "name", "target", "index", "sample", "date", "time"}
)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[^#]*[%°/$€£²³].*|[kcmnuµμ]?(m|g|s|l|L|V|A|W|Hz|Pa|N|J|mol)[23]?|-"
    r"|(?i:units?|deg[CF]?|degrees?|rad|px|pixels?|sec|min|h|in|ft|lbs?|ppm|ppb|db|usd|eur|count)"
    r"|[CKF]|hPa|bar|psi|rpm|years?|days?"
)
_PLAIN = re.compile(r"[-+]?\d+(\.\d*)?")


class Top(NamedTuple):
    names: list[str] | None
    width: int
    start: int  # the line on which the rows begin


def _numeric(cell: str) -> bool:
    return is_number(cell) or is_number(split_unit(cell)[0])


class _Sample:
    """The first records, and which columns hold numbers further down."""

    def __init__(self, rows: list[Record], where: str) -> None:
        self.rows, self.where = rows, where
        self.width = usual_width([row.cells for row in rows])
        full = [row.cells for row in rows if len(row.cells) == self.width and any(row.cells)]
        self.body = full[len(full) // 2 :][-30:]
        self.numeric, self.text = [], []
        for position, column in enumerate(zip(*self.body, strict=True)):
            filled = [cell for cell in column if not is_missing(cell)]
            if filled and (is_plain(filled) or 2 * sum(map(_numeric, filled)) >= len(filled)):
                self.numeric.append(position)
            elif filled:
                self.text.append(position)
        self.used = max(self.numeric + self.text, default=self.width - 1) + 1

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many numbers and words a row has in the numeric columns."""
        filled = [cells[i] for i in self.numeric if i < len(cells) and not is_missing(cells[i])]
        numbers = sum(map(_numeric, filled))
        return numbers, len(filled) - numbers

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.used and not any(cells[self.width :])

    def is_row(self, cells: list[str]) -> bool:
        """Whether a line is too full of numbers to be a title or a 'name, value' note."""
        filled = sum(map(bool, cells))
        enough = filled > 2 or filled >= self.used
        return self.fits(cells) and enough and 2 * self.count(cells)[0] > len(self.numeric)

    def is_heading(self, cells: list[str]) -> bool:
        numbers, words = self.count(cells)
        lone = sum(map(bool, cells)) == 1 < self.used and bool(cells[0])
        return self.fits(cells) and words > numbers and 2 * words >= len(self.numeric) and not lone

    def is_title(self, cells: list[str]) -> bool:
        filled = [cell for cell in cells if not is_missing(cell)]
        numbers = sum(map(_numeric, filled))
        if not self.fits(cells):
            return len(filled) > numbers and (2 * numbers <= len(filled) or not _numeric(filled[0]))
        return self.used > 1 and filled == cells[:1] and not numbers and 0 in self.numeric


def _is_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return 2 * sum(_UNIT.fullmatch(cell) is not None for cell in filled) > len(filled)


def _choose_heading(headings: list[Record], where: str) -> Record:
    """Among several lines of words, the one that names the most columns and is not units."""
    named = headings[:1] + [row for row in headings[1:] if not _is_units(row.cells)]
    scores = [len(set(row.cells) - {""}) for row in named]
    best = [row for row, score in zip(named, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and best[-1].line == best[-2].line + 1 and best[-1].cells != best[-2].cells:
        raise InputError(
            f"{where}: line {best[-2].line} or line {best[-1].line} could be the header. "
            "Delete the other one, or start it with #."
        )
    return best[-1]


def _end_of_header(heading: Record, sample: _Sample) -> int:
    """Only units may follow the names. Other words are bad cells, and must not go unseen."""
    last = heading.line
    for line, cells in sample.rows:
        if line > last and any(cells):
            numbers, words = sample.count(cells)
            if cells != heading.cells and (numbers or not words or not _is_units(cells)):
                break
            last = line
    return last


def _numbers_are_names(cells: list[str], sample: _Sample) -> bool:
    """Spot headers made of numbers: a data frame's 0, 1, 2, or years, or wavelengths."""
    if len(sample.rows) < 2:
        return False
    if any(cell.lower() in _HEADER_WORDS for cell in cells):
        others = (row.cells for row in sample.rows if row.cells is not cells)
        return _HEADER_WORDS.isdisjoint(cell.lower() for row in others for cell in row)
    positions = [i for i in sample.numeric if cells[i]]
    if len(positions) < 2 or not all(_PLAIN.fullmatch(cells[i]) for i in positions):
        return False
    if [cells[i] for i in positions] == [str(i) for i in range(len(positions))]:
        fractions = all(any(re.search("[.,]", row[i]) for row in sample.body) for i in positions)
        return not cells[0] or len(positions) > 5 or (fractions and len(positions) > 2)
    values = [float(cells[i]) for i in positions]
    steps = {round(b - a, 6) for a, b in pairwise(values)}
    if len(values) < 3 or len(steps) > 1 or min(steps) <= 0 or len(sample.body) < 3:
        return False
    below = [row[i] for row in sample.body for i in positions if _PLAIN.fullmatch(row[i])]
    return (
        bool(below) and values[0] > 2 * max(abs(float(cell)) for cell in below) and values[0] > 99
    )


def _other_width(above: Record, first: Record, sample: _Sample, delimiter: str) -> list[str] | None:
    """Names from a line of words just above the rows that has not their width."""
    cells = above.cells
    leading = [row.cells[0] for row in sample.rows if row.line >= first.line]
    counted = len(leading) > 1 and leading == [str(i + 1) for i in range(len(leading))]
    if len(cells) == sample.width - 1 > 1 and (counted or 0 in sample.text):
        return ["", *cells]  # R writes no name above its row names
    if delimiter == SPACES:
        return None
    if len(cells) == 1 and sample.width == 2 and delimiter == "," and " " not in cells[0]:
        if all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in sample.body):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(','.join(first.cells))} may be one "
                "number or two. Set data.decimal to ',' for one, or data.delimiter for two."
            )
    elif len(cells) >= max(2, sample.width / 2) and all(cells) and not any(map(_numeric, cells)):
        raise InputError(
            f"{sample.where}, line {above.line}: the header has {len(cells)} cells, but line "
            f"{first.line} has {len(first.cells)}. Make them agree; numbers with commas need "
            "quotes. If that line is a title, start it with #."
        )
    return None


def _remark_names(remarks: list[Record], before: int, sample: _Sample) -> list[str] | None:
    """Names from a comment just above the rows, as NumPy's savetxt writes them."""
    for line, cells in remarks:
        if line == before - 1:
            first = cells[0].lstrip("# ")
            cells = [first, *cells[1:]] if first or len(cells) == sample.width else cells[1:]
            if len(cells) == sample.width > 1 and sample.is_heading(cells):
                return cells
    return None


def _known_header(rows: list[Record], names: Sequence[str]) -> Record | None:
    known = {name.casefold() for name in names}
    for row in rows[:50]:
        filled = [cell.casefold() for cell in row.cells if cell]
        if filled and known.issuperset(filled) and not all(map(is_number, filled)):
            return row
        if len(filled) == len(known) > 1 and set(filled) == known:
            return row
    return None


def _split_remarks(found: list[Record]) -> tuple[list[Record], list[Record]]:
    """Part rows from comments. Where most lines start with #, it is a cell's text."""
    rows = [Record(line, [cell.strip() for cell in cells]) for line, cells in found]
    remarks = [row for row in rows if is_remark(row.cells[0])]
    others = [row for row in rows if not is_remark(row.cells[0])]
    if remarks and not any(_numeric(cell) for row in others for cell in row.cells):
        hashed = [
            r for r in remarks if re.match(r"#\w", r.cells[0]) and any(map(_numeric, r.cells))
        ]
        if hashed or not others:
            return rows, []
    return others, remarks


def find_top(
    found: list[Record], delimiter: str, header: bool | None, hints: Hints, where: str
) -> Top:
    rows, remarks = _split_remarks(found)
    sample = _Sample(rows, where)
    end = next((i for i, row in enumerate(rows) if sample.is_row(row.cells)), len(rows))
    headings = [row for row in rows[:end] if sample.is_heading(row.cells)]
    if header is not False:
        if headings:
            chosen = _choose_heading(headings, where)
            return _named(chosen.cells, sample, _end_of_header(chosen, sample))
        known = _known_header(rows[: end + 1], hints.names)
        if known and sample.fits(known.cells):
            return _named(known.cells, sample, known.line)
    index = next((i for i, row in enumerate(rows) if not sample.is_title(row.cells)), 0)
    counts_blanks = hints.query and not index  # a blank row under a title belongs to the title
    while index < len(rows) - 1 and not any(rows[index].cells) and not counts_blanks:
        index += 1
    first = rows[index]
    if header is False:
        return Top(None, sample.width, first.line)
    names = _remark_names(remarks, first.line, sample)
    if not names and index and rows[index - 1].line == first.line - 1:
        names = _other_width(rows[index - 1], first, sample, delimiter)
    if names:
        return Top(names, sample.width, first.line)
    if header or _is_header(first, sample):
        return _named(first.cells, sample, first.line)
    return Top(None, sample.width, rows[index - 1].line + 1 if index else 1)


def _is_header(first: Record, sample: _Sample) -> bool:
    """Judge a first line that is not plainly made of names."""
    if not sample.numeric:
        return not all(map(is_missing, first.cells))
    if not sample.fits(first.cells):
        return False
    if _numbers_are_names(first.cells, sample):
        return True
    for position in sample.numeric:
        cell = first.cells[position]
        if not is_missing(cell) and not _numeric(cell):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(cell)} stands among numbers, so this "
                "is a header or a row with a bad cell. Set data.header to true, or fix the cell."
            )
    return False


def _named(cells: list[str], sample: _Sample, last_line: int) -> Top:
    width = max(sample.width, max((i + 1 for i, cell in enumerate(cells) if cell), default=0))
    later = [row.line for row in sample.rows if row.line > last_line]
    # A quoted name may run over several lines.
    spill = sum(cell.count("\n") for cell in cells)
    return Top((cells + [""] * width)[:width], width, min([last_line + 1 + spill, *later]))
