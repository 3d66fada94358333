"""Stop within seconds on a signal. What is on disk is safe at any moment, so nothing is saved."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from hisosom_cli.cli.logs import log
from hisosom_cli.errors import TryAgainError
from hisosom_cli.store.atomic import discard_unfinished

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
GRACE_SECONDS = 3.0
_leaving = threading.Lock()


class Stopped(BaseException):
    """Not an Exception, so that no library swallows it."""


def leave(number: int) -> NoReturn:
    with _leaving:
        log.disabled = True  # other threads may still run, and trip over what is removed
        discard_unfinished()
        code = TryAgainError.exit_code
        name = signal.Signals(number).name
        log.getChild("signals").error(
            "Stopped by %s. The same command goes on from here.", name, extra={"exit_code": code}
        )
        os._exit(code)


@contextmanager
def watched() -> Iterator[list[int]]:
    """End the process if a signal arrives in the block. Yields a list for the signal's number.

    The main thread is unwound first. Python runs no handler while that thread is in a kernel, so
    a second thread ends the process if the first has not in time.
    """
    received: list[int] = []
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:
            # What it interrupts may complain from a destructor or a library's callback.
            sys.unraisablehook = lambda _: None
            raise Stopped

    def stand_by() -> None:
        while (number := os.read(reader, 1)[0]) not in SIGNALS:
            pass
        time.sleep(GRACE_SECONDS)
        leave(number)

    threading.Thread(target=stand_by, daemon=True).start()
    with suppress(Stopped):
        for number in SIGNALS:
            signal.signal(number, unwind)
        yield received
        for number in SIGNALS:
            signal.signal(number, lambda *_: None)  # the work is over, and its exit code stands
    if received:
        leave(received[0])
