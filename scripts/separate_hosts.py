"""Train and query on a Dask cluster of separate hosts, cutting one worker's cable midway.

    python scripts/separate_hosts.py [--rows 4e6]

Needs Linux, root, `ip`, `unshare` and `nsenter`. The caller, the scheduler and two workers each get
a network namespace and a host name. They are joined by a bridge that has no way out, share the file
system, and vanish with this script. The model and the answers must equal those made on threads.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet
from cluster.material import HISOSOM, datasets, settings, write_shards
from distributed import Client

NETWORK = "192.0.2"  # reserved for examples
SCHEDULER = f"tcp://{NETWORK}.2:8786"
SIZES = settings("train.nodes=64", "refine.nodes=[64]")
TASKS_BEFORE_CUT = 6  # past the hashing, and into the reading or the answering
MOST_SECONDS = 900


def ip(*commands: str, inside: tuple[str, ...] = ()) -> None:
    subprocess.run([*inside, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextmanager
def running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("ab") as stream,
        subprocess.Popen(command, stdout=stream, stderr=stream) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


class Host:
    """It lasts as long as `stack`."""

    def __init__(self, name: str, number: int, work: Path, stack: ExitStack) -> None:
        self.name, self.address, self._log = name, f"{NETWORK}.{number}", work / f"{name}.log"
        holder = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name}; exec sleep infinity"]
        pid = stack.enter_context(running(holder, self._log)).pid
        while psutil.Process(pid).name() != "sleep":
            time.sleep(0.01)
        self._enter = "nsenter", "--target", str(pid), "--net", "--uts"
        ip(
            f"link add {name} type veth peer name eth0 netns {pid}",
            f"link set {name} master hub up",
        )
        up = "link set lo up", "link set eth0 up", f"address add {self.address}/24 dev eth0"
        ip(*up, inside=self._enter)

    def start(self, stack: ExitStack, *arguments: str) -> None:
        own = "--host", self.address, "--no-dashboard", "--dashboard-address", f"{self.address}:0"
        command = [*self._enter, sys.executable, "-m", "dask", *arguments, *own]
        stack.enter_context(running(command, self._log))

    def plug(self, state: str) -> None:
        """With its cable out, a host's packets are lost; nobody is told."""
        ip(f"link set {self.name} {state}")


def cut_when_busy(victim: Host, client: Client, job: subprocess.Popen[bytes]) -> None:
    seen: set[str] = set()
    while job.poll() is None:
        tasks = [keys for worker, keys in client.processing().items() if victim.address in worker]
        busy = {str(key) for keys in tasks for key in keys}
        if busy and len(seen - busy) >= TASKS_BEFORE_CUT:
            victim.plug("down")
            print(f"  {victim.name} is cut off, with {len(busy)} tasks in hand", flush=True)
            return
        seen |= busy
        time.sleep(0.02)
    sys.exit("The job ended before the cut. Give more --rows, or see job.log.")


def with_a_cut(arguments: list[str], workers: list[Host], client: Client, work: Path) -> None:
    with ExitStack() as stack:
        for host in workers:
            host.plug("up")
            options = "--no-nanny", "--nthreads", "1", "--local-directory", str(work / host.name)
            host.start(stack, "worker", SCHEDULER, *options)
        client.wait_for_workers(len(workers), MOST_SECONDS)
        command = [*HISOSOM, *settings(f"dask.scheduler={SCHEDULER}"), *arguments]
        begun, job = time.monotonic(), stack.enter_context(running(command, work / "job.log"))
        cut_when_busy(workers[-1], client, job)
        if job.wait(MOST_SECONDS):
            sys.exit(f"The job ended with {job.returncode}:\n{(work / 'job.log').read_text()}")
        print(f"  done after {time.monotonic() - begun:.0f} s", flush=True)
    while client.nthreads():
        time.sleep(0.1)


def jobs(work: Path, name: str) -> dict[str, list[str]]:
    folder, shards = ["-r", str(work / name)], str(work / "shards")
    return {
        "run": [*folder, "-d", shards, *SIZES, "run"],
        "query": [*folder, "query", "-i", shards, "-o", f"{work / name}.parquet/"],
    }


def trial(work: Path, rows: int) -> bool:
    write_shards(work / "shards", ".parquet", rows, 32)
    for arguments in jobs(work, "threads").values():
        subprocess.run([*HISOSOM, "-q", *arguments], stdout=subprocess.DEVNULL, check=True)
    ip(
        "link add hub type bridge",
        f"address add {NETWORK}.1/24 dev hub",
        "link set hub up",
        "link set lo up",
    )
    with ExitStack() as stack:
        names = "scheduler", "worker-a", "worker-b"
        head, *workers = (Host(name, n, work, stack) for n, name in enumerate(names, 2))
        head.start(stack, "scheduler", "--port", "8786")
        client = stack.enter_context(Client(SCHEDULER, timeout=60))
        for name, arguments in jobs(work, "hosts").items():
            print(f"{name}:", flush=True)
            with_a_cut(arguments, workers, client, work)
    models = [datasets(work / name / "model.h5") for name in ("threads", "hosts")]
    answers = [
        pyarrow.parquet.read_table(work / f"{name}.parquet") for name in ("threads", "hosts")
    ]
    same = {"model": models[0] == models[1], "answers": answers[0].equals(answers[1])}
    print(", ".join(f"{name}: {'equal' if equal else 'DIFFERENT'}" for name, equal in same.items()))
    return all(same.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=lambda text: int(float(text)), default=4_000_000)
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.isolated:  # so that the bridge is made in a namespace of our own
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, "--isolated"])
    with tempfile.TemporaryDirectory() as work:
        sys.exit(not trial(Path(work), given.rows))


if __name__ == "__main__":
    main()
