"""libsvm (SVMlight) text: on each line a label, then index:value for each cell that is not 0."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import as_text, is_number
from hisosom_cli.io.readers.plain.lines import Lines, Piece
from hisosom_cli.io.readers.table import Chunk, Hints, Request, Table, check_width
from hisosom_cli.io.readers.types import Source

log = logging.getLogger("hisosom")

_ENDINGS = (".svm", ".libsvm", ".svmlight")
_LINES_JUDGED, _WORDS_JUDGED = 20, 30
_PAIR = r"[0-9]{1,9}:[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf))"
_LINE = re.compile(rf"\s*(?:[-+.,eE0-9]+\s)?(?:\s*qid:\S+)?((?:\s*{_PAIR})*)\s*(?:#.*)?")
_CLOCK_TIMES = re.compile(r"(?:\s*[0-2]?[0-9]:[0-5][0-9](?:\.[0-9]+)?)*")
_NOT_DATA = re.compile(r"#.*|\bqid:\S*")
_DECLARED = re.compile(r"^# Column indices are (zero|one)-based", re.MULTILINE)  # scikit-learn's
_FRACTION = re.compile(r"\.[0-9]*[1-9]|[eE]-")


def is_libsvm(sample: str, suffix: str) -> bool:
    """By the ending, or because the first lines are made of pairs that are not times of day."""
    if suffix in _ENDINGS or ":" not in sample:
        return suffix in _ENDINGS
    lines = [line for line in sample.split("\n") if line.strip() and not line.startswith("#")]
    starts = [
        " ".join(line.split(None, _WORDS_JUDGED)[:_WORDS_JUDGED]) + " "
        for line in lines[:_LINES_JUDGED]
    ]
    pairs = [found[1] for line in starts if (found := _LINE.fullmatch(line))]
    return 2 * len(pairs) > len(starts) and not all(map(_CLOCK_TIMES.fullmatch, pairs))


class _Rows(NamedTuple):
    places: list[int]
    labels: list[str]
    starts: np.ndarray  # of each row's pairs, and the end of the last
    indices: np.ndarray
    values: np.ndarray  # empty unless they were asked for


def _parse(piece: Piece, where: str, with_values: bool) -> _Rows:
    text = piece.text.replace("\t", " ")
    text = _NOT_DATA.sub("", text) if "#" in text or "qid:" in text else text
    places, labels, bodies = [], [], []
    for number, line in enumerate(text.split("\n"), piece.line):
        if line := line.strip():
            label, _, body = line.partition(" ")
            places.append(number)
            labels.append("" if ":" in label else label)
            bodies.append(line if ":" in label else body)
    starts = np.cumsum([0, *(body.count(":") for body in bodies)])
    pairs = _pairs(" ".join(bodies), with_values)
    if pairs is None or len(pairs[0]) != starts[-1]:
        for number, body in zip(places, bodies, strict=True):
            if bad := next((word for word in body.split() if not re.fullmatch(_PAIR, word)), None):
                raise InputError(
                    f"{where}, line {number}: {shown(bad)} is not a pair of an index and a "
                    "number, such as 3:0.5. Fix or delete it."
                )
        raise InputError(f"{where}, from line {piece.line}: put only spaces between the pairs.")
    return _Rows(places, labels, starts, *pairs)


def _pairs(text: str, with_values: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """Parse pairs as a table of two columns; None if one is malformed."""
    import pyarrow as pa
    from pyarrow import csv

    from hisosom_cli.io.arrow import as_vector

    if not text or text.isspace():
        return np.empty(0, np.int64), np.empty(0)
    data = text.encode().replace(b" ", b"\n") + b"\n"
    types = {"index": pa.uint32()} | ({"value": pa.float64()} if with_values else {})
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                column_names=["index", "value"], use_threads=False, block_size=len(data) + 1
            ),
            csv.ParseOptions(delimiter=":", quote_char=False),
            csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
        )
    except pa.ArrowInvalid:
        return None
    columns = [as_vector(column.chunk(0)) for column in table.columns]
    return columns[0].astype(np.int64), columns[1].copy() if with_values else np.empty(0)


class _File:
    """Parses the first piece only once, since it is all of a small file."""

    def __init__(self, lines: Lines) -> None:
        self.lines, self.where, lines.quoting = lines, lines.where, False
        self._first = _parse(lines.head(1), lines.where, with_values=True)

    def rows(self, with_values: bool) -> Iterator[_Rows]:
        yield self._first._replace(values=self._first.values.copy())
        for piece in islice(self.lines.pieces(1), 1, None):
            yield _parse(piece, self.where, with_values)


@dataclass
class _Extent:
    """What only a pass over all rows can tell."""

    lowest: int = 1
    highest: int = 0
    continuous: bool = False  # the labels are a regression's targets, and not classes

    def add(self, file: _File) -> None:
        for rows in file.rows(with_values=False):
            self.lowest = int(rows.indices.min(initial=self.lowest))
            self.highest = int(rows.indices.max(initial=self.highest))
            self.continuous |= any(_FRACTION.search(x) and is_number(x) for x in set(rows.labels))
            check_width(file.where, self.highest, "Keep fewer features")


def _declared_start(lines: Lines) -> int | None:
    found = _DECLARED.search(lines.sample)
    return None if found is None else int(found[1] == "one")


def _measure_training(file: _File, source: Source) -> tuple[int, int, str]:
    """The first index, the width and the label's name, for all the shards together."""
    extent = _Extent()
    extent.add(file)
    for path in source.paths[1:]:
        with ExitStack() as stack:
            extent.add(_File(Lines.open(path, stack)))
    declared = _declared_start(file.lines)
    first = extent.lowest if declared is None else declared
    return first, extent.highest + 1 - first, "target" if extent.continuous else "label"


