"""CSV and TSV, with every digit of each number, and text that a spreadsheet leaves as text."""

import gzip
import re
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
import xxhash
from pyarrow import compute

from hisosom_cli.io.arrow import from_column, from_texts, iso_times
from hisosom_cli.io.tables.base import Columns, TableWriter

# Leading apostrophes count too, so that a reader can always take exactly one off.
_FORMULA = r"^('*[-=+@\t\r]| +[-=+@])"
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_NEEDS_QUOTES = re.compile(r'[,;|\t\r\n"]|^\s|\s$')
_CELLS_AT_ONCE = 1 << 19  # each takes about 20 bytes, three times over while lines are joined
_FEWEST_ROWS = 256  # at once, since each column has an overhead
_REMEMBERED_BYTES = 32 << 20  # of formatted vectors: 2,000 nodes of 784 columns
_ENTRY_BYTES = 150  # what Python needs to remember one, besides its text
_FEWEST_REPEATED = 8  # columns; a narrower vector is formatted as fast as it is looked up
_GZIP_LEVEL = 1  # on digits, higher levels take twice the time to save a tenth

_NOTHING, _APOSTROPHE, _QUOTE, _EMPTY_TEXT, _NEWLINE = from_texts(["", "'", '"', '""', "\n"]).cast(
    pa.large_string()
)


def _joined(*cells: Any, between: Any = _NOTHING) -> Any:
    """Row by row; a null is empty."""
    return compute.binary_join_element_wise(*cells, between, null_handling="replace")


def _inert(texts: Any) -> Any:
    """Keep a spreadsheet from running a text as a formula."""
    risky = compute.match_substring_regex(texts, _FORMULA)
    if not risky.true_count:
        return texts
    risky = compute.and_not(risky, compute.match_substring_regex(texts, _NUMBER))
    return compute.if_else(risky, _joined(_APOSTROPHE, texts), texts)


def _cells(column: np.ndarray) -> Any:
    """Each value as it stands in a line; null where there is none."""
    array = from_column(column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_temporal(array.type):
        array = iso_times(array)
    elif pa.types.is_string(array.type):
        texts = compute.replace_substring(_inert(array.cast(pa.large_string())), '"', '""')
        return compute.binary_join_element_wise(_QUOTE, texts, _QUOTE, _NOTHING)
    return array.cast(pa.large_string())


def _bytes(lines: Any) -> Any:
    """All the texts of an array, end to end, with no copy."""
    return lines.buffers()[2][: compute.sum(compute.binary_length(lines)).as_py()]


def _each(lines: Any) -> list[bytes]:
    return lines.cast(pa.large_binary()).to_pylist()


class DelimitedWriter(TableWriter):
    def __init__(self, stream: IO[bytes], delimiter: str, *, gzipped: bool) -> None:
        self._stream, self._delimiter, self._gzipped = stream, delimiter, gzipped
        (self._between,) = from_texts([delimiter]).cast(pa.large_string())
        self._started = False
        self._remembered: dict[bytes, bytes] = {}  # a vector's digest -> the end of its line
        self._room = _REMEMBERED_BYTES

    def _packed(self, data: Any) -> Any:
        """A gzip file may be several end to end. With no time inside, equal tables are equal."""
        return gzip.compress(data, _GZIP_LEVEL, mtime=0) if self._gzipped else data

    def _line_ends(self, columns: list[np.ndarray]) -> Any:
        *cells, last = map(_cells, columns)
        return _joined(*cells, _joined(last, _NEWLINE), between=self._between)

    def _repeated(self, vectors: np.ndarray) -> list[bytes]:
        """The same for rows that repeat, as nodes do in a query's answer. Each is formatted once,
        since turning floats into digits takes several times as long as all else."""
        rows = np.ascontiguousarray(vectors).view(f"V{vectors[0].nbytes}")[:, 0].tolist()
        digests = list(map(xxhash.xxh3_128_digest, rows))
        ends = list(map(self._remembered.get, digests))
        if None not in ends:
            return cast(list[bytes], ends)
        new = {digests[row]: row for row, end in enumerate(ends) if end is None}
        lines = self._line_ends(list(vectors[list(new.values())].T))
        fresh = dict(zip(new, _each(lines), strict=True))
        if self._room > 0:
            self._room -= lines.nbytes + _ENTRY_BYTES * len(new)
            self._remembered |= fresh
        return [end or fresh[digest] for end, digest in zip(ends, digests, strict=True)]

    def _lines(self, columns: list[np.ndarray], vectors: np.ndarray | None) -> Any:
        """Their bytes, end to end."""
        if len(columns) == 1:  # where a blank line would be no row
            return _bytes(_joined(compute.coalesce(_cells(columns[0]), _EMPTY_TEXT), _NEWLINE))
        if vectors is None or vectors.shape[1] < _FEWEST_REPEATED:
            return _bytes(self._line_ends(columns))
        pieces = [b""] * (2 * len(vectors))
        if starts := list(map(_cells, columns[: len(columns) - vectors.shape[1]])):
            pieces[::2] = _each(_joined(*starts, _NOTHING, between=self._between))
        pieces[1::2] = self._repeated(vectors)
        return b"".join(pieces)

    def encode(self, columns: Columns, vectors: np.ndarray | None = None) -> tuple[Any, list[Any]]:
        arrays, pieces = list(columns.values()), []
        step = max(_FEWEST_ROWS, _CELLS_AT_ONCE // max(1, len(arrays)))
        for start in range(0, len(arrays[0]) if arrays else 0, step):
            rows = slice(start, start + step)
            lines = self._lines(
                [a[rows] for a in arrays], None if vectors is None else vectors[rows]
            )
            pieces.append(self._packed(lines))
        return list(columns), pieces

    def _header(self, names: list[str]) -> bytes:
        inert = _inert(from_texts(names).cast(pa.large_string())).to_pylist()
        cells = ['"' + n.replace('"', '""') + '"' if _NEEDS_QUOTES.search(n) else n for n in inert]
        return (self._delimiter.join(cells) + "\n").encode()

    def write(self, encoded: tuple[list[str], list[Any]]) -> None:
        names, pieces = encoded
        if not self._started:
            self._stream.write(self._packed(self._header(names)))
            self._started = True
        self._stream.writelines(pieces)

    def close(self) -> None:
        if self._gzipped and not self._started:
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
