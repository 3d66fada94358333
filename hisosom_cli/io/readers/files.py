"""Open a file's bytes, and turn the failures of doing so into messages."""

import gzip
import io
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.io.atomic import even_if_stopped
from hisosom_cli.io.readers.types import STDIN

PIECE_BYTES = 1 << 20

# The libraries report a damaged file with any of these.
_DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, RuntimeError, ArithmeticError),
    *(SyntaxError, SystemError, zlib.error, zipfile.BadZipFile),
)
_SETTINGS = (
    *("data.key", "data.header", "data.skip", "data.transpose", "data.delimiter", "data.decimal"),
    *("data.columns", "data.exclude", "data.label", "data.id", "data.weight", "data.missing"),
    *("data.categorical", "data.compensate", "data.latitude_weight", "data.path", "known="),
)


def refusal(message: str) -> InputError:
    """Make the error for a message whose remedies are settings, and list those in it."""
    return InputError(message, *(name for name in _SETTINGS if f" {name}" in message))


def describe(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def ending(path: Path) -> str:
    return (path.with_suffix("") if is_gzip(path) else path).suffix.lower()


def check_file(path: Path) -> None:
    if path != STDIN and not path.exists():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Give a file with at least one row of numbers.")


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if is_gzip(path) else path.open("rb")


def open_text(path: Path) -> IO[str]:
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig")


def folder_values(folder: Path) -> dict[str, str | None]:
    """Read the innermost folders that are named like year=2020, outermost first."""
    inner = re.search(r"(?:(?:^|/)[^/=]+=[^/]*)*$", folder.as_posix())
    pairs = re.findall(r"([^/=]+)=([^/]*)", inner[0] if inner else "")
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def tenx_files(path: Path) -> list[Path]:
    """Find the genes and the barcodes that 10x puts beside a matrix.mtx, or else nothing."""
    stem, is_matrix, _ = path.name.rpartition("matrix.mtx")
    found = [
        [path.with_name(f"{stem}{name}.tsv{end}") for name in names for end in (".gz", "")]
        for names in ([("features", "genes"), ("barcodes",)] if is_matrix else [])
    ]
    files = [next(filter(Path.is_file, candidates), None) for candidates in found]
    return [file for file in files if file and all(files)]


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


def temporary_file(stack: ExitStack) -> IO[bytes]:
    """Make a file that goes with `stack`, and that `append` writes to."""
    with writing_temporary():
        file = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    stack.enter_context(even_if_stopped(partial(os.unlink, file.name)))
    return file


def append(file: IO[bytes], data: Any) -> int:
    """Add bytes, or an array of them, to a temporary file, and return where they start."""
    with writing_temporary(), Path(file.name).open("ab") as end:
        end.write(data)
        return end.tell() - len(data)


def spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Copy a pipe or a compressed stream, in which one cannot jump about."""
    copy = temporary_file(stack)
    while piece := stream.read(PIECE_BYTES):
        append(copy, piece)
    return copy


def named_file(path: Path, stack: ExitStack) -> Path:
    """Give `path` itself, or an unpacked copy if it is gzipped."""
    return (
        Path(spooled(stack.enter_context(open_bytes(path)), stack).name) if is_gzip(path) else path
    )


@contextmanager
def explained(where: str, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"{where} is not UTF-8 text (it holds the byte 0x{error.object[error.start]:02x}). "
            "Save text as UTF-8 ('CSV UTF-8' in a spreadsheet). If it is a binary file, give it "
            "its format's ending, or export it as .csv or .parquet."
        ) from error
    except PermissionError as error:
        raise InputError(f"{where}: permission denied. Make the file readable.") from error
    except _DAMAGE + others as error:
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(
            f"{where} is damaged, cut short or not what its ending says ({detail}). "
            "Copy or export it again."
        ) from error
