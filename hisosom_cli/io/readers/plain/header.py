"""Tell the top of a table apart: titles, the header, a line of units, the first row."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import UNIT, filled, is_missing, is_number, is_plain, is_quantity
from hisosom_cli.io.readers.plain.comments import Hashed, judge_hashed
from hisosom_cli.io.readers.plain.dialect import SPACES, Record, starts_with_hash, usual_width
from hisosom_cli.io.readers.table import EMPTY, INDEX, LABEL_NAMES, Hints, Table

TOP_ROWS = 300  # records among which the header is sought
_BODY_ROWS = 30  # of these, the last ones, which show the columns that hold numbers
_FEWEST_COMPARED = 5  # rows that must differ from the first for it to be taken for a header
_MANY_RISING = 8  # numbers that do not rise from left to right by chance
_HEADER_WORDS = frozenset(
    {*LABEL_NAMES, "id", "row", "node", "name", "target", "index", "sample", "date", "time"}
)
_PROSE_WORDS = frozenset({"the", "of", "by", "for", "from", "with", "and", "on", "is", "are"})
_ID_WORDS = re.compile(r"(.*[ _.])?(id|index|row|key|n|no|nr|time|year)", re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?\d+(\.\d*)?")
_DASHES = re.compile(r"[-=\u2013\u2014]+")


class Top(NamedTuple):
    names: list[str] | None
    width: int
    start: int  # the line on which the rows begin
    units: dict[int, str]  # from a line under the names
    first_is_text: bool = False


def mark_index(table: Table, given: Sequence[str]) -> None:
    """Filled columns that have no name, left of those that have, are a data frame's index."""
    unnamed = list(
        takewhile(lambda i: not given[i] and table.unusable.get(i) != EMPTY, range(len(given)))
    )
    if table.named and 0 < len(unnamed) < len(given):
        table.id = 0
        table.unusable |= {i: INDEX for i in unnamed[1:] if i not in table.unusable}


