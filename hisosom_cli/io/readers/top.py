"""Which lines of a text file or a sheet are not rows: titles, the header, units, comments, totals.

The top is looked at once, here. What it does not settle is refused, with a setting that does.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, tee
from typing import Any, NamedTuple

from hisosom_cli.errors import shown
from hisosom_cli.io.readers.cells import UNIT, as_text, filled, is_number, is_plain, is_quantity
from hisosom_cli.io.readers.dialect import SPACES, Record, starts_with_hash, usual_width
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.lines import skipped_lines
from hisosom_cli.io.readers.table import LABEL_NAMES, Hints, no_rows
from hisosom_cli.io.readers.types import Source

TOP_ROWS = 300  # records among which the header is sought
END_ROWS = 200  # last lines, among which totals are sought
_BODY_ROWS = 30  # the last of the top rows, which show the columns that hold numbers
_FEWEST_COMPARED = 5  # rows that a line must differ from before it is doubted
_MANY_RISING = 8  # numbers that do not rise from left to right by chance
_MOST_SUMMARIES = 8  # lines such as the sum, the mean and the deviation
_DASHES = re.compile(r"[-=\u2013\u2014]+")
_ID_WORD = re.compile(r"(?i)(.*[ _.])?(id|index|row|key|n|no|nr|time|year)")
_HEADER_WORDS = {*LABEL_NAMES, *"id row node name target index sample date time".split()}  # noqa: SIM905


class Top(NamedTuple):
    names: Sequence[str]  # "" for a column without one
    start: int  # the line on which the rows begin
    units: dict[int, str]  # from a line under the names
    first_is_text: bool = False


def is_comment(row: Record, width: int, first_is_text: bool, place: str | None = None) -> bool:
    """Tell a comment from a row that starts with #, such as a colour or an order number.

    A line that may be either is refused at its `place`, or is a comment if none is given.
    """
    if not starts_with_hash(row.cells[0]):
        return False
    cells = [cell.strip() for cell in row.cells]
    rest = filled(cells[1:])
    numbers = any(map(is_quantity, rest))
    if len(cells) < width or any(cells[width:]) or (not numbers and (rest or " " in cells[0])):
        return True
    if row.text.lstrip().startswith('"'):
        return False
    if not first_is_text:
        return not re.fullmatch(r"#[\w-]*\d[\w-]*", cells[0])
    spaced = re.match(r"\s*(#+) ", row.text)
    if spaced and place and spaced[1] == "#":
        raise refusal(
            f"{place} {row.line}: {shown(cells[0])} may start a row or a comment. Put that cell in "
            "quotes for a row, or pass over the line with data.skip."
        )
    return bool(spaced)


def check_end(rows: Sequence[tuple[int, Sequence[Any]]], place: str, query: bool) -> None:
    """Refuse closing lines of sums or means, which would pass for more, far-off samples.

    They are a last line called Total or Mean, or a few lines under the only blank row.
    """
    firsts = [
        next(filter(None, (as_text(cell).strip() for cell in cells)), "") for _, cells in rows
    ]
    full = [at for at, first in enumerate(firsts) if first]
    totals = [
        at for at in full if re.fullmatch(r"(?i)(grand )?(totals?|sum|mean|average):?", firsts[at])
    ]
    gap = next((at for at in full if at and not firsts[at - 1]), len(rows))
    tail = [at for at in full if at >= gap]
    apart = len(tail) <= _MOST_SUMMARIES and gap > max(_FEWEST_COMPARED, 3 * len(tail))
    if query or not (tail and apart):
        tail = totals if len(full) > 1 and totals == full[-1:] else []
    if tail:
        lines = "-".join(dict.fromkeys(str(rows[at][0]) for at in (tail[0], tail[-1])))
        raise refusal(
            f"{place} {rows[tail[0]][0]}: this looks like a line of totals, and not a sample. Add "
            f"{lines} to data.skip. If it is a sample, rename it or delete the blank row above it."
        )


def _is_units(cells: Sequence[str]) -> bool:
    found = [cell for cell in cells if cell]
    return 2 * sum(bool(UNIT.fullmatch(c) or _DASHES.fullmatch(c)) for c in found) > len(found)


def _count_names(row: Record) -> int:
    return len(set(row.cells) - {""})


def _values(cells: Sequence[str], positions: Sequence[int]) -> list[float]:
    found = [cells[i].replace(",", ".") for i in positions if i < len(cells)]
    return list(map(float, found)) if is_plain(found) else []


def _order(values: Sequence[float]) -> int:
    """Give 2 for values that rise or fall in even steps, 1 for uneven steps, and else 0."""
    steps = {round(b - a, 6) for a, b in pairwise(values)}
    return 0 if not steps or min(steps) * max(steps) <= 0 else 1 + (len(steps) == 1)


class _Sample:
    """The first records, and which columns hold numbers further down."""

    def __init__(self, rows: list[Record], place: str, delimiter: str) -> None:
        self.rows, self.place, self.delimiter = rows, place, delimiter
        self.width = usual_width([row.cells for row in rows])
        full = [row.cells for row in rows if len(row.cells) == self.width and any(row.cells)]
        self.body = full[len(full) // 2 :][-_BODY_ROWS:]
        columns = {i: c for i, c in enumerate(map(filled, zip(*self.body, strict=True))) if c}
        self.numeric = [
            i for i, c in columns.items() if is_plain(c) or 2 * sum(map(is_quantity, c)) >= len(c)
        ]
        self.text = columns.keys() - set(self.numeric)
        self.used = max(columns, default=self.width - 1) + 1

    def below(self, record: Record) -> list[Record]:
        return [row for row in self.rows if row.line > record.line and any(row.cells)]

    def count(self, cells: Sequence[str]) -> tuple[int, int]:
        """Count a line's numbers and words in the numeric columns."""
        found = filled([cells[i] for i in self.numeric if i < len(cells)])
        numbers = len(found) if is_plain(found) else sum(map(is_quantity, found))
        return numbers, len(found) - numbers

    def fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= self.used and not any(cells[self.width :])

    def is_row(self, cells: Sequence[str]) -> bool:
        """Tell whether a line is too full of numbers to be a title or a 'name, value' note."""
        enough = sum(map(bool, cells)) >= min(3, self.used)
        return self.fits(cells) and enough and 2 * self.count(cells)[0] > len(self.numeric)

    def is_heading(self, cells: Sequence[str]) -> bool:
        numbers, words = self.count(cells)
        lone = sum(map(bool, cells)) == 1 < self.used and bool(cells[0])
        return self.fits(cells) and words > numbers and 2 * words >= len(self.numeric) and not lone

    def is_title(self, cells: Sequence[str]) -> bool:
        found = list(filled(cells))
        numbers = sum(map(is_quantity, found))
        if not self.fits(cells):
            return len(found) > numbers and (2 * numbers <= len(found) or not is_quantity(found[0]))
        return self.used > 1 and found == cells[:1] and not numbers and 0 in self.numeric

    def has_row_names(self, above: Record) -> bool:
        """R writes no name above its row names, which are distinct, and text unless it is told."""
        rows = self.below(above)
        leading = [row.cells[0] for row in rows]
        quoted = all(row.text.startswith('"') for row in [above, *rows])
        counted = len(rows) > 1 and leading == [str(i + 1) for i in range(len(rows))]
        # What is left of 1, 2, 3, ... after filtering. With commas, R gives the column a name.
        unnamed = "," not in above.text and not _ID_WORD.fullmatch(above.cells[0])
        numbered = unnamed and len(rows) >= _FEWEST_COMPARED and all(map(str.isdigit, leading))
        likely = quoted or (len(above.cells) > 1 and (counted or numbered or 0 in self.text))
        return likely and len(set(leading)) == len(leading)

    def under(self, heading: Record, names: Sequence[str]) -> Top:
        """Only units may follow the names. Other words are bad cells, and must not go unseen."""
        last, units = heading, dict[int, str]()
        for row in self.below(heading):
            numbers, words = self.count(row.cells)
            marks = [cell for cell in row.cells if cell]
            ruled = len(marks) > 1 and all(map(_DASHES.fullmatch, marks)) and row != self.rows[-1]
            repeated = words and row.cells == heading.cells
            if not (ruled or repeated or (words and not numbers and _is_units(row.cells))):
                break
            last = row
            found = {i: row.cells[i].strip("()[]") for i in self.numeric if i < len(row.cells)}
            units |= {i: u for i, u in found.items() if u.strip("-=\u2013\u2014") and not repeated}
        width = max([self.width, *(i + 1 for i, name in enumerate(names) if name)])
        names = [name.replace("\n", " ") for name in [*names, *[""] * width][:width]]
        return Top(names, last.line + 1 + last.text.count("\n"), units)

    def choose_heading(self, headings: list[Record]) -> Top:
        """Take the line of words that names the most columns and is not units."""
        named = headings[:1] + [row for row in headings[1:] if not _is_units(row.cells)]
        *others, best = sorted(named, key=_count_names)
        other = others[-1] if others else best
        if (
            other.line + 1 == best.line
            and other.cells != best.cells
            and _count_names(other) == _count_names(best)
        ):
            raise refusal(
                f"{self.place} {other.line} or {best.line} could be the header. Pass over the "
                f"other: set data.skip to {other.line} or to {best.line}."
            )
        short = len(best.cells) < self.width and not best.cells[-1] and self.has_row_names(best)
        return self.under(best, ["", *best.cells] if short else best.cells)

    def uneven_names(self, above: Record, first: Record) -> Sequence[str]:
        """Find names in a comment or a line of another width, just above the rows."""
        cells, spaced = above.cells, self.delimiter == SPACES
        if starts_with_hash(cells[0]):  # as NumPy's savetxt writes them
            word = cells[0].lstrip("# ")
            cells = [word, *cells[1:]] if word or not spaced else cells[1:]
            if len(cells) == self.width > 1 and self.is_heading(cells):
                return cells
            near = len(cells) > 2 and 0 < abs(len(cells) - self.width) <= max(1, self.width // 10)
            plain = all(cell.isalpha() and len(cell) > 1 for cell in cells)
            title = not near or " " in "".join(cells) or (spaced and plain)
        else:
            if len(cells) == self.width - 1 and self.has_row_names(above):
                return ["", *cells]
            joined = [",".join(row) for row in self.body if self.delimiter == ","]
            one_name = len(cells) == 1 and " " not in cells[0] and joined
            if one_name and all(re.fullmatch(r"-?\d+,\d+", row) for row in joined):
                raise refusal(
                    f"{self.place} {first.line}: {shown(first.text)} may be one number or two. "
                    "Set data.decimal to ',' for one, or data.delimiter for two."
                )
            title = len(cells) < max(2, self.width / 2)
        if not title and all(cells) and not any(map(is_quantity, cells)):
            raise refusal(
                f"{self.place} {above.line}: the header has {len(cells)} names, but line "
                f"{first.line} has {len(first.cells)} columns. Make them agree; numbers with "
                "commas need quotes. If that line is a title, pass over it with data.skip."
            )
        return []

    def numbers_are_names(self, first: Record, query: bool) -> bool:
        """Spot a header of years, or a data frame's 0, 1, 2. Refuse other lines that may be one."""
        cells, below = first.cells, self.below(first)
        words = (cell.lower() for row in below for cell in row.cells)
        if not _HEADER_WORDS.isdisjoint(map(str.lower, cells)) and _HEADER_WORDS.isdisjoint(words):
            return True
        quoted = [row.text.count('"') >= 2 * sum(map(bool, row.cells)) for row in [first, *below]]
        positions = [i for i, cell in enumerate(cells) if i not in self.text and is_number(cell)]
        if quoted[0] and not any(quoted[1:]) and any(is_plain([cells[i]]) for i in positions):
            return True
        values = _values(cells, positions)
        if not (order := _order(values)):
            return False
        seen = [x for row in below for i in positions for x in _values(row.cells, [i])] or [0.0]
        alone = order > max(
            _order(_values(r.cells, positions)) for r in below
        )  # none is as orderly
        years = len(values) > 2 and all(1800 <= x <= 2200 and x % 1 == 0 for x in values)
        counts = values == list(range(len(values)))
        fractions = all(any(re.search("[.,]", row[i]) for row in self.body) for i in positions)
        if counts and (not cells[0] or len(values) > 5 or (fractions and len(values) > 2)):
            return True
        if years and (alone or not any(1800 <= x <= 2200 for x in seen)):
            return True
        # Three numbers may lie above all the rest by chance only among few rows, and two among any.
        least = max(2 * max(seen), 99) if len(values) < 3 or len(below) < 10 else max(seen)
        far = min(values) > least and len(below) > 2
        unlike = alone and len(values) >= (3 if order == 2 else _MANY_RISING)
        by_chance = len(values) == 3 and not counts and not self.text  # as 1, 2, 3 may come about
        enough = len(below) >= (_BODY_ROWS if by_chance else _FEWEST_COMPARED)
        doubtful = not query and (far or (unlike and enough))  # a query's names would be known
        if doubtful or (counts and enough and (fractions or unlike)):
            raise refusal(
                f"{self.place} {first.line}: {shown(', '.join(cells))} may be the columns' names "
                "or a row. Set data.header to true for names, or to false for a row."
            )
        return False

    def is_header(self, first: Record, query: bool) -> bool:
        """Judge a first line that is not plainly made of names."""
        if not self.numeric or not self.fits(first.cells):
            return not self.numeric and bool(filled(first.cells))
        if self.below(first) and self.numbers_are_names(first, query):
            return True
        for cell in filled([first.cells[i] for i in self.numeric]):
            if not is_quantity(cell) and not starts_with_hash(cell):
                raise refusal(
                    f"{self.place} {first.line}: {shown(cell)} stands among numbers. If this is "
                    "the header, set data.header to true. Pass over a title with data.skip, and "
                    "list a text for unknown cells in data.missing."
                )
        return False

    def find(self, comments: list[Record], source: Source, hints: Hints) -> Top:
        rows, named = self.rows, source.header is not False
        end = next((i for i, row in enumerate(rows) if self.is_row(row.cells)), len(rows))
        if named and (headings := [row for row in rows[:end] if self.is_heading(row.cells)]):
            return self.choose_heading(headings)
        known = {name.casefold() for name in hints.like.file_names}
        for row in rows[: end + 1] if named and known else ():
            found = {cell.casefold() for cell in row.cells if cell}
            theirs = found <= known and (found == known or not all(map(is_number, found)))
            if theirs and self.fits(row.cells):
                return self.under(row, row.cells)
        index = next((i for i, row in enumerate(rows) if not self.is_title(row.cells)), 0)
        if named and not index and len(rows) > 1 and not self.fits(rows[0].cells):
            index = int(self.has_row_names(rows[0]))  # under names that are numbers
        if index or not hints.query:  # a query's blank row counts, unless it belongs to a title
            index = next((i for i in range(index, len(rows)) if any(rows[i].cells)), index)
        first, line, skipped = rows[index], rows[index].line - 1, skipped_lines(source.skip)
        while span := next((span for span in skipped if line in span), None):
            line = span.start - 1
        above = next((row for row in [*comments, *rows[:index]] if row.line == line), None)
        if named and above and any(above.cells) and (names := self.uneven_names(above, first)):
            return self.under(above, names)
        if source.header or (named and self.is_header(first, hints.query)):
            return self.under(first, first.cells)
        return Top([""] * self.width, first.line, {})


def find_top(found: list[Record], delimiter: str, source: Source, hints: Hints, place: str) -> Top:
    """Judge the first records. `place` starts a message, and a line's number follows it."""
    hashed, gaps = (
        sum(bool(starts_with_hash(row.cells[0])) for row in found),
        dict.fromkeys(source.missing, "NA"),
    )
    found = [
        row._replace(cells=list(map(gaps.get, *tee(map(str.strip, row.cells)))))
        for row in found[: hashed + TOP_ROWS]
    ]
    others = [row.cells for row in found if not starts_with_hash(row.cells[0])]
    leading = filled([cells[0] for cells in others[len(others) // 2 :]][-_BODY_ROWS:])
    first_is_text, width = (
        2 * sum(map(is_quantity, leading)) < max(len(leading), 1),
        usual_width(others),
    )
    comments = {
        row.line: row
        for row in found
        if others and starts_with_hash(row.cells[0])
        if is_comment(row, width, first_is_text) or not any(map(is_quantity, row.cells[1:]))
    }
    if not (rows := [row for row in found if row.line not in comments]):
        raise no_rows(place.rpartition(",")[0])
    top = _Sample(rows, place, delimiter).find(list(comments.values()), source, hints)
    return top._replace(first_is_text=first_is_text)
