"""CSV and TSV, with every digit of each number, and text that a spreadsheet leaves as text."""

import gzip
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import compute

from hisosom_cli.io.arrow import (
    as_column,
    from_column,
    from_texts,
    from_vector,
    is_number,
    iso_times,
)
from hisosom_cli.io.tables.base import Columns, TableWriter

# Leading apostrophes count too, so that a reader can always take exactly one off.
_FORMULA = r"^('*[-=+@\t\r]| +[-=+@])"
_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?$"
_NEEDS_QUOTES = r'[,;|\t\r\n"]|^\s|\s$'
_REMEMBERED_BYTES = 32 << 20  # of formatted vectors: 2,000 nodes of 784 columns
_ENTRY_BYTES = 150  # what Python needs to remember one, besides its text
_FEWEST_REPEATED = 8  # columns; a narrower vector is formatted as fast as it is looked up
_GZIP_LEVEL = 1  # on digits, higher levels take twice the time to save a tenth
_NOTHING, _QUOTE, _NEWLINE = from_texts(["", '"', "\n"])


def _cells(column: Any) -> Any:
    """Give a column as text. A spreadsheet must not run a cell as a formula."""
    array = from_column(column)
    if pa.types.is_temporal(array.type):
        return iso_times(array)
    texts = (from_column(as_column(array)) if pa.types.is_nested(array.type) else array).cast(
        pa.string()
    )
    if is_number(array.type):
        return texts
    if (risky := compute.match_substring_regex(texts, _FORMULA)).true_count:
        risky = compute.and_not(risky, compute.match_substring_regex(texts, _NUMBER))
        texts = compute.if_else(risky, compute.utf8_replace_slice(texts, 0, 0, "'"), texts)
    if not (special := compute.match_substring_regex(texts, _NEEDS_QUOTES)).true_count:
        return texts
    quoted = _join([_QUOTE, compute.replace_substring(texts, '"', '""'), _QUOTE], _NOTHING)
    return compute.if_else(special, quoted, texts)


def _join(parts: Sequence[Any], between: Any) -> Any:
    return compute.binary_join_element_wise(*parts, between, null_handling="replace")


class DelimitedWriter(TableWriter):
    def __init__(self, stream: IO[bytes], delimiter: str, *, gzipped: bool) -> None:
        self._stream, self._delimiter, self._gzipped = stream, delimiter, gzipped
        self._started, self._between = False, from_texts([delimiter])[0]
        self._remembered: dict[bytes, bytes] = {}  # a vector's digest -> the end of its line
        self._room = _REMEMBERED_BYTES

    def _packed(self, data: bytes) -> bytes:
        """A gzip file may be several end to end. With no time inside, equal tables are equal."""
        return gzip.compress(data, _GZIP_LEVEL, mtime=0) if self._gzipped else data

    def _text(self, cells: Sequence[Any]) -> bytes:
        lines = _join(cells, self._between)
        if len(cells) == 1:  # where a blank line would be no row
            lines = compute.replace_substring_regex(lines, "^$", '""')
        lines = _join([lines, _NEWLINE], _NOTHING)
        size = compute.sum(compute.binary_length(lines)).as_py()
        return self._packed(lines.buffers()[2][:size].to_pybytes()) if size else b""

    def _repeated(self, vectors: np.ndarray) -> Any:
        """Give the text of rows that repeat, as nodes do in a query's answer.

        Each is formatted once, since turning floats into digits takes longer than all else.
        """
        rows = np.ascontiguousarray(vectors).view(f"V{vectors[0].nbytes}")[:, 0].tolist()
        digests = list(map(xxhash.xxh3_128_digest, rows))
        new = {digest: row for row, digest in enumerate(digests) if digest not in self._remembered}
        cells = _cells(vectors[list(new.values())].ravel()).fill_null(_NOTHING)
        ends = from_vector(np.arange(len(new) + 1, dtype=np.int32) * vectors.shape[1])
        texts = compute.binary_join(pa.ListArray.from_arrays(ends, cells), self._between)
        fresh = dict(zip(new, texts.cast(pa.binary()).to_pylist(), strict=True))
        if self._room > 0:
            self._room -= texts.nbytes + _ENTRY_BYTES * len(new)
            self._remembered |= fresh
        return from_texts(fresh.get(digest) or self._remembered.get(digest) for digest in digests)

    def encode(
        self, columns: Columns, vectors: np.ndarray | None = None
    ) -> tuple[list[str], bytes]:
        arrays = list(columns.values())
        if vectors is None or not len(vectors) or vectors.shape[1] < _FEWEST_REPEATED:
            return list(columns), self._text(list(map(_cells, arrays)))
        cells = map(_cells, arrays[: -vectors.shape[1]])
        return list(columns), self._text([*cells, self._repeated(vectors)])

    def write(self, encoded: tuple[list[str], bytes]) -> None:
        if not self._started:
            names = _cells(from_texts(encoded[0])).to_pylist()
            self._stream.write(self._packed((self._delimiter.join(names) + "\n").encode()))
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
