"""The decorators of all compiled code, and the folder where it is cached.

numba's own cache misses a change to a function that a kernel calls from another file, and fails
where nothing is writable. So each module is cached under a digest of all the source it imports.
"""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
import xxhash
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from (hisosom_cli[\w.]+) import", re.MULTILINE)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_njit: Any = numba.njit  # numba's annotations know neither these options nor its settings
_config: Any = numba.config


@cache
def cache_folder() -> Path | None:
    """The first usable folder of those that docs/batch.md lists."""
    chosen = os.environ.get("HISOSOM_CACHE_DIR")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    for folder in (chosen, _PACKAGE / "__pycache__" / "kernels", Path(home, "hisosom")):
        if folder and (chosen or Path(folder).is_absolute()) and _writable(Path(folder)):
            return Path(folder).absolute()
    # Cached code is run, so a folder in a shared place must be ours alone.
    shared = Path(tempfile.gettempdir(), f"hisosom-cache-{os.getuid()}")
    if _writable(shared, 0o700):
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return shared
    return None


def _writable(folder: Path, mode: int = 0o777) -> bool:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)


@cache
def _digest(module: str) -> str:
    path = _PACKAGE.parent.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imported = "".join(_digest(name.decode()) for name in _IMPORT.findall(source))
    return xxhash.xxh3_64_hexdigest(source + imported.encode())


class _Cache(FunctionCache):
    """Loads without importing the compiler's half of numba, and is never a reason to fail."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (OSError, EOFError, UnpicklingError):
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = _njit(**_OPTIONS)(function)
    if folder := cache_folder():
        before = _config.CACHE_DIR
        _config.CACHE_DIR = str(folder / _digest(function.__module__))
        try:
            compiled._cache = _Cache(function)
        finally:
            _config.CACHE_DIR = before
    return compiled


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels may call; having no Python wrapper halves the work."""
    return _njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def leaf(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `inner` for hot helpers that allocate nothing: inlined, with no reference counting."""
    return _njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)(function)


def summing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `leaf` whose sums may be split over vector lanes. NaN still behaves as NaN."""
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return _njit(no_cpython_wrapper=True, forceinline=True, _nrt=False, **options)(function)


def on_first_compile(callback: Callable[[], None]) -> None:
    """Call `callback` once, if and when something has to be compiled."""
    waiting = [callback]

    class Listener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            if waiting:
                waiting.pop()()

        def on_end(self, _: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())
