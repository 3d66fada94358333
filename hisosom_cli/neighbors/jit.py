"""The decorators of all compiled code, and the folder where it is cached.

A kernel's machine code includes the `leaf` functions and the constants that it uses, and relies on
what its other callees return. So it is cached under a digest of its whole package, and of all the
packages that this one may import. Every compiled function must be defined at a module's top level.
"""

import os
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import xxhash

from hisosom_cli.neighbors.numba_internals import cache_in, compile_lazily, target_name

# Each package that has kernels, and those that it builds on. import-linter holds them to this.
KERNEL_PACKAGES = {
    "neighbors": (),
    "datasets": ("neighbors",),
    "isosom": ("neighbors",),
    "preprocess": ("neighbors", "streams"),
    "hierarchy": ("isosom", "streams"),
    "analysis": ("hierarchy", "preprocess"),
}
_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _own_folders() -> list[Path]:
    """Return the first three cache folders that docs/batch.md lists, which need not exist."""
    chosen = os.environ.get("HISOSOM_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    usual = _PACKAGE / "__pycache__" / "kernels", Path(home, "hisosom")
    return ([Path(chosen).absolute()] if chosen else []) + [f for f in usual if f.is_absolute()]


@cache
def cache_folder() -> Path | None:
    """Return the first cache folder that can be written."""
    for folder in filter(_writable, _own_folders()):
        return folder
    # Cached code is run, so a folder in a shared place must be ours alone.
    shared = Path(tempfile.gettempdir(), f"hisosom-cache-{os.getuid()}")
    if _writable(shared, 0o700):
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return shared
    return None


def _writable(folder: Path, mode: int = 0o777) -> bool:
    """Create a folder if need be, and tell whether files can be written in it."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


@cache
def source_digest(package: str) -> str:
    """Hash every source file of a package, and of the packages that it builds on."""
    hasher = xxhash.xxh3_64("".join(map(source_digest, KERNEL_PACKAGES.get(package, ()))).encode())
    for path in sorted((_PACKAGE / package).rglob("*.py")):
        hasher.update(bytes(path.relative_to(_PACKAGE)) + path.read_bytes())
    return hasher.hexdigest()


@cache
def package_folders(package: str) -> list[Path]:
    """Return where a package's machine code may be. The last is written, if any can be.

    Those before it are read-only, as in an image.
    """
    written = cache_folder()
    folders = [*takewhile(lambda folder: folder != written, _own_folders()), written]
    name = Path(target_name(), f"{package}-{source_digest(package)}")
    return [folder / name for folder in folders if folder and package in KERNEL_PACKAGES]


def _cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function when it is first called, and cache it in its package's folder."""
    compiled = compile_lazily(function, **options, **_OPTIONS)
    package, _, module = function.__module__.removeprefix("hisosom_cli.").partition(".")
    if folders := package_folders(package):
        cache_in(compiled, *(folder / f"{module}.{function.__qualname__}" for folder in folders))
    return compiled


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return _cached(function, for_python=True)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels may call; having no Python wrapper halves the work."""
    return _cached(function, for_python=False)


def outlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an `inner` function that allocates nothing, so its calls count no references."""
    return _cached(function, for_python=False, allocates=False)


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a hot helper that allocates nothing. It is inlined into the kernels that call it."""
    return compile_lazily(function, for_python=False, allocates=False, forceinline=True, **_OPTIONS)


def summing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `leaf` whose sums may be split over vector lanes. NaN still behaves as NaN."""
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return compile_lazily(function, for_python=False, allocates=False, forceinline=True, **options)
