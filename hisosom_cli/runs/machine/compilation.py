"""Say when a command stops to compile kernels, and hold that to the memory limit too."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from numba.core import event

from hisosom_cli.runs.machine.resources import COMPILER_BYTES, Resources
from hisosom_cli.runs.progress import log

COMPILING = "compiling kernels, once for this version and CPU; `hisosom compile` does all ahead"


class _Listener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, _: event.Event) -> None:
        self._callback()

    def on_end(self, _: event.Event) -> None:
        pass


def on_compilation(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Call `callback` before each kernel that is compiled inside the block."""
    return event.install_listener("numba:compile", _Listener(callback))


@cache
def announce_compilation() -> None:
    """Say it once in each call."""
    log.info(COMPILING)


def announcing_compilation(resources: Resources) -> AbstractContextManager[Any]:
    announce_compilation.cache_clear()

    def check() -> None:
        """Each time, since the compiler keeps much of what it has used."""
        remedy = "Run `hisosom compile` first, without this limit"
        resources.require(COMPILER_BYTES, "Compiling kernels", remedy)
        announce_compilation()

    return on_compilation(check)
