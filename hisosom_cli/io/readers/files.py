"""Open a file's bytes, and turn the failures of doing so into messages."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any, cast

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.io.atomic import even_if_stopped
from hisosom_cli.io.readers.types import STDIN

PIECE_BYTES = 1 << 20
_SMALL_COPY = 16 << 20  # bytes; little beside the interpreter's own memory

# The libraries report a damaged file with any of these.
_DAMAGE = (OSError, EOFError, ValueError, KeyError, RuntimeError, zlib.error)


def describe(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def ending(path: Path) -> str:
    return (path.with_suffix("") if is_gzip(path) else path).suffix.lower()


def check_file(path: Path) -> None:
    if path == STDIN:
        return
    if not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the data file inside it.")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Give a file with at least one row of numbers.")


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzip(path) else path.open("rb")


@contextmanager
def writing_temporary() -> Iterator[None]:
    """Blame the temporary folder, and not the user's file, for a failure inside the block."""
    try:
        yield
    except OSError as error:
        folder = tempfile.tempdir or os.environ.get("TMPDIR", "")
        raise HisosomError(
            f"The temporary folder {folder} cannot take an unpacked copy of the input "
            f"({error.strerror}). Free some space there, or set TMPDIR to another folder."
        ) from error


def temporary_file(stack: ExitStack, *, named: bool = False) -> IO[bytes]:
    """A file that goes with `stack`. Unless it is `named`, a small one stays in memory."""
    with writing_temporary():
        file: IO[bytes] = (
            tempfile.NamedTemporaryFile()  # noqa: SIM115
            if named
            else tempfile.SpooledTemporaryFile(_SMALL_COPY)  # noqa: SIM115
        )

    @stack.callback
    def close() -> None:
        with suppress(OSError):  # closing repeats a write that has failed, and been reported
            file.close()

    if named:
        stack.enter_context(even_if_stopped(partial(os.unlink, file.name)))
    return file


def append(file: IO[bytes], data: Any) -> int:
    """Add bytes or a C-ordered array to a temporary file, and return where they start."""
    with writing_temporary():
        offset = file.seek(0, os.SEEK_END)
        file.write(data)
        file.flush()
    return offset


def spooled(stream: IO[bytes], stack: ExitStack, *, named: bool = False) -> IO[bytes]:
    """Copy a compressed stream, since each backward seek would unpack it afresh."""
    copy = temporary_file(stack, named=named)
    while piece := stream.read(PIECE_BYTES):
        append(copy, piece)
    copy.seek(0)
    return copy


def open_seekable(path: Path, stack: ExitStack) -> IO[bytes]:
    stream = stack.enter_context(open_bytes(path))
    return spooled(stream, stack) if is_gzip(path) else stream


def named_file(path: Path, stack: ExitStack) -> Path:
    """For a library that opens files by name: `path`, or an unpacked copy if it is gzipped."""
    if not is_gzip(path):
        return path
    with open_bytes(path) as stream:
        return Path(spooled(stream, stack, named=True).name)


def needs(module: str, extra: str, where: str) -> Any:
    """Import the library of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{where} needs the {module} library, which is missing. Install it with "
            f"pip install '.[{extra}]' in hisosom's source folder."
        ) from error


def damaged(where: str, error: Exception) -> InputError:
    detail = " ".join(str(error).split())[:200] or type(error).__name__
    return InputError(
        f"{where} is damaged, cut short or not what its ending says ({detail}). "
        "Copy or export it again."
    )


@contextmanager
def explained(where: str, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{where} is not UTF-8 text (it holds the byte 0x{error.object[error.start]:02x}). "
            "Save it as UTF-8 ('CSV UTF-8' in a spreadsheet), or give it its format's ending."
        ) from error
    except PermissionError as error:
        raise InputError(f"{where}: permission denied. Make the file readable.") from error
    except _DAMAGE + others as error:
        raise damaged(where, error) from error
