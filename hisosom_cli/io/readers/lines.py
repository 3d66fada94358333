"""Text in pieces that end where a record ends."""

import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.files import describe, open_bytes
from hisosom_cli.io.readers.types import STDIN

MAX_LINE = 16_000_000
_SAMPLE_CHARACTERS = 1 << 17
_SAMPLE_LINES = 12
_QUOTED_LINES = 1000  # a quote that stays open for longer is taken to be a stray one


class Lines:
    """A text file. Its first lines are kept, so that a pipe can be judged and then read."""

    def __init__(self, stream: IO[str], where: str) -> None:
        self.where, self._stream = where, stream
        self._line = 1
        self.sample = self._piece(_SAMPLE_CHARACTERS)
        while self._line < _SAMPLE_LINES and (more := self._piece(1)):
            self.sample += more
        self._after_sample = self._line
        self._resume = stream.tell() if stream.seekable() else None

    @classmethod
    def open(cls, path: Path, stack: ExitStack) -> "Lines":
        raw = sys.stdin.buffer if path == STDIN else stack.enter_context(open_bytes(path))
        stream = io.TextIOWrapper(raw, encoding="utf-8-sig")
        stack.callback(stream.detach)  # or it would close standard input when collected
        return cls(stream, describe(path))

    def pieces(self, start: int, size: int) -> Iterator[tuple[int, str]]:
        """Yield (first line's number, text) from line `start` on, `size` characters at a time."""
        if self._resume is not None:
            self._stream.seek(self._resume)
        self._line = self._after_sample
        head = self.sample.split("\n", start - 1)
        if len(head) == start and head[-1]:
            yield start, head[-1]
        while True:
            line = self._line
            if not (text := self._piece(size)):
                return
            yield line, text

    def _rest_of_line(self, before: str) -> str:
        rest = self._stream.readline(MAX_LINE + 1)
        if len(rest) > MAX_LINE:
            line = self._line + before.count("\n")
            raise InputError(
                f"{self.where}, line {line}: longer than the limit of {MAX_LINE:,} characters. "
                "Write one sample a line, or use NPY or HDF5."
            )
        return rest

    def _piece(self, size: int) -> str:
        text = self._stream.read(size)
        text += self._rest_of_line(text) if text else ""
        if "\0" in text:
            line = self._line + text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{self.where}, line {line}: a NUL byte, so this is not UTF-8 text. Save it as "
                "UTF-8 ('CSV UTF-8' in a spreadsheet), or give it its format's ending."
            )
        if '"' in text and text.count('"') % 2:
            more: list[str] = []
            while len(more) < _QUOTED_LINES and not (more and more[-1].count('"') % 2):
                more.append(self._rest_of_line(text))
            text += "".join(more)
        self._line += text.count("\n")
        return text
