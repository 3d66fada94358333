"""Aligned plain text on standard output."""

import re
import sys

import numpy as np

from hisosom_cli.io.readers.types import in_numpy
from hisosom_cli.io.tables.base import Columns, TableWriter

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def _harmless(text: str) -> str:
    """Show control characters as escapes, so that a label cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _printed(column: np.ndarray) -> list[str]:
    if column.dtype.kind in "Mm":
        from hisosom_cli.io.arrow import time_texts

        return time_texts(column)
    values = column.tolist()  # with None where it is masked
    if column.dtype.kind == "f":
        values = [
            format(v, ".0f" if 1e6 <= abs(v) < 1e15 else ".6g") if v is not None and v == v else ""
            for v in values
        ]
    return ["" if value is None else _harmless(str(value)) for value in values]


class Printer(TableWriter):
    """Aligns by the rows seen so far; a later, wider cell widens its column from there on."""

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def write(self, encoded: Columns) -> None:
        first = not self._widths
        padded = []
        for name, column in encoded.items():
            column = in_numpy(column)
            cells = [_harmless(name)] * first + _printed(column)
            width = self._widths[name] = max([self._widths.get(name, 0), *map(len, cells)])
            pad = str.ljust if column.dtype.kind in "OU" else str.rjust
            padded.append([pad(cell, width) for cell in cells])
        sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))
        sys.stdout.flush()
