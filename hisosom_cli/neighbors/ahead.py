"""Compile the kernels of a first training side by side, in processes of their own.

numba compiles on one core. `first_run.jsonl` lists the signatures that `run` needs for float32
rows, each with those that it calls, and `scripts/list_kernels.py` writes it. The processes only
fill the cache. So an entry that is out of date, or a process that fails, costs nothing but time.
"""

import gc
import json
import os
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types

from hisosom_cli.interrupts import stop_if_abandoned
from hisosom_cli.neighbors.jit import package_folders
from hisosom_cli.neighbors.numba_internals import (
    compile_without_running,
    is_cached,
    stop_timing_llvm,
)

LIST = Path(__file__).with_name("first_run.jsonl")
MOST_PROCESSES = 6  # more would wait for the longest chain of calls
PROCESS_BYTES = 550 << 20
# No idle threads, and with glibc fewer page faults from LLVM's many small allocations.
_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_TOP_PAD_": str(64 << 20)}
_DONE = "first-run"  # marks the cache of the package that builds on all the others


def type_of(listed: Any) -> Any:
    """Read a numba type as it is listed: "float32", "const float32[2]", or a class and fields."""
    if isinstance(listed, list):
        name, *fields = listed
        return types.BaseTuple.from_types([*map(type_of, fields)], name and resolve_name(name))
    name, _, axes = listed.removeprefix("const ").rstrip("]").partition("[")
    cell = getattr(types, name)
    return types.Array(cell, int(axes), "C", listed.startswith("const ")) if axes else cell


def _entries() -> list[dict[str, Any]]:
    return [json.loads(line) for line in LIST.read_text().splitlines()]


def _resolve(entry: dict[str, Any]) -> tuple[Any, tuple[Any, ...]]:
    """Return an entry's kernel and the types of its arguments."""
    return resolve_name(f"hisosom_cli.{entry['name']}"), type_of([None, *entry["types"]]).types


def load_ahead() -> None:
    """Load the listed kernels that are in the cache, so that their first calls need not."""
    for compiled, signature in map(_resolve, _entries()):
        if is_cached(compiled, signature):
            compiled.compile(signature)


def count_processes(jobs: int, memory: float) -> int:
    """Return how many processes should compile now. Under two, it is left to the kernels' calls."""
    marks = [folder / _DONE for folder in package_folders("analysis")]
    if not marks or any(map(os.path.exists, marks)):
        return 0
    count = int(min(jobs, MOST_PROCESSES, memory // PROCESS_BYTES))
    return count if count > 1 else 0


def _ask(process: Any, entry: dict[str, Any]) -> Any:
    """Have a process compile one entry, and return the process when it is free again."""
    with suppress(OSError):
        process.stdin.write(json.dumps(entry).encode() + b"\n")
        process.stdout.readline()
    return process


def compile_ahead(count: int) -> None:
    """Hand each entry to a free process once its callees are done, the earliest listed first."""
    waiting = dict(enumerate(_entries()))
    running: dict[Future[Any], int] = {}
    own = os.environ | _SETTINGS | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with suppress(OSError), ThreadPoolExecutor(count) as pool, ExitStack() as stack:
        free = []
        for _ in range(count):
            process = subprocess.Popen(command, 0, None, pipe, pipe, subprocess.DEVNULL, env=own)
            free.append(stack.enter_context(process))
            stack.callback(process.kill)
        while waiting or running:
            stop_if_abandoned()
            unfinished = {*waiting, *running.values()}
            ready = [at for at, entry in waiting.items() if unfinished.isdisjoint(entry["calls"])]
            for at in ready[: len(free)]:
                running[pool.submit(_ask, free.pop(), waiting.pop(at))] = at
            for done in wait(running, return_when=FIRST_COMPLETED).done:
                del running[done]
                free.append(done.result())
        (mark := package_folders("analysis")[-1] / _DONE).parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _serve() -> None:
    """Compile the entry on each line of the input, which ends with the parent process."""
    gc.disable()
    stop_timing_llvm()
    compile_without_running()
    for entry in map(json.loads, sys.stdin):
        with suppress(Exception):
            compiled, signature = _resolve(entry)
            compiled.compile(signature)
        print(flush=True)


if __name__ == "__main__":
    _serve()
