"""Cut lines of text into cells with Arrow's CSV parser, and find the separator."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import filled, is_number, is_plain, is_quantity, split_unit
from hisosom_cli.io.readers.files import refusal
from hisosom_cli.io.readers.lines import Piece
from hisosom_cli.io.readers.table import check_width

SPACES = " "  # as a delimiter: any run of spaces and tabs
_NAMED = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": SPACES,
    "spaces": SPACES,
    "whitespace": SPACES,
}
_LINES_JUDGED, _CELLS_JUDGED = 120, 50
_QUOTED = r'"(?:[^"]|"")*+"'
_SHEET_ERROR = r"(?i:#N/A)|#DIV/0!|#(?:VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?"
# A spreadsheet's error, such as #DIV/0!, is a cell: its row must not vanish as a comment.
starts_with_hash = re.compile(rf"\s*(?!{_SHEET_ERROR})#").match


class Record(NamedTuple):
    line: int
    cells: Sequence[Any]
    text: str  # as it is written, which shows what is quoted


def parse(text: str, delimiter: str, width: int, convert: Any, on_odd_row: Any = None) -> Any:
    """Run Arrow's parser on the lines of a table whose columns are called "0", "1", ..."""
    data, names = text.encode(), list(map(str, range(width)))
    return csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=on_odd_row
        ),
        convert,
    )


def _is_well_quoted(record: str, delimiter: str, quote: str = '""') -> bool:
    gap = r"[ \t]" if delimiter == SPACES else re.escape(delimiter)
    cell = rf'(?: *+"(?:{quote}|[^"])*+" *?|(?!")(?:(?!{gap}).)*+)'
    return re.fullmatch(rf"{cell}(?:{gap}+?{cell})*+", record) is not None


def standard(text: str, delimiter: str) -> str:
    """Write text as RFC 4180 does: single separators, doubled quotes and no padding round them."""
    if '"' in text and "\\" in text and '\\"' in text:  # as R and Spark write a quote in a cell
        text = "\n".join(
            line.replace('\\"', '""')
            if not _is_well_quoted(line, delimiter) and _is_well_quoted(line, delimiter, r'\\"')
            else line
            for line in text.split("\n")
        )
    if delimiter == SPACES and '"' in text:
        words = re.compile(rf"{_QUOTED}(?!\S)|\S+").findall
        return "\n".join(" ".join(words(line)) for line in text.split("\n"))
    if delimiter == SPACES:
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        return text.replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")
    if '"' in text and (' "' in text or '" ' in text):
        gap = re.escape(delimiter)
        return re.sub(rf"(?m)(?:^|(?<={gap})) *+({_QUOTED}) *+(?={gap}|$)", r"\1", text)
    return text


def _quoted_records(text: str, delimiter: str, line: int, where: str) -> Iterator[Record]:
    """Arrow parses the rows of one width, and reports the others, which it is given in turn."""

    def rows(text: str, width: int, on_odd_row: Any = None) -> Iterator[Any]:
        types = dict.fromkeys(map(str, range(width)), pa.string())
        convert = csv.ConvertOptions(column_types=types, null_values=[], check_utf8=False)
        columns = parse(text, delimiter, width, convert, on_odd_row).columns
        return zip(*(column.to_pylist() for column in columns), strict=True)

    odd: dict[int, Any] = {}
    # An open quote takes in the line that is added here, and so shows as a cell of several lines.
    usual = text.count(delimiter) // max(1, text.count("\n")) + 1
    check_width(where, usual)
    even = rows(text + "\n", usual, lambda row: odd.update({row.number: row}) or "skip")
    by_width = defaultdict(list)
    for row in odd.values():
        check_width(where, row.actual_columns)
        by_width[row.actual_columns].append(row.text + "\n")
    parsed = {width: rows("".join(texts), width) for width, texts in by_width.items()}
    lines, done = text.split("\n"), 0
    for number in count(1):
        cells = next(parsed[odd[number].actual_columns] if number in odd else even, None)
        if cells is None or done >= len(lines):
            return
        height = 1 + "".join(cells).count("\n")
        written = "\n".join(lines[done : done + height])
        if height > 1 and not _is_well_quoted(written, delimiter):
            raise refusal(
                f"{where}, line {line + done}: a quoted cell is not closed, or is too long. Close "
                "the quote and double any quote inside a cell, or pass over it with data.skip."
            )
        yield Record(line + done, cells if written else [""], written)
        done += height


