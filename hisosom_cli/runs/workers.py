"""The workers of a call: checked before the work, started by it, and showing their progress."""

import os
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterable, Sized
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import temporary_folder
from hisosom_cli.runs.progress import tracked
from hisosom_cli.streams.workers import Item, Result, Threads, Workers

if TYPE_CHECKING:
    from hisosom_cli.settings.dask import Dask


def check_workers(settings: "Dask") -> None:
    """Refuse now what would fail when the first task is due, which may be hours later."""
    if settings.scheduler == "threads":
        return
    if missing := [m for m in ("distributed", "dask_jobqueue", "cryptography") if not find_spec(m)]:
        raise InputError(
            f"dask.scheduler is {settings.scheduler}, but {missing[0]} is not installed. Run "
            "`pip install '.[dask]'` in hisosom's source folder, or give -s dask.scheduler=threads."
        )
    if settings.is_queued:
        from hisosom_cli.runs.dask.launch import sample_job

        sample_job(settings)


class WithProgress:
    def __init__(self, workers: Workers) -> None:
        self._workers, self.remote = workers, workers.remote

    @property
    def count(self) -> int:
        return self._workers.count

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        total = len(items) if isinstance(items, Sized) else None
        if total != 0:  # no cluster is started for nothing
            results = self._workers.map(task, items)
            yield from tracked(results, what, total) if what else results


class WorkerPool(ExitStack):
    """Threads, and the Dask clusters of a call. Closing it ends those, until their next task."""

    def __init__(self, jobs: int, places: list[Path]) -> None:
        """A cluster's files go into the first of the `places` that can be written."""
        super().__init__()
        self._jobs, self._places = jobs, [*places, Path.cwd(), Path(tempfile.gettempdir())]
        self._logs: Path | None = None
        self._clusters: dict[str, Workers] = {}  # by their settings

    def within(self, work: Path, logs: Path) -> Self:
        """Use the folders of a locked run, whose next holder clears `work` after a kill."""
        self._places, self._logs = [work], logs / "dask-logs"
        return self

    def workers(self, settings: "Dask | None") -> Workers:
        threads = settings is None or settings.scheduler == "threads"
        return WithProgress(Threads(self._jobs) if threads else _OnDemand(self.start, settings))

    def start(self, settings: "Dask") -> Workers:
        """Return the cluster of these settings, which is started unless it is running."""
        if (key := repr(settings)) not in self._clusters:
            check_workers(settings)
            from hisosom_cli.runs.dask.workers import open_cluster

            parent = next(path for path in self._places if self._logs or os.access(path, os.W_OK))
            work, logs = self.enter_context(temporary_folder(parent)), self._logs
            if not (logs := logs or parent / "dask-logs").exists() and not self._logs:
                # Outside a run folder they are kept only to explain a failure.
                self.push(lambda failure, *_: None if failure else shutil.rmtree(logs, True))
            self._clusters[key] = self.enter_context(open_cluster(settings, work, logs, self._jobs))
            self.callback(self._clusters.pop, key)
        return self._clusters[key]


class _OnDemand:
    """Dask's workers, which start with the first task."""

    remote = True

    def __init__(self, start: Callable[[Any], Workers], settings: "Dask | None") -> None:
        self._cluster = partial(start, settings)

    @property
    def count(self) -> int:
        return self._cluster().count

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        return self._cluster().map(task, items)
