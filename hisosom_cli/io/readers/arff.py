"""Weka's ARFF. Its header declares the columns, and its rows are delimited text.

SciPy's reader is not used, since it takes neither strings, sparse rows nor accented categories.
"""

import re
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import CATEGORIES, DATES, TEXT
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.rows import TextRows
from hisosom_cli.io.readers.table import LABEL_NAMES, Hints, Table
from hisosom_cli.io.readers.top import Top
from hisosom_cli.io.readers.types import Source

_QUOTED = r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
_WORD = re.compile(rf"{_QUOTED}|%.*|[^\s,{{}}%]+")
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)[ \t]*(\{{.*|\w+)")
_REASONS = {"string": TEXT, "date": DATES, "numeric": None, "real": None, "integer": None}


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word[0] in "'\"" else word


def _as_csv(zeros: list[str], line: str) -> str:
    """`zeros` is what each column holds where a sparse row, such as {0 1.5, 3 a}, is silent."""
    if not re.search(r"""['"{%?\s]""", line):
        return line
    words = [word for word in _WORD.findall(line) if not word.startswith("%")]
    if line.lstrip().startswith("{"):
        given = dict(zip(words[::2], words[1::2], strict=False))
        words = [given.pop(str(index), zero) for index, zero in enumerate(zeros)] + [
            *given,
            *words[len(words) // 2 * 2 :],
        ]
    cells = ("" if word == "?" else _unquoted(word).replace('"', '""') for word in words)
    return ",".join(f'"{cell}"' for cell in cells)


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    lines = Lines(path, source, hints, stack, until=r"(?im)^[ \t]*@data\b.*\n")
    header, *rows = re.split(r"(?im)^[ \t]*@data\b", lines.head, maxsplit=1)
    declared = _ATTRIBUTE.findall(header)
    kinds = [kind.lower() if kind[0] != "{" else CATEGORIES for _, kind in declared]
    if not rows or not kinds or not {*_REASONS, CATEGORIES}.issuperset(kinds):
        raise InputError(
            f"{path} needs @attribute lines, each numeric, nominal, string or date, and then "
            "@data. Complete its header, or export it as CSV."
        )
    names = [_unquoted(name) for name, _ in declared]
    zeros = [next(iter(_WORD.findall(k)), "?") if k[0] == "{" else "0" for _, k in declared]
    top = Top(names, header.count("\n") + 2, {})
    table = TextRows(lines, ",", top, source, hints, partial(_as_csv, zeros)).table
    reasons = (_REASONS.get(kind, CATEGORIES) for kind in kinds)
    table.unusable, table.guessed = {i: why for i, why in enumerate(reasons) if why}, False
    if kinds[-1] == CATEGORIES and not any(name.lower() in LABEL_NAMES for name in names):
        table.label = len(names) - 1  # as Weka takes it
    return table
