"""The digest of the training files, and the check that these were the bytes that were read."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import xxhash

from hisosom_cli.errors import InputError, TryAgainError
from hisosom_cli.io.artifact import digest_of
from hisosom_cli.io.readers import formats
from hisosom_cli.io.readers.files import check_file, describe, explained
from hisosom_cli.streams.workers import Threads, Workers

CONTENT = "the data's content"  # the key of the digest among what data.h5 depends on
Stamp = tuple[int, ...]  # any write to a file changes it, even one that is undone
Files = Callable[[], Sequence[Path]]  # lists them anew, since a pattern may come to match others


def _stamp(path: Path) -> Stamp:
    with explained(str(path)):
        check_file(path)
        if not path.is_file():
            raise InputError(f"Training reads its data twice, so save {describe(path)} to a file.")
        with path.open("rb") as stream:  # opening makes NFS ask the server
            status = os.fstat(stream.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamps(files: Files) -> list[tuple[Path, Stamp]]:
    return [(path, _stamp(path)) for path in formats.source_files(files())]


def file_digest(path: Path) -> str:
    with explained(str(path)), path.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


@dataclass(frozen=True)
class Content:
    """The training files, as they were when they were hashed."""

    files: Files
    stamps: list[tuple[Path, Stamp]]  # taken before the hashing
    digests: dict[Path, str]

    @property
    def digest(self) -> str:
        return digest_of([self.digests[path] for path, _ in self.stamps])

    def check_unchanged(self) -> None:
        now: list[tuple[Path, Stamp]] = []
        with suppress(InputError):
            now = _stamps(self.files)
        if now != self.stamps:
            changed = sorted(set(now) ^ set(self.stamps)) or now
            raise TryAgainError(
                f"{changed[0][0]} changed while it was read. Repeat the command once it is whole."
            )


class Contents:
    """Hashes each version of a file once, however many runs of a sweep read it."""

    def __init__(self) -> None:
        self._digests: dict[tuple[Path, Stamp], str] = {}

    def of(self, files: Files, workers_for: Callable[[int], Workers]) -> Content:
        """Hash the files. `workers_for` chooses who hashes that many bytes."""
        stamps = _stamps(files)
        if new := [file for file in dict.fromkeys(stamps) if file not in self._digests]:
            workers = workers_for(sum(stamp[1] for _, stamp in new))
            digests = workers.map(file_digest, [path for path, _ in new], "hashing")
            try:
                self._digests.update(zip(new, digests, strict=True))
            except InputError:
                Content(files, stamps, {}).check_unchanged()  # a file that is being replaced
                raise
        return Content(files, stamps, {file[0]: self._digests[file] for file in stamps})


def content_digest(paths: Sequence[Path]) -> str:
    return Contents().of(lambda: paths, lambda _: Threads(1)).digest
