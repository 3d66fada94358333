"""UTF-8 text, in pieces that end where a record ends."""

import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.files import describe, open_bytes, open_text, refusal, spooled
from hisosom_cli.io.readers.table import Hints, no_rows
from hisosom_cli.io.readers.types import STDIN, Source

MAX_LINE = 16_000_000
PIECE_CHARACTERS = 1 << 20  # Arrow parses fastest while a piece stays in the cache
_HEAD_CHARACTERS = 1 << 17
_HEAD_LINES = 12  # at least, however long they are
_QUOTED_LINES = 1000  # a quote that stays open for longer is taken to be a stray one


class Piece(NamedTuple):
    line: int  # the number of its first line, from 1
    text: str  # whole lines, each with its end
    breaks: int = 0  # how many they are


def skipped_lines(skip: Sequence[str | int]) -> list[range]:
    """Read `data.skip`, whose items are like 1, "3-10" or "1,3-10"."""
    spans = []
    for item in filter(None, re.sub(r"\s", "", ",".join(map(str, skip))).split(",")):
        match = re.fullmatch(r"([1-9][0-9]{0,17})(?:-([0-9]{1,18}))?", item)
        if not match or not (span := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise refusal(f"data.skip has {shown(item)}. Give lines from 1, or ranges like 3-10.")
        spans.append(span)
    return spans


class Lines:
    """A text file, in which the lines of `data.skip` are blank.

    Its first lines are kept as the `head`, so that a pipe can be judged and then read. They
    reach at least as far as the pattern `until`.
    """

    def __init__(
        self, path: Path, source: Source, hints: Hints, stack: ExitStack, until: str = ""
    ) -> None:
        self.where, self.skipped = describe(path), skipped_lines(source.skip)
        self._path, self._pipe = path, None
        if path == STDIN or not path.is_file():
            raw = sys.stdin.buffer if path == STDIN else stack.enter_context(open_bytes(path))
            if hints.rereads:
                self._path = Path(spooled(raw, stack).name)
            else:
                self._pipe = io.TextIOWrapper(raw, "utf-8-sig")
                stack.callback(self._pipe.detach)  # or it would close standard input
        with self._open() as stream:
            self.head, self._taken = self._read(stream, 1, _HEAD_CHARACTERS)
            enough = re.compile(rf"(?:\n*+.++){{{_HEAD_LINES}}}").match
            while not enough(self.head) or not re.search(until, self.head):
                size = max(1, len(self.head) // 4)
                text, taken = self._read(stream, self.head.count("\n") + 1, size)
                self.head, self._taken = self.head + text, self._taken + taken
                if not taken:
                    break
        if not self.head.strip() and "\t" not in self.head:
            raise no_rows(f"{self.where} is empty, and")

    def _open(self) -> "IO[str] | nullcontext[IO[str]]":
        return nullcontext(self._pipe) if self._pipe else open_text(self._path)

    def _read(self, stream: IO[str], line: int, size: int) -> tuple[str, int]:
        """Read whole lines of about `size` characters. Return them, and the characters taken."""
        text, ends = stream.read(size), [stream.readline(MAX_LINE + 1)]
        quotes = ends[0].count('"') + (text.count('"') if '"' in text else 0)
        while quotes % 2 and len(ends) < _QUOTED_LINES:
            ends.append(stream.readline(MAX_LINE + 1))
            quotes += ends[-1].count('"')
        if max(map(len, ends)) > MAX_LINE:
            raise InputError(
                f"{self.where}, line {line + text.count(chr(10))}: longer than the limit of "
                f"{MAX_LINE:,} characters. Write one sample a line, or use NPY or HDF5."
            )
        if "\0" in (text := "".join([text, *ends])):  # as UTF-16 has
            raise UnicodeDecodeError("utf-8", b"\0", 0, 1, "a NUL")
        taken, text = len(text), text if text[-1:] in ("", "\n") else text + "\n"
        if any(span.stop > line for span in self.skipped):
            lines = enumerate(text.split("\n"), line)
            text = "\n".join("" if any(n in s for s in self.skipped) else t for n, t in lines)
        return text, taken

    def pieces(self, start: int = 1, size: int = 0, *, look: bool = False) -> Iterator[Piece]:
        """Yield the text from line `start` on. A mere `look` at a pipe gets only its head."""
        text = "".join(self.head.split("\n", start - 1)[start - 1 :])
        yield Piece(start, text, text.count("\n"))
        if look and self._pipe:
            return
        with self._open() as stream:
            stream.read(0 if self._pipe else self._taken)
            line = self.head.count("\n") + 1
            while text := self._read(stream, line, size or PIECE_CHARACTERS)[0]:
                yield (piece := Piece(line, text, text.count("\n")))
                line += piece.breaks
