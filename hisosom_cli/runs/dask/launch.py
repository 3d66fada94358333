"""Start a Dask cluster for one call: a scheduler in this process, and local or queued workers.

A scheduler runs whatever it is sent, and other users can reach even a loopback port. So each
cluster has a TLS key of its own, in a folder that only its owner can read.
"""

import asyncio
import inspect
import os
import shlex
import socket
import sys
from contextlib import suppress
from difflib import get_close_matches
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler, Security, SpecCluster
from distributed.core import Status
from distributed.deploy.subprocess import SubprocessWorker

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.runs.dask.remote import LocalWorker, OwnWorker
from hisosom_cli.settings.dask import BATCH_SYSTEMS, Dask

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 60  # a worker that starts after its scheduler has gone gives up then
CANCEL_SECONDS = 10


class _Scheduler(Scheduler):
    def start_http_server(self, *_: Any, **__: Any) -> None:
        """Dask would serve pages to anybody, even with its dashboard off."""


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


def _job_option(settings: Dask, name: str) -> Any:
    """From dask.jobqueue, or else from the site's jobqueue.yaml."""
    options = settings.job_options()
    section = options.get("config_name", _job_class(settings).default_config_name())
    return options.get(name, dask.config.get(f"jobqueue.{section}.{name}", None))


def _new_key(folder: Path) -> dict[str, str]:
    """The TLS files of every party, by the names of `Security`'s arguments."""
    made = Security.temporary()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    key.touch(0o600)
    key.write_text(made.tls_worker_key)
    certificate.write_text(made.tls_worker_cert)
    files = {"tls_ca_file": str(certificate)}
    for role in "client", "scheduler", "worker":
        files |= {f"tls_{role}_key": str(key), f"tls_{role}_cert": str(certificate)}
    return files


def _is_loopback(host: str) -> bool:
    with suppress(OSError):  # a name that leads nowhere is reported when the scheduler starts
        return ip_address(socket.gethostbyname(host)).is_loopback
    return False


def _class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


class Launcher:
    """Keeps `wanted` workers or jobs going. There are no nannies: a lost one is started anew."""

    def __init__(self, settings: Dask, work: Path, logs: Path, jobs: int) -> None:
        self._settings, self.logs = settings, logs.absolute()
        self._queued = settings.is_queued
        self._started: list[Any] = []
        auto = 1 if self._queued else jobs
        self.wanted = auto if settings.workers == "auto" else settings.workers
        self.threads = self.wanted * (sample_job(settings).worker_cores if self._queued else 1)
        self._private = work / f"dask-{os.urandom(4).hex()}"
        self._private.mkdir(0o700, parents=True)
        self._tls = _new_key(self._private)
        security = Security(require_encryption=True, **self._tls)
        options = {"port": 0, "local_directory": str(self._private)} | self._listening()
        options |= {"protocol": "tls://", "dashboard": False, "security": security}
        try:
            scheduler = {"cls": _Scheduler, "options": options}
            self.cluster = SpecCluster({}, scheduler, security=security, scheduler_sync_interval=60)
        except RuntimeError as error:
            raise InputError(
                f"Dask's scheduler cannot listen ({error.__cause__}). Set dask.host to an address "
                "of this machine that the workers can reach."
            ) from None

    def _listening(self) -> dict[str, Any]:
        if not self._queued:
            return {"host": LOOPBACK}
        site = dict(_job_option(self._settings, "scheduler_options") or {})
        options = {key: site[key] for key in ("port", "contact_address") if key in site}
        host = self._settings.host or site.get("host")
        interface = site.get("interface") or _job_option(self._settings, "interface")
        if interface and not host:
            return options | {"interface": interface}
        if not host and _is_loopback(host := socket.gethostname()):
            raise InputError(
                f"This machine's name, {host}, leads to its loopback address, where jobs on other "
                "machines cannot reach it. Set dask.host to its address, or name its network in "
                "dask.jobqueue.interface."
            )
        return options | {"host": host}

    def _new_job(self, scheduler: str, name: str) -> Any:
        """dask-jobqueue pastes all of these into a shell script as they are."""
        fallbacks = {"python": sys.executable, "local_directory": str(self._private)}
        if shlex.quote(str(self.logs)) == str(self.logs) and "%" not in str(self.logs):
            fallbacks["log_directory"] = str(self.logs)
        options = self._settings.job_options()
        for key, value in fallbacks.items():
            options[key] = _job_option(self._settings, key) or shlex.quote(value)
        if _job_option(self._settings, "name") == "dask-worker":  # dask-jobqueue's own default
            options.setdefault("job_name", "hisosom")
        ours = ["--worker-class", _class_name(OwnWorker), "--no-dashboard", "--memory-limit", "0"]
        ours += ["--tls-key", self._tls["tls_worker_key"], "--tls-cert", self._tls["tls_ca_file"]]
        ours += ["--tls-ca-file", self._tls["tls_ca_file"]]
        theirs = _job_option(self._settings, "worker_extra_args") or ()
        options["worker_extra_args"] = [*theirs, *map(shlex.quote, ours)]
        return _job_class(self._settings)(scheduler, name=name, processes=1, nanny=False, **options)

    def _new_process(self, scheduler: str, name: str) -> SubprocessWorker:
        # It imports what we do, and nothing from the working directory.
        os.environ.update(PYTHONPATH=os.pathsep.join(sys.path), PYTHONSAFEPATH="1")
        self.logs.mkdir(exist_ok=True)
        options = {
            "name": name,
            "nthreads": 1,
            "host": LOOPBACK,
            "memory_limit": 0,  # Dask's would pause it for good: our tasks leave nothing to spill
            "death_timeout": CONNECT_SECONDS,
            "local_directory": str(self._private),
            "security": {"require_encryption": True} | self._tls,
            "log": str(self.logs / f"{name}.log"),
        }
        return SubprocessWorker(scheduler, _class_name(LocalWorker), name, options)

    def _new_worker(self, scheduler: str, name: str) -> Any:
        self._started.append(
            (self._new_job if self._queued else self._new_process)(scheduler, name)
        )
        return self._started[-1]

    def replenish(self) -> None:
        """Start what is missing: all at first, and later those that the scheduler has lost."""
        for worker in () if self._queued else self._started:
            # One that cannot even start is not worth the wait. One that was killed is replaced.
            if (process := worker.process) and (process.returncode or 0) > 0:
                log = worker.worker_kwargs["log"]
                raise HisosomError(f"A local Dask worker failed. The reason is above, or in {log}.")
        if len(self.cluster.workers) == self.wanted:
            return
        spec = {"cls": self._new_worker}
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
