"""NumPy's .npz format: a zip file of .npy files, each streamed."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.files import explained, open_seekable
from hisosom_cli.io.readers.table import Chunk, Hints, Request, Table
from hisosom_cli.io.readers.typed.npy import stored_npy, unpacked
from hisosom_cli.io.readers.types import Source


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    arrays = {}
    with explained(str(path), zipfile.BadZipFile):
        archive = stack.enter_context(zipfile.ZipFile(open_seekable(path, stack)))
        for name in archive.namelist():
            if name.endswith(".npy"):
                stream = stack.enter_context(archive.open(name))
                arrays[name.removesuffix(".npy")] = stored_npy(stream, unpacked(stream, stack))
        table = array_table(str(path), arrays, source, hints)
    unguarded = table.read

    def read(request: Request) -> Iterator[Chunk]:
        with explained(str(path), zipfile.BadZipFile):
            yield from unguarded(request)

    table.read = read
    return table
