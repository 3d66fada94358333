"""Read rows in bounded memory from storage that is laid out by columns or in tall chunks."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import IO, Any

import numpy as np

from hisosom_cli.io.readers.files import append, temporary_file
from hisosom_cli.io.readers.stored import Stored

BAND_BYTES = 32 << 20  # the most that a reader holds in order to serve several blocks

Rows = Callable[[int, int], Any]  # (start, stop) -> those rows


def in_bands(load: Callable[[int, int], Rows], length: int, height: int) -> Rows:
    """Serve any range from bands of `height` rows, of which the last one loaded is kept."""
    band = lru_cache(maxsize=1)(lambda top: load(top, min(top + height, length)))

    def rows(start: int, stop: int) -> Any:
        pieces = [
            band(top)(max(start - top, 0), min(stop, top + height) - top)
            for top in range(start - start % height, stop, height)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    return rows


def _fill(stream: Any, offset: int, out: np.ndarray) -> None:
    stream.seek(offset)
    if stream.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:
        raise EOFError("the array ends early")


def raw_array(
    stream: Callable[[bool], IO[bytes]], offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> Stored:
    """Describe a C-ordered array at `offset`. `stream(True)` must be cheap to jump about in."""

    def columns(start: int, stop: int) -> Rows:
        band = np.empty((*shape[:-1], stop - start), dtype)
        for index, run in enumerate(band.reshape(-1, stop - start)):
            _fill(stream(True), offset + (index * shape[-1] + start) * dtype.itemsize, run)
        return lambda first, last: band.T[first:last]

    height = BAND_BYTES // 2 // max(1, math.prod(shape[:-1]) * dtype.itemsize)  # two may be held
    turned = in_bands(columns, shape[-1] if shape else 0, max(1, height))

    def take(last: bool, start: int, stop: int) -> np.ndarray:
        if last and len(shape) > 1:
            return turned(start, stop).T
        block = np.empty((stop - start, *shape[1:]), dtype)
        _fill(stream(False), offset + start * math.prod(shape[1:]) * dtype.itemsize, block)
        return block

    return Stored(shape, dtype, take)


def spilled(file: IO[bytes], blocks: Iterable[np.ndarray]) -> Stored:
    """Write consecutive blocks of rows to a temporary file, to be read back in other ranges."""
    written = [(append(file, b.ravel().view(np.uint8)), len(b), b[:0].copy()) for b in blocks]
    offset, _, like = written[0]
    return raw_array(
        lambda _: file, offset, (sum(w[1] for w in written), *like.shape[1:]), like.dtype
    )


def chunked_rows(
    read: Callable[[tuple[slice, ...]], np.ndarray],
    shape: tuple[int, ...],
    chunks: Sequence[int] | None,
    itemsize: int,
    axis: int,
    stack: ExitStack,
) -> Rows:
    """Ranges of one axis of a chunked array, with that axis first.

    The library's cache holds BAND_BYTES. Where the chunks that one row crosses are more than
    that, each block would unpack them all again, so they are unpacked once into a temporary file.
    """

    def tile(spans: dict[int, slice]) -> np.ndarray:
        index = tuple(spans.get(each, slice(None)) for each in range(len(shape)))
        return np.moveaxis(read(index), axis, 0)

    height = min(chunks[axis], shape[axis]) if chunks else 0
    band_bytes = height * math.prod(shape) // max(1, shape[axis]) * itemsize
    if not chunks or len(shape) == 1 or height == 1 or band_bytes <= BAND_BYTES:
        return lambda start, stop: tile({axis: slice(start, stop)})
    across, files = 0 if axis else 1, stack.enter_context(ExitStack())
    # Tiles of whole chunks, a small part of a band, since unpacking to floats multiplies them.
    width = (
        max(1, shape[across] * BAND_BYTES // 16 // band_bytes // chunks[across]) * chunks[across]
    )

    def load(start: int, stop: int) -> Rows:
        files.close()
        file = temporary_file(files)
        spans = (slice(left, left + width) for left in range(0, shape[across], width))
        tiles = (tile({axis: slice(start, stop), across: span}) for span in spans)
        panels = [spilled(file, [values]) for values in tiles]
        return lambda *span: np.concatenate([panel.take(False, *span) for panel in panels], 1)

    return in_bands(load, shape[axis], height)
