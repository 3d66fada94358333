"""Stop at once on a signal. What is on disk is safe at any moment, so nothing needs saving.

The handler only halts the main thread, and a thread of our own cleans up and exits. So nothing
waits for the running tasks, as unwinding would.
"""

import os
import signal
import threading
import time
from typing import NoReturn

from hisosom_cli.cli.logs import last_words
from hisosom_cli.errors import TryAgainError
from hisosom_cli.io.atomic import discard_unfinished

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
MOST_SECONDS = 15.0  # for cleaning up, which may wait on a disk or a batch system


def _halt(*_: object) -> NoReturn:
    time.sleep(MOST_SECONDS)
    os._exit(TryAgainError.exit_code)


def _stand_by(reader: int) -> NoReturn:
    while (number := os.read(reader, 1)[0]) not in SIGNALS:
        pass
    try:
        discard_unfinished()
        name = signal.Signals(number).name
        last_words(TryAgainError(f"Stopped by {name}. The same command goes on from here."))
    finally:
        os._exit(TryAgainError.exit_code)


def watch() -> None:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    threading.Thread(target=_stand_by, args=(reader,), daemon=True).start()
    for number in SIGNALS:
        signal.signal(number, _halt)
