"""Keep our work off the main thread, which is the only one on which Python runs signal handlers.

A handler's exception is not safe in other people's code. It crashes the process while numba
converts a kernel's result, NumPy can turn it into a TypeError, and callbacks swallow it. Nor does a
handler run during a kernel. So the main thread hands each call to a thread of ours, and waits where
Ctrl-C reaches it at once. The abandoned call stops at its next step.
"""

import atexit
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
WAKE_SECONDS = 0.1  # a signal does not end a wait that begins just after it, or any on Windows


class _Call(SimpleQueue[Any]):
    """What a call sends to the main thread: any warnings, and then its result and its error."""

    abandoned = False

    def run(self, function: Callable[[], Any]) -> None:
        _current.set(self)
        try:
            self.put((function(), None))
        except BaseException as error:
            self.put((None, error))

    def wait(self) -> Any:
        while True:
            try:
                return self.get(timeout=WAKE_SECONDS)
            except Empty:
                continue


_current: ContextVar[_Call | None] = ContextVar("call", default=None)


def _serve(tasks: SimpleQueue[Any]) -> None:
    while task := tasks.get():
        task()
        del task  # nothing is held between calls


@cache
def _server(process: int) -> tuple[threading.Thread, SimpleQueue[Any]]:
    """Start the thread, once in each process, since a fork leaves it behind."""
    tasks: SimpleQueue[Any] = SimpleQueue()
    thread = threading.Thread(target=_serve, args=(tasks,), name="hisosom", daemon=True)
    thread.start()
    return thread, tasks


def _hand_over(function: Callable[[], Result]) -> Result:
    (thread, tasks), call = _server(os.getpid()), _Call()
    try:
        tasks.put(partial(copy_context().run, call.run, function))
        while isinstance(reply := call.wait(), str):
            warn(reply)
    except BaseException:
        call.abandoned = True
        _server.cache_clear()  # the next call must not wait for this one
        tasks.put(None)
        atexit.register(thread.join)  # C++ libraries abort if Python ends under them
        raise
    if reply[1]:
        raise reply[1]
    return reply[0]


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function one that no signal can harm, and that Ctrl-C leaves at once."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if _current.get():
            stop_if_abandoned()
        elif threading.get_ident() == threading.main_thread().ident:
            return _hand_over(partial(function, *arguments, **keywords))
        return function(*arguments, **keywords)

    return call


def stop_if_abandoned() -> None:
    """End the work of a call that nobody waits for any more."""
    if (call := _current.get()) and call.abandoned:
        raise KeyboardInterrupt


def warn(text: str) -> None:
    """Raise a warning in the name of the first caller outside this package."""
    if call := _current.get():
        return call.put(text)
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals["__name__"].startswith(("hisosom_cli", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    return warnings.warn(text, stacklevel=depth)
