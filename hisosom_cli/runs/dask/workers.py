"""`Workers` on dask.distributed. Dask schedules the tasks and repeats those of a lost worker."""

import json
import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from hisosom_cli.errors import HisosomError, InputError, TryAgainError
from hisosom_cli.io.atomic import even_if_stopped
from hisosom_cli.runs.dask.launch import Launcher
from hisosom_cli.runs.dask.remote import (
    COMPILATION_TOPIC,
    UNWATCHED,
    Performed,
    Sealed,
    perform,
    sealed,
)
from hisosom_cli.runs.machine.compilation import COMPILING
from hisosom_cli.runs.progress import log
from hisosom_cli.settings.dask import Dask
from hisosom_cli.streams.workers import Item, Result
from hisosom_cli.version import __version__

POLL_SECONDS = 0.25
CHECK_SECONDS = 1.0
AHEAD = 3  # tasks submitted for each thread; results wait on the workers until they are read
SMALL_TASK_BYTES = 1 << 17  # these travel with each item, which leaves Dask free to place it
RETRIES = 2  # for a shared file system's passing faults
# Each of Dask's tasks costs the scheduler milliseconds, so quick items are sent several at a time.
BUNDLE_SECONDS = 2.0
LAST_BUNDLE_SECONDS = 0.25  # towards the end they shrink to this, so that all workers end together
BUNDLE_BYTES = 1 << 22  # of items, or of results
_OWN_CLUSTER = UNWATCHED | {
    "distributed.deploy.lost-worker-timeout": "1s",
    "distributed.scheduler.allowed-failures": 5,
    "distributed.scheduler.work-stealing-interval": "500ms",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.client.scheduler-info-interval": "60s",
}


