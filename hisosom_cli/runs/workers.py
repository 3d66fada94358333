"""The workers of a call: checked before the work, started by it, and showing their progress."""

from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.runs.progress import tracked
from hisosom_cli.streams.workers import Item, Result, Workers

if TYPE_CHECKING:
    from hisosom_cli.settings.dask import Dask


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


class Places(NamedTuple):
    """Folders that the caller and its Dask workers see under the same path."""

    work: Path  # exists, and lasts as long as the call
    logs: Path


class OnDemand(ExitStack):
    """Dask workers that start with the first task. Closing ends them, until the next."""

    remote = True

    def __init__(self, settings: "Dask", jobs: int, places: Callable[[], Places]) -> None:
        super().__init__()
        self._settings, self._jobs, self._places = settings, jobs, places
        self._cluster: Workers | None = None

    def _started(self) -> Workers:
        if self._cluster is None:
            check_workers(self._settings)
            from hisosom_cli.runs.dask.workers import opened

            self._cluster = self.enter_context(opened(self._settings, self._places(), self._jobs))
            self.callback(setattr, self, "_cluster", None)
        return self._cluster

    @property
    def count(self) -> int:
        return self._started().count

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        if not isinstance(items, Sized) or len(items):
            yield from self._started().map(task, items)


class WithProgress:
    def __init__(self, workers: Workers) -> None:
        self._workers, self.remote = workers, workers.remote

    @property
    def count(self) -> int:
        return self._workers.count

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        results = self._workers.map(task, items)
        total = len(items) if isinstance(items, Sized) else None
        return tracked(results, what, total) if what else results