def _first_index(file: _File, like: Schema, stack: ExitStack) -> int:
    """Where the indices of a query start, given the training file."""
    for known in (_declared_start(file.lines), like.first_index):
        if known is not None:
            return known
    file.lines.save_pipe(stack)
    extent = _Extent()
    extent.add(file)
    if extent.lowest == 1 and extent.highest < len(like.names):
        raise InputError(
            f"{file.where}: its indices may count from 0 or from 1. Add the first line "
            "'# Column indices are one-based', or the same with zero-based."
        )
    return extent.lowest


def open_lines(lines: Lines, source: Source, hints: Hints, stack: ExitStack) -> Table:
    file, like = _File(lines), hints.like
    if like is None or not like.file_names:
        first, width, label = _measure_training(file, source)
    else:
        first = _first_index(file, like, stack)
        roles = [like.label] if like.first_index is None else [like.label, like.weight, like.id]
        label = next((name for name in roles if name and not re.fullmatch(r"c\d+", name)), "target")
        width = len(like.names if like.first_index is None else like.file_names)
    if width < 1:
        raise InputError(f"{lines.where} has no index:value pairs. Give rows with some.")
    names = [f"c{i}" for i in range(width)]
    read = partial(_read, file, first, width)
    table = Table(lines.where, names, False, read, beside=[label], plain=True, unit="line")
    table.sparse, table.plain_text, table.first_index = True, True, first
    return table


def _matrix(rows: _Rows, first: int, width: int, where: str) -> Any:
    """The rows as CSR, at least `width` wide."""
    from scipy import sparse

    def refuse(pair: int, problem: str) -> InputError:
        line = rows.places[np.searchsorted(rows.starts, pair, "right") - 1]
        return InputError(f"{where}, line {line}: {problem}")

    indices = rows.indices - first
    if indices.min(initial=0) < 0:
        raise refuse(
            int(indices.argmin()),
            "the index 0, but those of the training data count from 1. If this file's count "
            "from 0, add the first line '# Column indices are zero-based'.",
        )
    shape = len(rows.places), max(width, int(indices.max(initial=0)) + 1)
    kind = np.int32 if shape[1] < 1 << 31 else np.int64
    x = sparse.csr_array((rows.values, indices.astype(kind), rows.starts.astype(kind)), shape)
    if not x.has_canonical_format:
        x.sort_indices()
        repeats = np.setdiff1d(np.flatnonzero(np.diff(x.indices) == 0) + 1, rows.starts)
        if len(repeats):
            index = x.indices[repeats[0]] + first
            raise refuse(repeats[0], f"the index {index} occurs twice. Keep one.")
    return x


def _columns(x: Any, rows: _Rows, positions: Sequence[int]) -> list[np.ndarray]:
    """Some columns in full. The one after the last is the label."""
    inside = [i for i in positions if i < x.shape[1]]
    found = dict(zip(inside, x[:, inside].toarray().T, strict=True)) if inside else {}
    return [found[i] if i in found else np.array(rows.labels, object) for i in positions]


def _weights(column: np.ndarray) -> np.ndarray:
    if column.dtype != object:
        return column
    return np.array(
        [float(text) if re.fullmatch(_PAIR, f"0:{text}") else np.nan for text in column]
    )


def _read(file: _File, first: int, width: int, request: Request) -> Iterator[Chunk]:
    numbers: Sequence[int] = request.numbers
    everything, warned = list(numbers) == list(range(width)), False
    for rows in file.rows(with_values=True):
        x = _matrix(rows, first, width, file.where)
        if x.shape[1] > width:
            if numbers and not warned:
                message = "%s: the model has no columns past index %d, so those are not used"
                log.warning(message, file.where, width - 1 + first)
            x, warned = x[:, :width], True
        yield Chunk(
            x if everything else x[:, list(numbers)],
            [[as_text(v) for v in column.tolist()] for column in _columns(x, rows, request.texts)],
            None if request.weight is None else _weights(*_columns(x, rows, [request.weight])),
            rows.places,
            _columns(x, rows, request.kept),
        )
