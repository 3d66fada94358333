"""MAT versions 5 to 7, after MathWorks' "MAT-File Format".

SciPy loads a variable whole, and cannot list a file that holds a string or a table. So the
variables' headers are read here and their numbers are streamed; text is left to SciPy.
"""

import math
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from io import SEEK_END, BytesIO
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from hisosom_cli.io.readers.bands import raw_array
from hisosom_cli.io.readers.files import PIECE_BYTES, append, explained, temporary_file
from hisosom_cli.io.readers.stored import Stored, as_texts, cut, reversed_axes
from hisosom_cli.io.readers.typed.matlab.classes import NUMERIC, unread

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_STORAGE = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_STORAGE |= {12: "i8", 13: "u8"}
_CLASSES = dict(enumerate(("cell", "struct", "object", "char", "sparse", "double", "single"), 1))
_CLASSES |= dict(enumerate(("int8", "uint8", "int16", "uint16", "int32", "uint32"), 8))
_CLASSES |= {14: "int64", 15: "uint64", 16: "function", 17: "opaque"}
_COMPLEX, _LOGICAL = 0x800, 0x200
_VARIABLE_HEAD = 4096  # bytes, which hold any variable's class, shape and name


class _Element(NamedTuple):
    kind: int
    start: int  # of its data
    size: int


@dataclass(frozen=True)
class _Bytes:
    """Where a variable's elements are. `head` has at least its header, and `whole()` all of it."""

    order: str
    head: IO[bytes]
    whole: Callable[[], IO[bytes]]

    def elements(self, start: int, stop: int) -> Iterator[_Element]:
        while start + 8 <= stop:
            kind, size = struct.unpack(f"{self.order}II", self.read(_Element(0, start, 8)))
            if kind >> 16:  # up to four bytes are stored inside the tag
                yield _Element(kind & 0xFFFF, start + 4, kind >> 16)
                start += 8
            else:
                yield _Element(kind, start + 8, size)
                start += 8 + size + (0 if kind == _COMPRESSED else -size % 8)

    def inside(self, matrix: _Element) -> Iterator[_Element]:
        return self.elements(matrix.start, matrix.start + matrix.size)

    def read(self, element: _Element) -> bytes:
        self.head.seek(element.start)
        return self.head.read(element.size)

    def integers(self, element: _Element) -> list[int]:
        return np.frombuffer(self.read(element), f"{self.order}i4").tolist()

    def unpacked(self) -> "_Bytes":
        return replace(self, head=self.whole())

    def array(self, element: _Element, shape: tuple[int, ...], dtype: str = "") -> Stored:
        stored = np.dtype(self.order + (dtype or _STORAGE[element.kind]))
        if math.prod(shape) * stored.itemsize > element.size:
            raise EOFError("a variable has fewer values than its shape")
        return raw_array(lambda _: self.whole(), element.start, shape, stored)


def _inflated(stream: IO[bytes], element: _Element, piece: int) -> Iterator[bytes]:
    inflater, at, stop = zlib.decompressobj(), element.start, element.start + element.size
    while not inflater.eof:
        if not (packed := inflater.unconsumed_tail):
            stream.seek(at)
            packed = stream.read(min(piece, stop - at))
            at += len(packed)
        if not (data := inflater.decompress(packed, piece)) and not packed:
            return  # MATLAB can omit the stream's end; a short variable is noticed when read
        if data:
            yield data


def _compressed(file: _Bytes, element: _Element, stack: ExitStack) -> _Bytes:
    @cache
    def whole() -> IO[bytes]:
        copy = temporary_file(stack)
        for data in _inflated(file.head, element, PIECE_BYTES):
            append(copy, data)
        return copy

    head = b"".join(islice(_inflated(file.head, element, _VARIABLE_HEAD), 2))
    return _Bytes(file.order, BytesIO(head), whole)


