"""What runs on a Dask worker. This module imports little, since a worker loads it on the thread
that also sends its heartbeats. Tasks travel sealed, and are opened and compiled on a task's thread.
"""

import io
import os
import pickle
import socket
import time
from contextlib import AbstractContextManager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import dask
from distributed import Worker, get_worker

from hisosom_cli.errors import InputError
from hisosom_cli.runs.machine.allocator import keep_freed_memory
from hisosom_cli.version import __version__

COMPILATION_TOPIC = "hisosom-compilation"
# With no dashboard to show them, Dask's own measurements only cost time.
UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


class _Sealer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A worker has a working directory of its own."""
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


class Sealed:
    """A value that neither the scheduler nor a worker's event loop unpickles."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Sealed, (self.content,)

    def __sizeof__(self) -> int:
        return len(self.content)

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.content)


def sealed(value: Any) -> Sealed:
    stream = io.BytesIO()
    _Sealer(stream).dump(value)
    return Sealed(stream.getvalue())


@cache
def _one_blas_thread() -> None:
    """More would compete with the worker's own threads, and sum in another order."""
    import numpy  # noqa: F401  (a limit reaches only what has been loaded)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)


def _announcing_compilation() -> AbstractContextManager[Any]:
    from hisosom_cli.runs.machine.compilation import on_compilation

    worker = get_worker()
    return on_compilation(cache(lambda: worker.log_event(COMPILATION_TOPIC, socket.gethostname())))


class Performed(NamedTuple):
    results: list[Any]
    refusal: InputError | None  # of the item after those; repeating it would not help
    seconds: float


def perform(version: str, folder: str, task: Sealed, items: Sealed) -> Sealed:
    """A `Performed`, for a few consecutive items."""
    worker = f"The Dask worker on {socket.gethostname()}"
    if version != __version__:
        raise InputError(f"{worker} has hisosom {__version__}. Install {version} there too.")
    if not os.access(folder, os.W_OK):
        raise InputError(
            f"{worker} cannot write to {folder}. Put the run folder and the output on a file "
            "system that all workers have under the same path."
        )
    _one_blas_thread()
    function, results, refusal, started = task.value, [], None, time.perf_counter()
    try:
        with _announcing_compilation():
            for item in items.value:
                results.append(function(item))
    except InputError as error:
        refusal = error
    return sealed(Performed(results, refusal, time.perf_counter() - started))


class OwnWorker(Worker):
    """A worker that hisosom starts for one call."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        dask.config.set(UNWATCHED)
        keep_freed_memory()
        super().__init__(*arguments, **options)

    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask would serve pages to anybody, even with its dashboard off."""

    async def handle_scheduler(self, comm: Any) -> NoReturn:
        """Without its scheduler it is of no use, and must not go on writing into the folder."""
        try:
            await self.handle_stream(comm)
        finally:
            os._exit(0)


class LocalWorker(OwnWorker):
    """It leaves the caller's streams and terminal, so that Ctrl-C reaches the caller alone."""

    def __init__(self, *arguments: Any, log: str, **options: Any) -> None:
        os.setsid()
        with Path(log).open("ab") as stream:
            for standard in 1, 2:
                os.dup2(stream.fileno(), standard)
        super().__init__(*arguments, **options)