class DaskWorkers:
    remote = True

    def __init__(
        self, client: Client, launcher: Launcher | None, settings: Dask, folder: Path
    ) -> None:
        self._client, self._launcher, self._settings = client, launcher, settings
        self._folder = str(folder.absolute())
        present = self._await_workers()
        self.count = launcher.threads if launcher else present

    def _await_workers(self) -> int:
        """The workers' threads, as soon as there is one."""
        deadline, told = time.monotonic() + self._settings.wait, False
        while True:
            if self._launcher:
                self._launcher.replenish()
            if threads := self._threads():
                return threads
            if time.monotonic() > deadline:
                raise self._no_workers()
            if not told:
                log.info("waiting up to %g s for a Dask worker", self._settings.wait)
                told = True
            with suppress(OSError):  # a timeout, or a loss that the next round reports
                self._client.wait_for_workers(1, CHECK_SECONDS)

    def _threads(self) -> int:
        with suppress(OSError):
            if self._client.status == "running":
                return sum(self._client.nthreads().values())
        raise self._lost()

    def _no_workers(self) -> TryAgainError:
        remedy = f"Start some for {self._settings.scheduler}"
        if self._launcher:
            queue = "the queue and " if self._settings.is_queued else ""
            remedy = f"Look at {queue}the workers' logs in {self._launcher.logs}"
        return TryAgainError(
            f"There was no Dask worker for {self._settings.wait:g} s. {remedy}, or raise "
            "dask.wait, and repeat the command; finished work is kept."
        )

    def _lost(self) -> TryAgainError:
        return TryAgainError(
            f"The Dask scheduler ({self._settings.scheduler}) was lost. Repeat the command; "
            "finished work is kept."
        )

    def _explained(self, error: BaseException) -> BaseException:
        """A task's failure. Our own errors and the system's come back as they were raised."""
        if isinstance(error, KilledWorker):
            return HisosomError(
                "One task's Dask worker died each time that it ran, most likely for lack of "
                "memory. Give the workers more, and repeat the command; finished work is kept."
            )
        if isinstance(error, ModuleNotFoundError) or "deserialization" in str(error):
            return InputError(
                f"The Dask cluster ({self._settings.scheduler}) cannot load our tasks. Start its "
                f"scheduler and workers in an environment with hisosom {__version__}."
            )
        return error

    def _result(self, future: Future) -> Any:
        """Every wait is short: the workers may all go, even after the task is done."""
        patience = CHECK_SECONDS
        while True:
            if self._launcher:
                self._launcher.replenish()
            try:
                if (error := future.exception(CHECK_SECONDS)) is None:
                    patience *= 2  # a large result needs its time to arrive
                    return future.result(patience)
            except TimeoutError:
                self._await_workers()
            except (CancelledError, CommClosedError):
                raise self._lost() from None
            else:
                raise self._explained(error)

    def _sent(self, task: Sealed) -> Sealed | Future:
        """Dask copies a future to each worker once. Unlike scattered data, it survives a loss."""
        if len(task.content) < SMALL_TASK_BYTES:
            return task
        return self._client.submit(Sealed, task.content, pure=False)

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        shared = __version__, self._folder, self._sent(sealed(task))
        if not self._launcher:  # somebody else's cluster may have grown
            self.count = max(self.count, self._threads())
        left, waiting, size = len(items) if isinstance(items, Sized) else 0, iter(items), 1
        running: deque[tuple[Future, int]] = deque()
        ahead = self.count  # until it is known how long an item takes
        while True:
            while len(running) < ahead and (bundle := list(islice(waiting, size))):
                if self._client.status != "running":
                    raise self._lost()
                sent, left = sealed(bundle), left - len(bundle)
                future = self._client.submit(perform, *shared, sent, pure=False, retries=RETRIES)
                running.append((future, len(sent.content)))
            if not running:
                return
            future, item_bytes = running.popleft()
            answer = self._result(future)
            done: Performed = answer.value
            yield from done.results
            if done.refusal:
                raise done.refusal
            share, ahead = -(-left // self.count), AHEAD * self.count
            size = _bundle_size(done, max(item_bytes, len(answer.content)), share)


def _bundle_size(last: Performed, size: int, share: int) -> int:
    """From the `last` one and its `size` in bytes. `share` items are left for each worker."""
    pace = len(last.results) / max(last.seconds, 1e-9)
    wanted = max(share // 2, min(share, pace * LAST_BUNDLE_SECONDS))
    return max(1, int(min(wanted, pace * BUNDLE_SECONDS, len(last.results) * BUNDLE_BYTES / size)))


def _address(settings: Dask) -> str:
    """Dask itself would wait for a scheduler file for ever."""
    if not settings.scheduler.endswith(".json"):
        return settings.scheduler
    deadline = time.monotonic() + settings.wait
    while time.monotonic() < deadline:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return str(json.loads(Path(settings.scheduler).read_bytes())["address"])
        time.sleep(POLL_SECONDS)
    raise TryAgainError(
        f"{settings.scheduler} named no Dask scheduler within {settings.wait:g} s. Start one with "
        "--scheduler-file, or raise dask.wait."
    )


def _connected(settings: Dask) -> Client:
    address = _address(settings)
    log.info("connecting to the Dask scheduler at %s", address)
    try:
        return Client(address, timeout=settings.wait, set_as_default=False)
    except OSError:
        raise TryAgainError(
            f"No Dask scheduler answered at {address} within {settings.wait:g} s. Start it, "
            "correct dask.scheduler, or raise dask.wait."
        ) from None
    except (TypeError, RuntimeError) as error:  # Dask's answers to TLS that is not set up
        raise InputError(f"dask.scheduler: {error}. Set up TLS in Dask's own config.") from None


def _silence() -> None:
    """Dask logs each lost connection with a traceback. What matters reaches us as an error."""
    for name in "distributed", "dask_jobqueue", "tornado", "asyncio":
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    for name in logging.root.manager.loggerDict.copy():
        if name.startswith(("distributed.", "tornado.")):
            logging.getLogger(name).handlers.clear()
            logging.getLogger(name).propagate = True
    warnings.filterwarnings("ignore", module="distributed|dask_jobqueue")


@contextmanager
def open_cluster(settings: Dask, work: Path, logs: Path, jobs: int) -> Iterator[DaskWorkers]:
    """An existing cluster is left running; one that is started here ends with the block."""
    _silence()
    with ExitStack() as stack:
        launcher = None
        if settings.scheduler == "local" or settings.is_queued:
            stack.enter_context(dask.config.set(_OWN_CLUSTER))
            launcher = Launcher(settings, work, logs, jobs)
            stack.enter_context(even_if_stopped(launcher.cancel))
            stack.callback(launcher.close)
            log.info("starting %d Dask workers (%s)", launcher.wanted, settings.scheduler)
            client = Client(launcher.cluster, set_as_default=False)
        else:
            client = _connected(settings)
        stack.callback(client.close)
        announce = cache(lambda host: log.info("the workers on %s are %s", host, COMPILING))
        client.subscribe_topic(COMPILATION_TOPIC, lambda event: announce(event[1]))
        yield DaskWorkers(client, launcher, settings, work)
