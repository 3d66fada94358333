"""A result as a folder of Parquet parts, which workers can write side by side."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PosixPath

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import even_if_stopped, temporary_folder

MARK = "_hisosom"  # Parquet readers pass over names that start with an underscore
_PART = re.compile(r"part-[0-9]{5,}\.parquet")


class PartsFolder(PosixPath):
    """An output that the user named with a slash at its end."""


def part_name(shard: int) -> str:
    return f"part-{shard:05}.parquet"


def check_parts(path: Path) -> None:
    """Refuse to replace anything but an empty folder or an earlier result."""
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file, so it cannot hold parts. Name another output.")
    others = {item.name for item in path.iterdir() if not _PART.fullmatch(item.name)}
    if others != {MARK} and any(path.iterdir()):
        raise InputError(f"{path} holds files that are not a result of ours. Name a new folder.")


@contextmanager
def replacing_parts(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. It takes the place of `path` if the block ends without an error."""
    path = Path(path).resolve()
    # A folder cannot replace another at once. The old one steps aside under a name that no cleaning
    # removes, and comes back if the call is stopped before the new one is in place.
    old = path.with_name(f".{path.name[:200]}.hisosom-replaced")

    def settle() -> None:
        if old.exists() and not path.exists():
            old.rename(path)
        shutil.rmtree(old, ignore_errors=True)

    settle()
    with temporary_folder(path.parent) as work, even_if_stopped(settle):
        (new := work / "new").mkdir()
        (new / MARK).touch()
        yield new
        check_parts(path)
        try:
            if path.exists():
                new.chmod(path.stat().st_mode)
                path.rename(old)
            new.rename(path)
        finally:
            settle()
