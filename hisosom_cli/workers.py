"""Where tasks run. A task is a pure function, so that where it runs cannot change a result."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol, TypeVar

from hisosom_cli.errors import InputError

if TYPE_CHECKING:
    from hisosom_cli.settings.dask import Dask

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers(Protocol):
    count: int
    remote: bool  # tasks are pickled, and see only the file system

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results, in the order of `items`."""
        ...


def check_workers(settings: "Dask") -> None:
    """Refuse now what would fail when the first task is due, which may be hours later."""
    from hisosom_cli.settings.dask import BATCH_SYSTEMS

    if settings.scheduler == "threads":
        return
    if missing := [m for m in ("distributed", "dask_jobqueue", "cryptography") if not find_spec(m)]:
        raise InputError(
            f"dask.scheduler is {settings.scheduler}, but {missing[0]} is not installed. Run "
            "`pip install '.[dask]'` in hisosom's source folder, or give -s dask.scheduler=threads."
        )
    if settings.scheduler in BATCH_SYSTEMS:
        from hisosom_cli.runs.dask.launch import sample_job

        sample_job(settings)


class Threads:
    remote = False

    def __init__(self, count: int) -> None:
        self.count = count

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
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