class _Variable:
    def __init__(self, place: _Bytes, matrix: _Element) -> None:
        self.place, self.matrix = place, matrix
        first, second, third = islice(place.inside(matrix), 3)
        self.flags = place.integers(first)[0]
        self.kind = _CLASSES.get(self.flags & 0xFF, "unknown")
        self.shape: tuple[int, ...] = ()
        if self.kind == "opaque":  # it has its name, a type system and its class, and no shape
            *_, kind = islice(place.inside(matrix), 4)
            self.kind, third = place.read(kind).decode("latin1"), second
        else:
            self.shape = tuple(place.integers(second))
        self.name = place.read(third).decode("latin1")
        self.kind = "complex" if self.flags & _COMPLEX else self.kind

    def body(self, place: _Bytes) -> Iterator[_Element]:
        return islice(place.inside(self.matrix), 3, None)

    def dense(self) -> Stored:
        """MATLAB may store doubles in a smaller type that holds them all."""
        raw = reversed_axes(self.place.array(next(self.body(self.place)), self.shape[::-1]))
        return replace(raw, dtype=np.dtype(NUMERIC[self.kind]))

    def sparse(self, stack: ExitStack) -> Stored:
        from hisosom_cli.io.readers.typed.sparse import Compressed, compressed

        place, (height, width) = self.place.unpacked(), self.shape
        rows, starts, values = islice(self.body(place), 3)
        indptr = place.array(starts, (width + 1,))
        count = int(indptr.take(False, width, width + 1)[0])
        # MATLAB tags a logical's bytes as doubles.
        bytewise = self.flags & _LOGICAL and values.size < 8 * count
        data = place.array(values, (count,), "u1" if bytewise else "")
        data = replace(data, dtype=np.dtype("u1" if self.flags & _LOGICAL else float))
        parts = Compressed(data, place.array(rows, (count,)), indptr)
        return compressed(parts, (height, width), stack, by_rows=False)

    def fields(self) -> Iterator[tuple[str, "_Variable"]]:
        place = self.place.unpacked()
        width, names, *members = self.body(place)
        padded = np.frombuffer(place.read(names), f"S{place.integers(width)[0]}")
        for name, member in zip(padded.tolist(), members, strict=True):
            if member.size:
                yield name.partition(b"\0")[0].decode("latin1"), _Variable(place, member)


def _variables(stream: IO[bytes], stack: ExitStack) -> Iterator[_Variable]:
    stream.seek(_HEADER_BYTES - 2)
    file = _Bytes("<" if stream.read(2) == b"IM" else ">", stream, lambda: stream)
    size = stream.seek(0, SEEK_END)
    for element in file.elements(_HEADER_BYTES, size):
        if element.start + element.size > size or element.kind not in (_MATRIX, _COMPRESSED):
            raise EOFError("a variable is not whole")
        place = _compressed(file, element, stack) if element.kind == _COMPRESSED else file
        matrix = element if place is file else next(place.elements(0, 8))
        if matrix.size and (variable := _Variable(place, matrix)).name:
            yield variable


def _load_texts(stream: IO[bytes], where: str, path: str) -> np.ndarray:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    name, *fields = path.split("/")
    with explained(where, MatReadError, TypeError, IndexError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the objects that it passes over
        array = loadmat(stream, variable_names=[name])[name]
    for field in fields:
        array = array[field].item()
    texts = [" ".join(as_texts(np.ravel(cell))).rstrip() for cell in array.flat]
    return np.array(texts, object).reshape(array.shape)


def arrays_in(
    stream: IO[bytes], where: str, wanted: Sequence[str], stack: ExitStack
) -> dict[str, Stored]:
    """Each variable, and the fields of a struct as `name/field`.

    A compressed struct must be unpacked to list it, so that is done only if it is `wanted`, or
    if nothing is.
    """
    arrays: dict[str, Stored] = {}

    def add(path: str, variable: _Variable) -> None:
        kind, shape = variable.kind, variable.shape
        if kind in NUMERIC and 0 not in shape:
            arrays[path] = variable.dense()
        elif kind == "sparse" and (not wanted or path in wanted):
            arrays[path] = variable.sparse(stack)
        elif kind in ("char", "cell"):
            texts: Any = cache(partial(_load_texts, stream, where, path))
            shape = shape[:-1] if kind == "char" else shape
            arrays[path] = Stored(shape, np.dtype(object), lambda *span: cut(texts(), *span))
        elif kind == "struct" and shape == (1, 1) and _is_needed(path, wanted):
            for name, member in variable.fields():
                add(f"{path}/{name}", member)
        else:
            arrays[path] = unread(shape, f"empty {kind}" if 0 in shape else kind)

    with explained(where, struct.error, IndexError, TypeError, StopIteration):
        for variable in _variables(stream, stack):
            add(variable.name, variable)
    return arrays


def _is_needed(path: str, wanted: Sequence[str]) -> bool:
    return not wanted or any(f"{key}/".startswith(f"{path}/") for key in wanted)
