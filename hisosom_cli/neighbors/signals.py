"""Keep kernels off the main thread, which is the only one on which Python runs signal handlers.

A handler runs at Python's first chance, which can be while numba converts a kernel's result, and an
exception there crashes the process. Nor does it run during a kernel or LLVM's compiling. So the
main thread hands each call to a thread of ours, and waits where Ctrl-C reaches it at once.
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any


def _serve(calls: SimpleQueue[Any]) -> None:
    while True:
        _answer(*calls.get())  # nothing is held between calls


def _answer(
    function: Callable[..., Any], arguments: tuple[Any, ...], reply: SimpleQueue[Any]
) -> None:
    try:
        reply.put((function(*arguments), None))
    except BaseException as error:
        reply.put((None, error))


@cache
def _calls(process: int) -> SimpleQueue[Any]:
    """Start the thread, once in each process, since a fork leaves it behind."""
    calls: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_serve, args=(calls,), name="hisosom-kernels", daemon=True).start()
    return calls


def call_off_main_thread(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Return `function(*arguments)`. An interrupted call ends in the background."""
    if threading.get_ident() != threading.main_thread().ident:
        return function(*arguments)
    reply: SimpleQueue[Any] = SimpleQueue()
    _calls(os.getpid()).put((function, arguments, reply))
    result, error = reply.get()
    if error:
        raise error
    return result
