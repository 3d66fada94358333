"""CSV and TSV, with every digit of each number, and text that a spreadsheet leaves as text."""

import gzip
import re
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import compute, csv

from hisosom_cli.io.arrow import as_column, from_column, from_texts, is_number, iso_times
from hisosom_cli.io.tables.base import Columns, TableWriter

# Leading apostrophes count too, so that a reader can always take exactly one off.
_FORMULA = r"^('*[-=+@\t\r]| +[-=+@])"
_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_NEEDS_QUOTES = re.compile(r'[,;|\t\r\n"]|^\s|\s$')
_REMEMBERED_BYTES = 32 << 20  # of formatted vectors: 2,000 nodes of 784 columns
_ENTRY_BYTES = 150  # what Python needs to remember one, besides its text
_FEWEST_REPEATED = 8  # columns; a narrower vector is formatted as fast as it is looked up
_GZIP_LEVEL = 1  # on digits, higher levels take twice the time to save a tenth
_LINE = re.compile(rb'((?:[^"\n]++|"[^"]*+")*+)\n')


def _cells(column: Any) -> Any:
    """Give a column that Arrow can write. A spreadsheet must not run a text as a formula."""
    array = from_column(column)
    if pa.types.is_temporal(array.type):
        return iso_times(array).cast(
            pa.float64() if pa.types.is_duration(array.type) else pa.string()
        )
    if is_number(array.type) or pa.types.is_boolean(array.type) or pa.types.is_decimal(array.type):
        return array
    texts = (from_column(as_column(array)) if pa.types.is_nested(array.type) else array).cast(
        pa.string()
    )
    risky = compute.match_substring_regex(texts, _FORMULA)
    if not risky.true_count:
        return texts
    risky = compute.and_not(risky, compute.match_substring_regex(texts, _NUMBER))
    return compute.if_else(risky, compute.utf8_replace_slice(texts, 0, 0, "'"), texts)


class DelimitedWriter(TableWriter):
    def __init__(self, stream: IO[bytes], delimiter: str, *, gzipped: bool) -> None:
        self._stream, self._delimiter, self._gzipped = stream, delimiter, gzipped
        self._started = False
        self._remembered: dict[bytes, bytes] = {}  # a vector's digest -> the end of its line
        self._room = _REMEMBERED_BYTES

    def _packed(self, data: bytes) -> bytes:
        """A gzip file may be several end to end. With no time inside, equal tables are equal."""
        return gzip.compress(data, _GZIP_LEVEL, mtime=0) if self._gzipped else data

    def _lines(self, columns: Sequence[Any]) -> bytes:
        table, lines = (
            pa.table(list(map(_cells, columns)), [""] * len(columns)),
            pa.BufferOutputStream(),
        )
        csv.write_csv(
            table, lines, csv.WriteOptions(include_header=False, delimiter=self._delimiter)
        )
        return lines.getvalue().to_pybytes()

    def _repeated(self, vectors: np.ndarray) -> list[bytes]:
        """Give the lines of rows that repeat, as nodes do in a query's answer.

        Each is formatted once, since turning floats into digits takes longer than all else.
        """
        rows = np.ascontiguousarray(vectors).view(f"V{vectors[0].nbytes}")[:, 0].tolist()
        digests = list(map(xxhash.xxh3_128_digest, rows))
        new = {digest: row for row, digest in enumerate(digests) if digest not in self._remembered}
        text = self._lines(list(vectors[list(new.values())].T)) if new else b""
        fresh = dict(zip(new, text.splitlines(keepends=True), strict=True))
        if self._room > 0:
            self._room -= len(text) + _ENTRY_BYTES * len(new)
            self._remembered |= fresh
        return [fresh.get(digest) or self._remembered[digest] for digest in digests]

    def encode(
        self, columns: Columns, vectors: np.ndarray | None = None
    ) -> tuple[list[str], bytes]:
        arrays = list(columns.values())
        if (
            vectors is not None
            and len(vectors)
            and _FEWEST_REPEATED <= vectors.shape[1] < len(arrays)
        ):
            starts = _LINE.findall(self._lines(arrays[: -vectors.shape[1]]))
            text = b"".join(
                map(
                    self._delimiter.encode().join, zip(starts, self._repeated(vectors), strict=True)
                )
            )
        else:
            text = self._lines(arrays)
        if len(arrays) == 1:  # where a blank line would be no row
            text = _LINE.sub(lambda line: (line[1] or b'""') + b"\n", text)
        return list(columns), self._packed(text) if text else b""

    def write(self, encoded: tuple[list[str], bytes]) -> None:
        if not self._started:
            names = _cells(from_texts(encoded[0])).to_pylist()
            cells = [
                '"' + n.replace('"', '""') + '"' if _NEEDS_QUOTES.search(n) else n for n in names
            ]
            self._stream.write(self._packed((self._delimiter.join(cells) + "\n").encode()))
            self._started = True
        self._stream.write(encoded[1])

    def close(self) -> None:
        if not self._started:
            self._stream.write(self._packed(b""))


def _header_size(part: IO[bytes], gzipped: bool) -> int:
    """In bytes. A name may hold a line break, and a gzipped header is a member of its own."""
    if gzipped:
        member = zlib.decompressobj(wbits=31)
        while not member.eof and (piece := part.read(4096)):
            member.decompress(piece)
        return part.tell() - len(member.unused_data)
    header = part.readline()
    while header.count(b'"') % 2 and (line := part.readline()):
        header += line
    return len(header)


def join(parts: Sequence[Path], stream: IO[bytes], *, gzipped: bool) -> None:
    for index, path in enumerate(parts):
        with path.open("rb") as part:
            part.seek(_header_size(part, gzipped) if index else 0)
            shutil.copyfileobj(part, stream)