class _Sample:
    """The first records, and which columns hold numbers further down."""

    def __init__(self, rows: list[Record], where: str) -> None:
        self.rows, self.where = rows, where
        self.width = usual_width([row.cells for row in rows])
        full = [row.cells for row in rows if len(row.cells) == self.width and any(row.cells)]
        self.body = full[len(full) // 2 :][-_BODY_ROWS:]
        self.numeric, self.text = [], []
        for position, column in enumerate(map(filled, zip(*self.body, strict=True))):
            if column and (is_plain(column) or 2 * sum(map(is_quantity, column)) >= len(column)):
                self.numeric.append(position)
            elif column:
                self.text.append(position)
        self.used = max(self.numeric + self.text, default=self.width - 1) + 1

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many numbers and words a row has in the numeric columns."""
        found = filled([cells[i] for i in self.numeric if i < len(cells)])
        numbers = sum(map(is_quantity, found))
        return numbers, len(found) - numbers

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.used and not any(cells[self.width :])

    def is_row(self, cells: list[str]) -> bool:
        """Whether a line is too full of numbers to be a title or a 'name, value' note."""
        count = sum(map(bool, cells))
        enough = count > 2 or count >= self.used
        return self.fits(cells) and enough and 2 * self.count(cells)[0] > len(self.numeric)

    def is_heading(self, cells: list[str]) -> bool:
        numbers, words = self.count(cells)
        lone = sum(map(bool, cells)) == 1 < self.used and bool(cells[0])
        return self.fits(cells) and words > numbers and 2 * words >= len(self.numeric) and not lone

    def is_title(self, cells: list[str]) -> bool:
        found = list(filled(cells))
        numbers = sum(map(is_quantity, found))
        if not self.fits(cells):
            return len(found) > numbers and (2 * numbers <= len(found) or not is_quantity(found[0]))
        return self.used > 1 and found == cells[:1] and not numbers and 0 in self.numeric

    def below(self, record: Record) -> list[Record]:
        return [row for row in self.rows if row.line > record.line and any(row.cells)]


def _is_units(cells: list[str]) -> bool:
    found = [cell for cell in cells if cell]
    return 2 * sum(bool(UNIT.fullmatch(c) or _DASHES.fullmatch(c)) for c in found) > len(found)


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


def _named(heading: Record, sample: _Sample, names: list[str] | None = None) -> Top:
    """Only units may follow the names. Other words are bad cells, and must not go unseen."""
    names, last = names or heading.cells, heading
    units: dict[int, str] = {}
    for row in sample.below(heading):
        numbers, words = sample.count(row.cells)
        marks = [cell for cell in row.cells if cell]
        dashes = (
            len(marks) > 1 and all(map(_DASHES.fullmatch, marks)) and row is not sample.rows[-1]
        )
        is_units = dashes or (words and not numbers and _is_units(row.cells))
        if not is_units and (row.cells != heading.cells or not words):
            break
        last = row
        if is_units and row.cells != heading.cells:
            found = {i: row.cells[i].strip("()[]") for i in sample.numeric if i < len(row.cells)}
            units |= {i: unit for i, unit in found.items() if unit and not _DASHES.fullmatch(unit)}
    width = max(sample.width, max((i + 1 for i, cell in enumerate(names) if cell), default=0))
    later = [row.line for row in sample.rows if row.line > last.line]
    spill = sum(cell.count("\n") for cell in last.cells)  # a quoted name may have several lines
    start = min([last.line + 1 + spill, *later])
    names = [name.replace("\n", " ") for name in names]
    return Top((names + [""] * width)[:width], width, start, units)


def _rises(cells: list[str], positions: list[int]) -> bool:
    """Whether the cells run like 1, 2, 3, or like years or wavelengths."""
    if len(cells) <= positions[-1] or not all(_PLAIN.fullmatch(cells[i]) for i in positions):
        return False
    steps = {round(float(cells[b]) - float(cells[a]), 6) for a, b in pairwise(positions)}
    return min(steps) > 0 and (len(steps) == 1 or len(positions) >= _MANY_RISING)


def _all_quoted(record: Record) -> bool:
    return record.line_text.count('"') >= 2 * sum(map(bool, record.cells)) > 0


def _numbers_are_names(first: Record, sample: _Sample, query: bool) -> bool:
    """Spot a header made of numbers, and refuse a first line that may be one."""
    cells, below = first.cells, sample.below(first)
    if len(sample.rows) < 2:
        return False
    words = (cell.lower() for row in below for cell in row.cells)
    if not _HEADER_WORDS.isdisjoint(map(str.lower, cells)) and _HEADER_WORDS.isdisjoint(words):
        return True
    needless = any(_PLAIN.fullmatch(cells[i]) for i in sample.numeric)  # to quote, as a number
    if needless and below and _all_quoted(first) and not any(map(_all_quoted, below)):
        return True
    positions = [i for i in sample.numeric if cells[i]]
    if len(positions) < 2 or not _rises(cells, positions):
        return False
    counts = [cells[i] for i in positions] == [str(i) for i in range(len(positions))]
    fractions = all(any(re.search("[.,]", row[i]) for row in sample.body) for i in positions)
    if counts and (not cells[0] or len(positions) > 5 or (fractions and len(positions) > 2)):
        return True
    values = [
        abs(float(row[i])) for row in sample.body for i in positions if _PLAIN.fullmatch(row[i])
    ]
    far_above = bool(values) and float(cells[positions[0]]) > max(2 * max(values), 99)
    if len(positions) > 2 and len(sample.body) > 2 and far_above:
        return True
    unlike = not any(_rises(row.cells, positions) for row in below) if len(positions) > 2 else False
    unlike &= counts or not query  # a query's other names would be the model's
    by_chance = len(positions) == 3 and not counts and not sample.text
    enough = len(below) >= (_BODY_ROWS if by_chance else _FEWEST_COMPARED)
    if enough and (unlike or (counts and fractions)):
        raise InputError(
            f"{sample.where}, line {first.line}: {shown(', '.join(cells))} may be the columns' "
            "names or a row. Set data.header to true for names, or to false for a row."
        )
    return False


def _is_prose(words: list[str]) -> bool:
    """Whether words with spaces between them read as a title, and not as names."""
    if any(word.lower() in _PROSE_WORDS or word.endswith((":", ",", ".")) for word in words):
        return True
    rest = [word for word in words[1:] if not word.isdigit()]
    lower = all(word.isalpha() and word.islower() for word in rest)
    return words[0].istitle() and lower and max(map(len, words)) > 2


def _are_row_names(above: Record, first: Record, sample: _Sample) -> bool:
    """R writes no name above its row names, which are distinct, and text unless it is told."""
    rows = [first, *sample.below(first)]
    leading = [row.cells[0] for row in rows]
    if all(row.line_text.lstrip().startswith('"') for row in [above, *rows]):
        return len(set(leading)) == len(leading)
    counted = len(leading) > 1 and leading == [str(i + 1) for i in range(len(leading))]
    if len(above.cells) < 2 or len(set(leading)) < len(leading):
        return False
    # What is left of 1, 2, 3, ... after filtering. With commas, R gives the column a name.
    numbered = len(leading) >= _FEWEST_COMPARED and all(map(str.isdigit, leading))
    unnamed = "," not in above.line_text and not _ID_WORDS.fullmatch(above.cells[0])
    return counted or 0 in sample.text or (numbered and unnamed)


def _uneven_header(above: Record, names: int, first: Record, where: str) -> InputError:
    return InputError(
        f"{where}, line {above.line}: the header has {names} names, but line {first.line} has "
        f"{len(first.cells)} columns. Make them agree; numbers with commas need quotes. If that "
        "line is a title, leave a blank line under it or set data.header to false."
    )


def _other_width(above: Record, first: Record, sample: _Sample, delimiter: str) -> list[str] | None:
    """Names from a line of words just above the rows that has not their width."""
    cells = above.cells
    prose = delimiter == SPACES and '"' not in above.line_text and _is_prose(cells)
    if len(cells) == sample.width - 1 and not prose and _are_row_names(above, first, sample):
        return ["", *cells]
    words = all(cells) and not any(map(is_quantity, cells))
    if len(cells) == 1 and sample.width == 2 and delimiter == "," and " " not in cells[0]:
        if all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in sample.body):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(','.join(first.cells))} may be one "
                "number or two. Set data.decimal to ',' for one, or data.delimiter for two."
            )
    elif words and not prose and len(cells) >= max(2, sample.width / 2):
        raise _uneven_header(above, len(cells), first, sample.where)
    return None


def _comment_names(above: Record, first: Record, sample: _Sample, spaced: bool) -> list[str] | None:
    """Names from a comment just above the rows, as NumPy's savetxt writes them."""
    word = above.cells[0].lstrip("# ")
    whole = word or not spaced
    cells = [word, *above.cells[1:]] if whole else above.cells[1:]
    if len(cells) == sample.width > 1 and sample.is_heading(cells):
        return cells
    if len(cells) < 3 or abs(len(cells) - sample.width) > max(1, sample.width // 10):
        return None
    names = all(cell and not is_quantity(cell) and " " not in cell for cell in cells)
    plain_words = all(cell.isalpha() and len(cell) > 1 for cell in cells)
    if names and len(cells) != sample.width and not (spaced and (plain_words or _is_prose(cells))):
        raise _uneven_header(above, len(cells), first, sample.where)
    return None


def _known_header(rows: list[Record], names: Sequence[str]) -> Record | None:
    known = {name.casefold() for name in names}
    for row in rows[:50]:
        found = [cell.casefold() for cell in row.cells if cell]
        if found and known.issuperset(found) and not all(map(is_number, found)):
            return row
        if len(found) == len(known) > 1 and set(found) == known:
            return row
    return None


def _split_comments(found: list[Record]) -> tuple[list[Record], list[Record], bool]:
    """The rows, the comments, and whether the first column is text."""
    rows = [Record(line, list(map(str.strip, cells)), text) for line, cells, text in found]
    others = [row for row in rows if not starts_with_hash(row.cells[0])]
    leading = filled([row.cells[0] for row in others[len(others) // 2 :]][-_BODY_ROWS:])
    first_is_text = 2 * sum(map(is_quantity, leading)) < max(len(leading), 1)
    if len(others) in (0, len(rows)):
        return rows, [], first_is_text
    width = usual_width([row.cells for row in others])

    def is_row(row: Record) -> bool:
        if not starts_with_hash(row.cells[0]):
            return True
        verdict = judge_hashed(row, width, range(width), first_is_text)
        return verdict == Hashed.ROW and any(map(is_quantity, row.cells[1:]))

    return list(filter(is_row, rows)), [row for row in rows if not is_row(row)], first_is_text


def find_top(
    found: list[Record], delimiter: str, header: bool | None, hints: Hints, where: str
) -> Top:
    rows, comments, first_is_text = _split_comments(found)
    top = _find_top(_Sample(rows, where), comments, delimiter, header, hints)
    return top._replace(first_is_text=first_is_text)


def _find_top(
    sample: _Sample, comments: list[Record], delimiter: str, header: bool | None, hints: Hints
) -> Top:
    rows = sample.rows
    end = next((i for i, row in enumerate(rows) if sample.is_row(row.cells)), len(rows))
    if header is not False:
        if headings := [row for row in rows[:end] if sample.is_heading(row.cells)]:
            heading = _choose_heading(headings, sample.where)
            short = len(heading.cells) < sample.width and not heading.cells[-1]
            shifted = short and _are_row_names(heading, sample.below(heading)[0], sample)
            return _named(heading, sample, ["", *heading.cells] if shifted else None)
        known = _known_header(rows[: end + 1], hints.names)
        if known and sample.fits(known.cells):
            return _named(known, sample)
    index = next((i for i, row in enumerate(rows) if not sample.is_title(row.cells)), 0)
    if header is not False and index == 0 and len(rows) > 1 and not sample.fits(rows[0].cells):
        index = int(_are_row_names(rows[0], rows[1], sample))  # under names that are numbers
    counts_blanks = hints.query and not index  # a blank row under a title belongs to the title
    while index < len(rows) - 1 and not any(rows[index].cells) and not counts_blanks:
        index += 1
    first = rows[index]
    if header is False:
        return Top(None, sample.width, first.line, {})
    names = None
    for above in (row for row in [*comments, *rows[:index]] if row.line == first.line - 1):
        if above in comments:
            names = _comment_names(above, first, sample, delimiter == SPACES)
        elif any(above.cells):
            names = _other_width(above, first, sample, delimiter)
        if names:
            return _named(above, sample, names)
    if header or _is_header(first, sample, hints.query):
        return _named(first, sample)
    return Top(None, sample.width, rows[index - 1].line + 1 if index else 1, {})


def _is_header(first: Record, sample: _Sample, query: bool) -> bool:
    """Judge a first line that is not plainly made of names."""
    if not sample.numeric:
        return not all(map(is_missing, first.cells))
    if not sample.fits(first.cells):
        return False
    if _numbers_are_names(first, sample, query):
        return True
    for position in sample.numeric:
        cell = first.cells[position]
        if not is_missing(cell) and not is_quantity(cell) and not starts_with_hash(cell):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(cell)} stands among numbers, so this "
                "is a header or a row with a bad cell. Set data.header to true, or fix the cell."
            )
    return False
