"""Where tasks run. A task is a pure function, so that where it runs cannot change a result."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, Protocol, TypeVar

from hisosom_cli.interrupts import stop_if_abandoned

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers(Protocol):
    remote: bool  # tasks are pickled, and see only the file system

    @property
    def count(self) -> int:
        """How many tasks run at once."""

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        """Yield the results, in the order of `items`. `what` names the work to whoever watches it.

        A remote worker gets `task` once, so bind large arguments to it with `functools.partial`.
        """
        ...


class Threads:
    remote = False

    def __init__(self, count: int) -> None:
        self.count = count

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        """Run only a few items ahead of the reader, so that streams stay streams."""
        waiting = iter(items)
        first = deque(islice(waiting, min(2, self.count)))
        items = chain((first.popleft() for _ in range(len(first))), waiting)
        if len(first) < 2:  # a pool would only cost time
            yield from map(task, items)
            return
        pool = ThreadPoolExecutor(self.count)
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                stop_if_abandoned()
                running.append(pool.submit(task, item))
                if len(running) > 2 * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(
                wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True
            )


@contextmanager
def meanwhile(task: Callable[[], Result], wanted: bool) -> Iterator[Future[Result] | None]:
    """If it is `wanted`, run a task on a thread of its own during the block, which waits for it."""
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(task) if wanted else None


_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), set[object]()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (a limit reaches only what has been loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread. Its own would compete with ours, and sum in another order.

    The limit is the whole process's, so it lasts until the last of several threads has left.
    """
    user = object()
    try:
        with _blas_lock:
            if not _blas_users:
                _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
            _blas_users.add(user)
        yield
    finally:
        with _blas_lock:
            _blas_users.discard(user)
            if not _blas_users:
                _blas_limit.close()
