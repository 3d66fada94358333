#!/usr/bin/env python
"""Write hisosom_cli/neighbors/first_run.jsonl, the kernels that a first `run` compiles.

Run it after a change to which kernels call which, or to their arguments. It trains the digits on
an empty cache, which takes about half a minute.
"""

import json
import os
import tempfile
import time
from functools import cache
from pathlib import Path

from numba import types

DIGITS = Path(__file__).parents[1] / "data" / "digits.csv"


def listed(kind):
    """Write a numba type as `ahead.type_of` reads it."""
    if isinstance(kind, types.BaseTuple):
        named = getattr(kind, "instance_class", None)
        return [named and f"{named.__module__}:{named.__qualname__}", *map(listed, kind)]
    if isinstance(kind, types.Array):
        return f"{'' if kind.mutable else 'const '}{kind.dtype}[{kind.ndim}]"
    return str(kind)


def compiled_kernels(folder):
    """Run the digits. Returns the seconds that each kernel took by itself, and its callees."""
    from hisosom_cli.cli.main import run_command_line
    from hisosom_cli.neighbors.numba_internals import _Cache

    found, begun = {}, []
    load, save = _Cache.load_overload, _Cache.save_overload

    def loading(self, sig, context):
        begun.append(time.process_time())
        return load(self, sig, context)

    def saving(self, sig, result):
        callees = [callee.args for callee in result.library._reload_init]
        key, seconds = (self._function.__module__, self._function.__qualname__, sig), -begun.pop()
        seconds += time.process_time()
        begun[:] = [start + seconds for start in begun]
        found[key] = seconds, callees
        save(self, sig, result)

    _Cache.load_overload, _Cache.save_overload = loading, saving
    assert not run_command_line(["-q", "-j", "1", "-d", str(DIGITS), "-r", f"{folder}/run", "run"])
    return found


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HISOSOM_CACHE_DIR"] = folder
        kernels = compiled_kernels(folder)
    from hisosom_cli.neighbors.ahead import LIST, type_of

    @cache
    def chain(key):
        """The seconds of a kernel, and of the longest chain of callers that waits for it."""
        callers = (other for other, (_, callees) in kernels.items() if key in callees)
        return kernels[key][0] + max(map(chain, callers), default=0)

    order, lines = sorted(kernels, key=chain, reverse=True), []
    for key in order:
        module, name, signature = key
        entry = {"name": f"{module.removeprefix('hisosom_cli.')}:{name}"}
        entry["calls"] = sorted(map(order.index, kernels[key][1]))
        entry["types"] = [*map(listed, signature)]
        assert type_of([None, *entry["types"]]).types == signature, key
        lines.append(json.dumps(entry) + "\n")
    LIST.write_text("".join(lines))
    total = sum(seconds for seconds, _ in kernels.values())
    print(f"{len(lines)} kernels: {total:.0f} s, and {chain(order[0]):.0f} s in the longest chain")


if __name__ == "__main__":
    main()
