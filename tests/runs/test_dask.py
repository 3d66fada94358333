"""Real Dask clusters, all on loopback."""

# ruff: noqa: F811  (fixtures are imported)

import errno
import json
import operator
import os
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster

from hisosom_cli.errors import InputError, TryAgainError
from hisosom_cli.runs import workers
from hisosom_cli.runs.dask import launch, remote
from hisosom_cli.runs.dask import workers as cluster
from hisosom_cli.settings import load
from hisosom_cli.settings.dask import Dask
from support.accidents import fatal_once
from support.batch import (  # noqa: F401
    ENVIRONMENT,
    TRAIN,
    assert_same_run,
    at_write,
    call,
    litter,
    started,
    unbroken,
    until,
)
from support.calls import PROJECT
from support.references import sheet
from support.runs import write_csv

A = Path("a")
LOCAL = "-s", "dask.scheduler=local"
QUEUED = "-s", "dask={scheduler: slurm, host: 127.0.0.1, jobqueue: {cores: 2, memory: 1GB}}"


@pytest.fixture(autouse=True)
def workers_find_us(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    monkeypatch.setenv("PYTHONSAFEPATH", "")  # so that what the launcher sets is undone


def own_workers(parent=None):
    children = psutil.Process(parent).children()
    return [p for p in children if "--spec" in p.cmdline()]


def listening(process):
    return [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]


def test_workers_give_the_threaded_results_though_some_are_killed(cli, monkeypatch):
    def with_accidents(self, task, items, what=""):
        if self.remote and what in victims:
            task = partial(fatal_once, Path(what).absolute(), task)
        return plain_map(self, task, items, what)

    def watch(self, task, items):
        if not seen:
            until(lambda: len(self._client.nthreads()) == 2)
            seen.extend(map(listening, [psutil.Process(), *own_workers()]))
            with pytest.raises(OSError):  # whoever lacks the key is not served
                Client(self._client.scheduler.address.replace("tls:", "tcp:"), timeout=0.5)
        return dask_map(self, task, items)

    def work(name, *settings):
        sizes = "-s", "train.nodes=8", "-s", "refine.nodes=[4]", "-d", "shard-*.csv"
        asked = "query", "-i", "shard-0.csv", "-i", "shard-2.csv", "-o", f"{name}/answers.h5"
        return cli("-r", name, *sizes, *settings, *TRAIN, *asked)

    for n in range(3):
        x, y = sheet(400, n).T
        write_csv(f"shard-{n}.csv", id=[f"{n}-{i}" for i in range(400)], x=x, y=y, label=x > n)
    threaded, victims = work("threads"), ("reading", "level-2: maps", "query")
    seen, plain_map, dask_map = [], workers.WithProgress.map, cluster.DaskWorkers.map
    monkeypatch.setattr(workers.WithProgress, "map", with_accidents)
    monkeypatch.setattr(cluster.DaskWorkers, "map", watch)
    done = work("a", *LOCAL, "-s", "dask.workers=2")
    assert done.out == threaded.out and done.err.count("starting 2 Dask workers") == 1
    assert len({Path(what).readlink() for what in victims}) == len(victims)
    assert_same_run(A, Path("threads"), ["data", "graph", "level-2", "model", "answers"])
    assert [[port.ip for port in ports] for ports in seen] == [["127.0.0.1"]] * 3  # and no HTTP
    assert not own_workers() and not litter(A)
    # With nothing to train, and for a query that does not ask for them, none are started.
    assert "Dask" not in cli("-r", A, *TRAIN).err + cli("-r", A, "query", "-i", "shard-0.csv").err


def test_a_sweep_starts_one_cluster(cli):
    sweep = "-s", "sweep.seed=[0,1]", "-s", "data.generate={name: roll_a, n_samples: 300}"
    log = cli("-r", "s", "-j", 1, *LOCAL, *sweep, "sweep").err
    assert log.count("starting 1 Dask workers") == 1 and log.count("level-1: ") == 2
    assert not own_workers() and not litter(Path("s"))


@pytest.fixture
def scheduler(tmp_path):
    """One that somebody else runs, without workers."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, local_directory=tmp_path, **options) as theirs:
        yield theirs


def test_without_workers_it_gives_up(cli, call, scheduler):
    address = f"dask.scheduler={scheduler.scheduler_address}"
    log = cli("-s", address, "-s", "dask.wait=0.5", *call, code=75).err
    assert "There was no Dask worker for 0.5 s. Start some for tcp://127.0.0.1" in log
    assert not litter(A)


def test_an_existing_cluster(cli, call, unbroken, scheduler, tmp_path):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
    command += ["--no-nanny", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    (file := tmp_path / "s.json").write_text(json.dumps({"address": scheduler.scheduler_address}))
    settings = Dask(scheduler=str(file), wait=2)
    # Its working directory is not ours, and the run folder's path is relative.
    with subprocess.Popen(command, cwd="/", stderr=subprocess.DEVNULL) as worker:
        try:
            cli("-s", f"dask.scheduler={file}", *call)
            assert_same_run(A, unbroken)
            with cluster.open_cluster(settings, A, A, 1) as theirs:
                assert list(theirs.map(abs, range(-30, 0))) == list(range(30, 0, -1))
                large = partial(operator.getitem, bytes(range(256)) * 4096)
                assert list(theirs.map(large, range(200))) == list(range(200))
                before = []
                with pytest.raises(InputError, match="write KEY=VALUE"):
                    before.extend(theirs.map(load.from_option, ["seed=1"] * 40 + ["seed"] * 20))
                assert len(before) == 40
                with pytest.raises(OSError) as raised:
                    list(theirs.map(os.stat, ["/dev/null/x"]))
                assert (raised.value.errno, raised.value.filename) == (errno.ENOTDIR, "/dev/null/x")
                with pytest.raises(TryAgainError, match="no Dask worker for 2 s"):
                    list(theirs.map(os._exit, [1]))
                scheduler.close()
                with pytest.raises(TryAgainError, match="was lost"):
                    list(theirs.map(abs, [1]))
        finally:
            worker.kill()


def test_a_worker_that_cannot_help_says_why(tmp_path):
    task = remote.sealed(abs), remote.sealed([-1])
    with pytest.raises(InputError, match=r"Install 0\.0 there"):
        remote.perform("0.0", str(tmp_path), *task)
    with pytest.raises(InputError, match="under the same path"):
        remote.perform(remote.__version__, str(tmp_path / "elsewhere"), *task)


def test_a_scheduler_that_is_not_there(cli, call, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for where in f"127.0.0.1:{deaf.getsockname()[1]}", tmp_path / "s.json":
            log = cli("-s", f"dask={{scheduler: '{where}', wait: 0.3}}", *call, code=75).err
            assert "within 0.3 s" in log


def test_local_workers_do_not_outlive_a_kill(call):
    pause = at_write("scratch/work", "open('now', 'w'); time.sleep(600)")
    with started(pause, *LOCAL, *call) as process:
        until(Path("now").exists)
        (worker,) = own_workers(process.pid)
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, 60)


def test_a_local_worker_that_cannot_start_is_not_waited_for(cli, call, monkeypatch):
    monkeypatch.setattr(sys, "executable", shutil.which("false"))
    assert "dask-logs/worker-0.log" in cli(*LOCAL, *call, code=1).err


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """Slurm's two commands, for a queue in which no job ever starts."""
    (folder := tmp_path / "bin").mkdir()
    for name, text in ("sbatch", 'cp "$1" job.sh; echo $$ | tee -a submitted'), ("scancel", ""):
        (folder / name).write_text(f"#!/bin/sh\n{text or 'echo $1 >> cancelled'}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setitem(ENVIRONMENT, "PATH", os.environ["PATH"])
    return folder


def assert_all_cancelled(count):
    submitted, cancelled = (sorted(Path(n).read_text().split()) for n in ("submitted", "cancelled"))
    assert cancelled == submitted and len(submitted) == count


def test_jobs_that_never_start_are_cancelled(cli, call, queue):
    options = "-s", "dask.workers=3", "-s", "dask.wait=0.3", "-s", "dask.jobqueue.walltime=1:30"
    folder = "a b; $(touch oops)"
    log = cli(*QUEUED, *options, *call[:3], folder, *call[4:], code=75).err
    assert "Look at the queue" in log
    assert_all_cancelled(3)
    script = Path("job.sh").read_text()
    assert "#SBATCH --cpus-per-task=2" in script and "#SBATCH -t 1:30" in script
    assert script.count("oops") == script.count(f"'{Path.cwd()}/{folder}/") == 4
    (queue / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1")
    assert "refused: invalid partition" in cli(*QUEUED, *call, code=1).err


def test_a_sites_jobqueue_yaml_is_honoured(cli, call, queue):
    site = {"python": "/site/python", "worker-extra-args": ["--lifetime", "55m"], "interface": "lo"}
    given = "-s", "dask={scheduler: slurm, wait: 0.1, jobqueue: {cores: 2, memory: 1GB}}"
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in site.items()}):
        cli(*given, *call, code=75)
    command = Path("job.sh").read_text().splitlines()[-1]
    assert command.startswith("/site/python -m distributed.cli.dask_worker tls://127.0.0.1:")
    assert "--lifetime 55m" in command and "--interface lo" in command


def test_jobs_are_not_sent_to_a_name_that_leads_to_loopback(cli, call, queue, monkeypatch):
    monkeypatch.setattr(launch.socket, "gethostname", lambda: "127.0.1.1")
    given = "-s", "dask={scheduler: slurm, wait: 0.1, jobqueue: {cores: 2, memory: 1GB}}"
    assert "Set dask.host" in cli(*given, *call, code=2).err
    assert not Path("submitted").exists()


def test_a_signal_cancels_the_jobs(call, queue):
    with started("", "-q", *QUEUED, *call) as process:
        until(Path("submitted").exists)
        process.terminate()
        log = process.communicate()[1]
    assert (process.returncode, log.count("\n")) == (75, 1), log
    assert_all_cancelled(1)


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("dask.scheduler=slrum", "It should be threads, local, slurm"),
        ("dask.wait=0", "greater than 0"),
        ("dask.jobqueue.cores=many", "jobqueue.cores: 'many'"),
        ("dask.jobqueue.cores=", "at least `cores` and `memory`"),
        ("dask.jobqueue.memory=lots", "dask.jobqueue: "),
        ("dask.jobqueue.memory=8000", "Add its unit"),
        ("dask.jobqueue.qeue=a", "Did you mean queue?"),
        ("dask.jobqueue.processes=2", "hisosom sets itself"),
    ],
)
def test_bad_settings_are_refused_before_any_work(cli, call, option, complaint):
    assert complaint in cli(*QUEUED, "-s", option, *call, code=2).err
    assert not A.exists()


def test_a_missing_extra_is_refused_before_any_work(cli, call, monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda _: None)
    assert ".[dask]" in cli(*LOCAL, *call, code=2).err
    assert not A.exists()


def test_job_options_take_their_kinds():
    text = "dask.jobqueue={cores: 1e1, use-stdin: no, queue: 010, job_script_prologue: ls}"
    options = load.settings_from(load.from_option(text)).dask.job_options()
    wanted = {"cores": 10, "use_stdin": False, "queue": "010", "job_script_prologue": ["ls"]}
    assert options == wanted


def test_the_shipped_config_makes_a_job():
    settings = load.settings_from(load.from_file(PROJECT / "configs/roll_slurm.yaml"))
    assert "#SBATCH" in launch.sample_job(settings.dask).job_script()
