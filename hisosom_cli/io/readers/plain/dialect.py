"""Find a text file's separator, and split its lines into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import is_missing, is_number, is_plain, is_quantity, split_unit
from hisosom_cli.io.readers.table import check_width

SPACES = " "  # as a delimiter: any run of spaces and tabs
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_NAMED |= dict.fromkeys(("space", "spaces", "whitespace"), SPACES)
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')
_LINES_JUDGED = 120

_SHEET_ERROR = re.compile(r"(?i:#N/A)|#DIV/0!|#(VALUE|REF|NUM|NULL|SPILL|CALC|ERROR)!|#NAME\?")


class Record(NamedTuple):
    line: int
    cells: list[str]
    line_text: str  # its first line as it is written, which shows what is quoted


class _Fit(NamedTuple):
    even: bool  # most lines have the same width
    numeric: float  # the share of filled cells that are numbers
    share: float  # of lines with the usual width
    glued: bool  # some cells hold several numbers


def starts_with_hash(text: str) -> bool:
    """A spreadsheet's error, such as #DIV/0!, is a cell: its row must not vanish as a comment."""
    return text.lstrip().startswith("#") and not _SHEET_ERROR.match(text.lstrip())


def _doubled_quotes(line: str, delimiter: str) -> str:
    """R and Spark write a quote inside a cell as \\", where the standard doubles it."""
    gap = r"\s" if delimiter == SPACES else re.escape(delimiter)

    def fits(quote: str) -> bool:
        cell = rf'(?:"(?:{quote}|[^"])*+"|[^"{gap}]*+)'
        return re.fullmatch(rf"{cell}(?:{gap}{cell})*+", line) is not None

    return line.replace('\\"', '""') if '\\"' in line and not fits('""') and fits(r'\\"') else line


def records(text: str, delimiter: str, first_line: int, where: str) -> Iterator[Record]:
    """Split text into records, leaving out blank lines. Cells keep their padding."""
    if delimiter == SPACES or '"' not in text:
        for number, line in enumerate(text.split("\n"), first_line):
            if line.strip() or (delimiter != SPACES and delimiter in line):
                yield Record(number, split_line(line, delimiter), line)
        return
    if '\\"' in text:
        text = "\n".join(_doubled_quotes(line, delimiter) for line in text.split("\n"))
    # The strict parser, which notices unclosed quotes, would reject padding after a closed one.
    text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, done = text.split("\n"), 0
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if reader.line_num > done + 1 or "expected after" not in str(error):
                raise InputError(
                    f"{where}, line {first_line + done}: a quoted cell is not closed, or is too "
                    "long. Close the quote, and double any quote inside a cell."
                ) from error
            cells = split_line(lines[done], delimiter)
        if cells is None:
            return
        if len(cells) > 1 or lines[done].strip():
            yield Record(first_line + done, cells, lines[done])
        done = reader.line_num


def split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == SPACES else line.split(delimiter)
    line = _doubled_quotes(line, delimiter)
    if delimiter == SPACES:
        return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return line.split(delimiter)


def usual_width(rows: list[list[str]]) -> int:
    """The commonest width, judged by the rows that hold numbers, since titles may be many."""
    with_numbers = [row for row in rows if any(map(is_number, map(str.strip, row)))]
    widths = Counter(map(len, reversed(with_numbers or rows)))
    most = max(widths.values())
    tied = [width for width, count in widths.items() if count == most]
    return max(tied, key=Counter(map(len, rows)).__getitem__)


def _fit(lines: list[str], delimiter: str, where: str) -> _Fit | None:
    if delimiter != SPACES and not any(delimiter in line for line in lines):
        return None
    rows = [split_line(line, delimiter) for line in lines]
    width = usual_width(rows)
    if width < 2:
        return None
    check_width(where, width)
    start = next(i for i, row in enumerate(rows) if len(row) == width)
    usual = [row for row in rows if len(row) == width]
    cells = [cell.strip() for row in usual[len(usual) // 2 :] for cell in row[:50]]
    cells = [cell for cell in cells if not is_missing(cell)]
    others = [] if is_plain(cells) else [cell for cell in cells if not is_quantity(cell)]
    glued = any(len(words := cell.split()) > 1 and all(map(is_number, words)) for cell in others)
    share = len(usual) / (len(rows) - start)
    return _Fit(share > 0.6, 1 - len(others) / max(len(cells), 1), share, glued)


def find_delimiter(sample: str, where: str) -> str:
    """The separator that cuts the lines into equally many cells, and the most into numbers."""
    lines = [line for line in sample.split("\n") if line.strip(" ")]
    others = (line for line in lines if not starts_with_hash(line))
    lines = list(islice(others, _LINES_JUDGED)) or lines[:_LINES_JUDGED]
    fits = {mark: fit for mark in "\t;|," if (fit := _fit(lines, mark, where))}
    blanks = any(" " in line or "\t" in line for line in lines)
    spaces = _fit(lines, SPACES, where) if blanks else None
    if not fits:
        # One column: its name may have several words, and its empty cells may be quoted.
        return SPACES if spaces and spaces.numeric > 0 and not _has_unit(lines[-1]) else "\t"
    best = max(fits, key=lambda mark: fits[mark][:2])
    fit = fits[best]
    if spaces and spaces.even:
        wordy = fit.numeric == 0 and spaces.numeric >= 0.5 and len(lines) > 1
        if (fit.glued or wordy or not fit.even) and spaces.numeric > fit.numeric:
            return SPACES
        if best == "\t" and spaces.share == 1 > fit.share:
            return SPACES  # columns lined up with runs of tabs
    return best


def _has_unit(line: str) -> bool:
    return bool(split_unit(line.strip())[1])


def given_delimiter(text: str) -> str:
    delimiter = _NAMED.get(text.lower(), text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise InputError(
            f"data.delimiter is {shown(text)}. Give one ASCII character, 'tab' or 'space'."
        )
    return delimiter
