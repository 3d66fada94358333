"""Text in pieces that end where a record ends."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.files import PIECE_BYTES, append, describe, open_bytes, temporary_file
from hisosom_cli.io.readers.types import STDIN

MAX_LINE = 16_000_000
PIECE_CHARACTERS = 1 << 20  # Arrow parses fastest while a piece stays in the cache
_SAMPLE_CHARACTERS = 1 << 17
_SAMPLE_LINES = 12
_QUOTED_LINES = 1000  # a quote that stays open for longer is taken to be a stray one

Opener = Callable[[], AbstractContextManager[IO[str]]]


class Piece(NamedTuple):
    line: int  # the number of its first line, from 1
    text: str
    breaks: int  # how many line ends it holds


def decoded(raw: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(raw, encoding="utf-8-sig")


def open_text(path: Path) -> IO[str]:
    return decoded(open_bytes(path))


class Lines:
    """A text file. Its first lines are kept, so that a pipe can be judged and then read."""

    def __init__(self, opener: Opener, where: str, *, once: bool = False) -> None:
        self.where, self.once, self._opener = where, once, opener
        self.quoting = True  # whether a quoted cell may run over several lines
        with opener() as stream:
            self.sample = self._piece(stream, 1, _SAMPLE_CHARACTERS).text
            while (line := self.sample.count("\n") + 1) < _SAMPLE_LINES:
                if not (more := self._piece(stream, line, 1).text):
                    break
                self.sample += more
        self._after_sample, self._skipped = line, 0 if once else len(self.sample)

    @classmethod
    def open(cls, path: Path, stack: ExitStack) -> "Lines":
        if path != STDIN and path.is_file():
            return cls(partial(open_text, path), describe(path))
        raw = sys.stdin.buffer if path == STDIN else stack.enter_context(open_bytes(path))
        stream = io.TextIOWrapper(raw, encoding="utf-8-sig")
        stack.callback(stream.detach)  # or it would close standard input when collected
        return cls(lambda: nullcontext(stream), describe(path), once=True)

    def save_pipe(self, stack: ExitStack) -> None:
        """Copy the rest of a pipe to a temporary file, so that it can be read again."""
        if not self.once:
            return
        copy = temporary_file(stack, named=True)
        with self._opener() as stream:
            while text := stream.read(PIECE_BYTES):
                append(copy, text.encode())
        self.once, self._opener = False, partial(open_text, Path(copy.name))

    def head(self, start: int) -> Piece:
        """The sample from line `start` on."""
        parts = self.sample.split("\n", start - 1)
        text = parts[-1] if len(parts) == start else ""
        return Piece(start, text, text.count("\n"))

    def pieces(self, start: int, size: int = PIECE_CHARACTERS) -> Iterator[Piece]:
        """The text from line `start` on, about `size` characters at a time."""
        if (head := self.head(start)).text:
            yield head
        with self._opener() as stream:
            stream.read(self._skipped)
            line = self._after_sample
            while (piece := self._piece(stream, line, size)).text:
                yield piece
                line += piece.breaks

    def _rest_of_line(self, stream: IO[str], line: int, before: str) -> str:
        rest = stream.readline(MAX_LINE + 1)
        if len(rest) > MAX_LINE:
            line += before.count("\n")
            raise InputError(
                f"{self.where}, line {line}: longer than the limit of {MAX_LINE:,} characters. "
                "Write one sample a line, or use NPY or HDF5."
            )
        return rest

    def _piece(self, stream: IO[str], line: int, size: int) -> Piece:
        text = stream.read(size)
        text += self._rest_of_line(stream, line, text) if text else ""
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{self.where}, line {line}: a NUL byte, so this is not UTF-8 text. Save it as "
                "UTF-8 ('CSV UTF-8' in a spreadsheet), or give it its format's ending."
            )
        if self.quoting and '"' in text and text.count('"') % 2:
            more: list[str] = []
            while len(more) < _QUOTED_LINES and not (more and more[-1].count('"') % 2):
                more.append(self._rest_of_line(stream, line, text))
            text += "".join(more)
        return Piece(line, text, text.count("\n"))
