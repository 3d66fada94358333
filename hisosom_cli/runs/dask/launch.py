"""Start a Dask cluster for one call: a scheduler in this process, and local or queued workers.

A scheduler runs whatever it is sent, and other users can reach even a loopback port. So each
cluster has a TLS key of its own, in a folder that only its owner can read.
"""

import asyncio
import inspect
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from distributed import Scheduler, Security, SpecCluster
from distributed.core import Status
from distributed.deploy import ProcessInterface

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.runs.dask.remote import OwnWorker
from hisosom_cli.runs.workers import Places
from hisosom_cli.settings.dask import BATCH_SYSTEMS, Dask

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 60  # a worker that starts after its scheduler has gone gives up then
CANCEL_SECONDS = 10


class _Scheduler(Scheduler):
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask would serve pages to anybody, even with its dashboard off."""


class _LocalWorker(ProcessInterface):
    def __init__(self, scheduler: str, name: str, arguments: Sequence[str], logs: Path) -> None:
        super().__init__()
        self._command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", scheduler]
        self._command += ["--name", name, "--nthreads", "1", "--host", LOOPBACK, *arguments]
        self._command += ["--no-nanny", "--death-timeout", str(CONNECT_SECONDS)]
        self._log = logs / f"{name}.log"
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        self._log.parent.mkdir(exist_ok=True)
        with self._log.open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches us alone.
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        await super().start()

    def check(self) -> None:
        """One that cannot even start is not worth the wait. One that was killed is replaced."""
        if self._process and (self._process.poll() or 0) > 0:
            raise HisosomError(f"A local Dask worker failed. The reason is in {self._log}.")

    async def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        await super().close()


def _job_class(settings: Dask) -> Any:
    import dask_jobqueue

    return getattr(dask_jobqueue, BATCH_SYSTEMS[settings.scheduler]).job_cls


def sample_job(settings: Dask) -> Any:
    """A job that is never submitted. Making it checks the options."""
    kind, options = _job_class(settings), settings.job_options()
    known = {name for part in kind.__mro__[:-2] for name in inspect.signature(part).parameters}
    for name in options.keys() - known:
        raise InputError(
            f"dask.jobqueue.{name} is no option of {BATCH_SYSTEMS[settings.scheduler]}. "
            f"Did you mean {get_close_matches(name, known, 1, 0)[0]}?"
        )
    try:
        return kind(f"tls://{LOOPBACK}:1", name="sample", processes=1, **options)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"dask.jobqueue: {str(error).partition(', for example')[0].splitlines()[0]}. "
            "A job needs at least `cores` and `memory`, such as 4 and 8GB."
        ) from None


def _new_key(folder: Path) -> tuple[Security, list[str]]:
    """The security for this process, and the arguments that give it to a worker."""
    security = Security.temporary()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    key.touch(0o600)
    key.write_text(security.tls_worker_key)
    certificate.write_text(security.tls_worker_cert)
    named = {"--tls-key": key, "--tls-cert": certificate, "--tls-ca-file": certificate}
    return security, [str(word) for pair in named.items() for word in pair]


class Launcher:
    """Keeps `wanted` workers or jobs going. There are no nannies: a lost one is started anew."""

    def __init__(self, settings: Dask, places: Places, jobs: int) -> None:
        self._settings, self.logs = settings, places.logs.absolute()
        self._queued = settings.scheduler in BATCH_SYSTEMS
        self._started: list[Any] = []
        auto = 1 if self._queued else jobs
        self.wanted = auto if settings.workers == "auto" else settings.workers
        self.threads = self.wanted * (sample_job(settings).worker_cores if self._queued else 1)
        private = places.work / f"dask-{os.urandom(4).hex()}"
        private.mkdir(0o700, parents=True)
        security, self._arguments = _new_key(private)
        self._arguments += ["--worker-class", f"{OwnWorker.__module__}.{OwnWorker.__name__}"]
        # Dask's own limit would pause a worker for good: our tasks leave it nothing to spill.
        self._arguments += ["--no-dashboard", "--memory-limit", "0"]
        self._arguments += ["--local-directory", str(private)]
        options = {"protocol": "tls://", "port": 0, "dashboard": False, "security": security}
        options |= {"local_directory": str(private)} | self._listening()
        try:
            scheduler = {"cls": _Scheduler, "options": options}
            self.cluster = SpecCluster({}, scheduler, security=security)
        except RuntimeError as error:
            raise InputError(
                f"Dask's scheduler cannot listen ({error.__cause__}). Set dask.host to an address "
                "of this machine that the workers can reach."
            ) from None

    def _listening(self) -> dict[str, str]:
        if not self._queued:
            return {"host": LOOPBACK}
        interface = self._settings.job_options().get("interface")
        if interface and not self._settings.host:
            return {"interface": interface}
        return {"host": self._settings.host or socket.gethostname()}

    def _new_job(self, scheduler: str, name: str) -> Any:
        # dask-jobqueue pastes all these into a shell script as they are.
        options: dict[str, Any] = {"python": shlex.quote(sys.executable), "job_name": "hisosom"}
        if shlex.quote(str(self.logs)) == str(self.logs) and "%" not in str(self.logs):
            options["log_directory"] = str(self.logs)
        options |= {"death_timeout": CONNECT_SECONDS} | self._settings.job_options()
        extra = options.get("worker_extra_args", [])
        options["worker_extra_args"] = [*extra, *map(shlex.quote, self._arguments)]
        return _job_class(self._settings)(scheduler, name=name, processes=1, nanny=False, **options)

    def _new_worker(self, scheduler: str, name: str) -> Any:
        if self._queued:
            self._started.append(self._new_job(scheduler, name))
        else:
            self._started.append(_LocalWorker(scheduler, name, self._arguments, self.logs))
        return self._started[-1]

    def replenish(self) -> None:
        """Start what is missing: all at first, and later those that the scheduler has lost."""
        for worker in () if self._queued else self._started:
            worker.check()
        if len(self.cluster.workers) == self.wanted:
            return
        spec: dict[str, Callable[..., Any]] = {"cls": self._new_worker}
        self.cluster.worker_spec.update({f"worker-{n}": spec for n in range(self.wanted)})

        async def started() -> None:
            await self.cluster

        try:
            self.cluster.sync(started)
        except FileNotFoundError as error:
            raise InputError(
                f"dask.scheduler is {self._settings.scheduler}, but {error.filename} is not on "
                "PATH. Run this on a machine that can submit jobs."
            ) from None
        except (RuntimeError, ValueError) as error:
            said = " ".join(str(error).rpartition("stderr:")[2].split())
            raise HisosomError(f"A worker's job was refused: {said}. See dask.jobqueue.") from None

    def cancel(self) -> None:
        """End every worker and job at once; Dask's orderly way can outlast a job's grace."""

        async def end(worker: Any) -> None:
            async with worker.lock:  # a job that is being submitted has no id yet
                await worker.close()
                worker.job_id, worker.status = None, Status.closed

        async def end_all() -> None:
            await asyncio.gather(*map(end, self._started), return_exceptions=True)

        with suppress(TimeoutError):
            self.cluster.sync(end_all, callback_timeout=CANCEL_SECONDS)

    def close(self) -> None:
        self.cancel()
        with suppress(TimeoutError):
            self.cluster.close(CANCEL_SECONDS)
