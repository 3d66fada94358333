"""The workers of a command: checked before the work, and showing their progress."""

from collections.abc import Callable, Generator, Iterable, Sized
from importlib.util import find_spec
from typing import TYPE_CHECKING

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


class WithProgress:
    def __init__(self, workers: Workers) -> None:
        self._workers, self.count, self.remote = workers, workers.count, workers.remote

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], what: str = ""
    ) -> Generator[Result, None, None]:
        results = self._workers.map(task, items)
        total = len(items) if isinstance(items, Sized) else None
        return tracked(results, what, total) if what else results
