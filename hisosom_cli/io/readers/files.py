"""Open a file's bytes, and turn the failures of doing so into messages."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.types import STDIN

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


def spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy a compressed stream to disk, since each backward seek would unpack it afresh."""
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def open_seekable(path: Path, stack: ExitStack) -> IO[bytes]:
    stream = stack.enter_context(open_bytes(path))
    return spooled(stream, stack) if is_gzip(path) else stream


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