def records(piece: Piece, delimiter: str, where: str) -> list[Record]:
    """Split a piece into records, leaving out blank lines. Cells keep their padding."""
    text = standard(piece.text, delimiter)
    lines = enumerate(text.split("\n"), piece.line)
    found = (Record(number, line.split(delimiter), line) for number, line in lines)
    quoted = _quoted_records(text, delimiter, piece.line, where) if '"' in text else None
    return [row for row in quoted or found if len(row.cells) > 1 or row.text.strip()]


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """Find the commonest width among the rows that hold numbers, since titles may be many."""
    with_numbers = [row for row in rows if any(map(is_number, map(str.strip, row)))]
    widths, everywhere = Counter(map(len, reversed(with_numbers or rows))), Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], everywhere[width]), default=0)


class _Fit(NamedTuple):
    """How well a separator cuts the first lines."""

    even: bool  # most lines have the same width
    numeric: float  # the share of filled cells that are numbers
    exact: bool  # all lines have the same width, the header too
    words: list[str]  # the cells that are not numbers


def _fit(lines: list[str], delimiter: str, where: str) -> _Fit | None:
    rows: list[Sequence[str]] = [line.split(delimiter) for line in lines]
    with suppress(InputError):  # under the wrong separator a quote may seem to be open
        rows = [row.cells for row in records(Piece(1, "\n".join([*lines, ""])), delimiter, where)]
    if (width := usual_width(rows)) < 2:
        return None
    usual = [row for row in rows if len(row) == width]
    cells = filled([cell for row in usual[len(usual) // 2 :] for cell in row[:_CELLS_JUDGED]])
    words = [] if is_plain(cells) else [cell for cell in cells if not is_quantity(cell)]
    even = len(usual) > 0.6 * (len(rows) - rows.index(usual[0]))
    return _Fit(even, 1 - len(words) / max(len(cells), 1), len(usual) == len(rows), words)


def find_delimiter(head: str, where: str) -> str:
    """Find the separator that cuts the lines into equally many cells, and the most into numbers."""
    lines = [line for line in head.split("\n") if line.strip(" ")]
    others = (line for line in lines if not starts_with_hash(line))
    lines = list(islice(others, _LINES_JUDGED)) or lines[:_LINES_JUDGED]
    text = "".join(lines)
    fits = {mark: fit for mark in "\t;|," if mark in text and (fit := _fit(lines, mark, where))}
    spaces = _fit(lines, SPACES, where) if " " in text or "\t" in text else None
    if not fits:  # one column, whose name may have several words, or its cells a unit
        return SPACES if spaces and spaces.numeric and not split_unit(lines[-1])[1] else "\t"
    best = max(fits, key=lambda mark: fits[mark][:2])
    fit = fits[best]
    if not spaces or not spaces.even or (fit.exact and fit.numeric and not spaces.exact):
        return best
    # Cells such as "5 -2 30" come from cutting at decimal commas, unless spaces leave commas over.
    glued = any(all(map(is_number, word.split())) for word in fit.words)
    glued = glued and not any(best in word for word in spaces.words)
    wordy = not fit.numeric and spaces.numeric >= 0.5 and len(lines) > 1
    lined_up = best == "\t" and spaces.exact and not fit.exact  # with runs of tabs
    better = (glued or wordy or not fit.even) and spaces.numeric > fit.numeric
    return SPACES if better or lined_up else best


def given_delimiter(text: str) -> str:
    delimiter = _NAMED.get(text.lower(), text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise refusal(f"data.delimiter is {shown(text)}. Give one ASCII character, tab or space.")
    return delimiter
