"""Write result tables, a block at a time: CSV, TSV, Parquet, or plain text on standard output."""

import gzip
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing

TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")

Columns = dict[str, np.ndarray]

# Leading apostrophes count too, so that a reader can always take exactly one off.
_FORMULA = re.compile(r"'*[-=+@\t\r]| +[-=+@]")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@contextmanager
def table_writer(path: Path | None) -> Iterator[Callable[[Columns], None]]:
    """Yield `write(columns)`, to be called with the same names each time.

    Columns are numeric arrays, in which NaN and masked entries are empty, or arrays of str.
    The file appears only if the block ends without an error.
    """
    if path is None:
        yield _Printer().write
        return
    name = path.name.lower()
    if not name.endswith(TABLE_ENDINGS):
        raise InputError(f"{path}: a table's name must end in one of {', '.join(TABLE_ENDINGS)}.")
    with replacing(path) as partial, ExitStack() as stack:
        stream: Any = stack.enter_context(partial.open("wb"))
        if name.endswith(".parquet"):
            writer = _Parquet(stream)
            stack.callback(writer.close)
            yield writer.write
            return
        if name.endswith(".gz"):
            # No name or time inside, so equal tables are equal files.
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        yield _Delimited(stream, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",").write


def _is_text(column: np.ndarray) -> bool:
    return column.dtype.kind in "OU"


def _empty(column: np.ndarray) -> np.ndarray:
    mask = np.ma.getmaskarray(column)
    return mask | np.isnan(np.ma.getdata(column)) if column.dtype.kind == "f" else mask


def _texts(column: np.ndarray) -> list[str]:
    return ["" if value is None else str(value) for value in column.tolist()]


def _inert(text: str) -> str:
    """Keep a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _arrow(column: np.ndarray, clean: Callable[[str], str] | None = None) -> Any:
    """Build from buffers: `pyarrow.array` would import pandas where that is installed."""
    import pyarrow as pa

    def bits(flags: np.ndarray) -> Any:
        return pa.py_buffer(np.packbits(flags, bitorder="little"))

    empty = _empty(column)
    valid = bits(~empty) if empty.any() else None
    if _is_text(column):
        texts = _texts(column)
        encoded = {t: (clean(t) if clean else t).encode(errors="replace") for t in set(texts)}
        cells = [encoded[text] for text in texts]
        offsets = np.cumsum([0, *map(len, cells)], dtype=np.int32)
        buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
        return pa.Array.from_buffers(pa.string(), len(column), buffers)
    values = np.ascontiguousarray(np.ma.getdata(column), column.dtype.newbyteorder("="))
    data = bits(values) if values.dtype.kind == "b" else pa.py_buffer(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(column), [valid, data])


class _Delimited:
    def __init__(self, stream: Any, delimiter: str) -> None:
        self._stream, self._delimiter = stream, delimiter
        self._started = False

    def write(self, columns: Columns) -> None:
        import pyarrow as pa
        from pyarrow import csv

        if not self._started:
            names = (_inert(name) for name in columns)
            cells = [_quoted(n) if re.search(r'[,;|\t\r\n"]|^\s|\s$', n) else n for n in names]
            self._stream.write((self._delimiter.join(cells) + "\n").encode(errors="replace"))
            self._started = True
        arrays = [_arrow(column, _inert) for column in columns.values()]
        if len(arrays) == 1 and arrays[0].null_count:
            arrays = [arrays[0].cast(pa.string()).fill_null("")]  # a blank line would be no row
        options = csv.WriteOptions(include_header=False, delimiter=self._delimiter)
        csv.write_csv(pa.Table.from_arrays(arrays, list(columns)), self._stream, options)


class _Parquet:
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._writer: Any = None

    def write(self, columns: Columns) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        table = pa.Table.from_arrays([_arrow(c) for c in columns.values()], list(columns))
        if self._writer is None:
            texts = [name for name, column in columns.items() if _is_text(column)]
            self._writer = pq.ParquetWriter(self._stream, table.schema, use_dictionary=texts)
        if table.schema != self._writer.schema:
            table = table.cast(self._writer.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._writer is None:
            self.write({})
        self._writer.close()


def _harmless(text: str) -> str:
    """Show control characters as escapes, so that a label cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _printed(column: np.ndarray) -> list[str]:
    if _is_text(column):
        return [_harmless(text) for text in _texts(column)]
    values = zip(np.ma.getdata(column).tolist(), _empty(column).tolist(), strict=True)
    if column.dtype.kind != "f":
        return ["" if empty else str(value) for value, empty in values]
    return [
        "" if empty else format(v, ".0f" if 1e6 <= abs(v) < 1e15 else ".6g") for v, empty in values
    ]


class _Printer:
    """Aligns by the rows seen so far; a later, wider cell widens its column from there on."""

    def __init__(self) -> None:
        self._widths: dict[str, int] = {}

    def write(self, columns: Columns) -> None:
        first = not self._widths
        padded = []
        for name, column in columns.items():
            cells = [_harmless(name)] * first + _printed(column)
            width = self._widths[name] = max([self._widths.get(name, 0), *map(len, cells)])
            pad = str.ljust if _is_text(column) else str.rjust
            padded.append([pad(cell, width) for cell in cells])
        sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))
        sys.stdout.flush()
