"""Stop within seconds on a signal. All that is on disk is safe at any moment, so nothing is saved."""

import os
import signal
import threading
import time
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
        discard_unfinished()
        code = TryAgainError.exit_code
        name = signal.Signals(number).name
        log.error(
            "Stopped by %s. The same command goes on from here.", name, extra={"exit_code": code}
        )
        os._exit(code)


def watch() -> list[int]:
    """Unwind the main thread on a signal. Returns a list that the signal's number is put into.

    Python runs no handler while that thread is in a kernel, so a second thread ends the process
    if the first has not in time.
    """
    received: list[int] = []
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:
            raise Stopped

    def stand_by() -> None:
        while (number := os.read(reader, 1)[0]) not in SIGNALS:
            pass
        time.sleep(GRACE_SECONDS)
        leave(number)

    for number in SIGNALS:
        signal.signal(number, unwind)
    threading.Thread(target=stand_by, daemon=True).start()
    return received
