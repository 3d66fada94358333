"""Headers that are made of numbers: a data frame's 0, 1, 2, or years, or wavelengths."""

import re
from itertools import pairwise

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.plain.dialect import Record
from hisosom_cli.io.readers.plain.header.sample import (
    BODY_ROWS,
    FEWEST_COMPARED,
    Sample,
)
from hisosom_cli.io.readers.table import LABEL_NAMES

_MANY_RISING = 8  # numbers that do not rise from left to right by chance
_HEADER_WORDS = frozenset(
    {*LABEL_NAMES, "id", "row", "node", "name", "target", "index", "sample", "date", "time"}
)
_PLAIN = re.compile(r"[-+]?\d+(\.\d*)?")


def _rises(cells: list[str], positions: list[int]) -> bool:
    """Whether the cells run like 1, 2, 3, or like years or wavelengths."""
    if len(cells) <= positions[-1] or not all(_PLAIN.fullmatch(cells[i]) for i in positions):
        return False
    steps = {round(float(cells[b]) - float(cells[a]), 6) for a, b in pairwise(positions)}
    return min(steps) > 0 and (len(steps) == 1 or len(positions) >= _MANY_RISING)


def _all_quoted(record: Record) -> bool:
    return record.line_text.count('"') >= 2 * sum(map(bool, record.cells)) > 0


def numbers_are_names(first: Record, sample: Sample, query: bool) -> bool:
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
    enough = len(below) >= (BODY_ROWS if by_chance else FEWEST_COMPARED)
    if enough and (unlike or (counts and fractions)):
        raise InputError(
            f"{sample.where}, line {first.line}: {shown(', '.join(cells))} may be the columns' "
            "names or a row. Set data.header to true for names, or to false for a row."
        )
    return False
