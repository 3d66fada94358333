"""Find the header, the units and the first row."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import UNIT, is_missing, is_number, is_quantity
from hisosom_cli.io.readers.plain.dialect import SPACES, Record, starts_with_hash
from hisosom_cli.io.readers.plain.header.numbered import numbers_are_names
from hisosom_cli.io.readers.plain.header.sample import Sample, split_comments
from hisosom_cli.io.readers.plain.header.uneven import are_row_names, comment_names, other_width
from hisosom_cli.io.readers.table import EMPTY, INDEX, Hints, Table

TOP_ROWS = 300  # records among which the header is sought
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
        table.unusable |= {i: INDEX for i in unnamed[1:] if 2 * len(unnamed) <= len(given)}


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


def _named(heading: Record, sample: Sample, names: list[str] | None = None) -> Top:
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


def _known_header(rows: list[Record], names: Sequence[str]) -> Record | None:
    known = {name.casefold() for name in names}
    for row in rows[:50]:
        found = [cell.casefold() for cell in row.cells if cell]
        if found and known.issuperset(found) and not all(map(is_number, found)):
            return row
        if len(found) == len(known) > 1 and set(found) == known:
            return row
    return None


def find_top(
    found: list[Record], delimiter: str, header: bool | None, hints: Hints, where: str
) -> Top:
    rows, comments, first_is_text = split_comments(found)
    top = _find_top(Sample(rows, where), comments, delimiter, header, hints)
    return top._replace(first_is_text=first_is_text)


def _find_top(
    sample: Sample, comments: list[Record], delimiter: str, header: bool | None, hints: Hints
) -> Top:
    rows = sample.rows
    end = next((i for i, row in enumerate(rows) if sample.is_row(row.cells)), len(rows))
    if header is not False:
        if headings := [row for row in rows[:end] if sample.is_heading(row.cells)]:
            heading = _choose_heading(headings, sample.where)
            short = len(heading.cells) < sample.width and not heading.cells[-1]
            shifted = short and are_row_names(heading, sample.below(heading)[0], sample)
            return _named(heading, sample, ["", *heading.cells] if shifted else None)
        known = _known_header(rows[: end + 1], hints.names)
        if known and sample.fits(known.cells):
            return _named(known, sample)
    index = next((i for i, row in enumerate(rows) if not sample.is_title(row.cells)), 0)
    if header is not False and index == 0 and len(rows) > 1 and not sample.fits(rows[0].cells):
        index = int(are_row_names(rows[0], rows[1], sample))  # under names that are numbers
    counts_blanks = hints.query and not index  # a blank row under a title belongs to the title
    while index < len(rows) - 1 and not any(rows[index].cells) and not counts_blanks:
        index += 1
    first = rows[index]
    if header is False:
        return Top(None, sample.width, first.line, {})
    names = None
    for above in (row for row in [*comments, *rows[:index]] if row.line == first.line - 1):
        if above in comments:
            names = comment_names(above, first, sample, delimiter == SPACES)
        elif any(above.cells):
            names = other_width(above, first, sample, delimiter)
        if names:
            return _named(above, sample, names)
    if header or _is_header(first, sample, hints.query):
        return _named(first, sample)
    return Top(None, sample.width, rows[index - 1].line + 1 if index else 1, {})


def _is_header(first: Record, sample: Sample, query: bool) -> bool:
    """Judge a first line that is not plainly made of names."""
    if not sample.numeric:
        return not all(map(is_missing, first.cells))
    if not sample.fits(first.cells):
        return False
    if numbers_are_names(first, sample, query):
        return True
    for position in sample.numeric:
        cell = first.cells[position]
        if not is_missing(cell) and not is_quantity(cell) and not starts_with_hash(cell):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(cell)} stands among numbers, so this "
                "is a header or a row with a bad cell. Set data.header to true, or fix the cell."
            )
    return False
