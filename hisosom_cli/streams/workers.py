"""Where tasks run. A task is a pure function, so that where it runs cannot change a result."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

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
        """The results, in the order of `items`. `what` names the work to whoever watches it.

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
        """Runs only a few items ahead of its reader, so that streams stay streams."""
        if self.count == 1:
            yield from map(task, items)
            return
        pool = ThreadPoolExecutor(self.count)
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(task, item))
                if len(running) > 2 * self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
