"""Compiling a first training's kernels in several processes."""

import json
import subprocess
import sys
from pkgutil import resolve_name

from hisosom_cli.neighbors import ahead
from support.batch import ENVIRONMENT
from support.calls import PROJECT

ENTRIES = [json.loads(line) for line in ahead.LIST.read_text().splitlines()]
FILL_A_CACHE = """
import pathlib, sys
import numpy as np
from hisosom_cli.neighbors import ahead, random
ahead.LIST = pathlib.Path(sys.argv[1])
assert [ahead.count_processes(*limits) for limits in ((1, 1e12), (2, 1e8), (2, 1e12))] == [0, 0, 2]
ahead.compile_ahead(2)
assert ahead.count_processes(2, 1e12) == 0
print(*random.pick(1000, 5, 0))
assert random.pick.stats.cache_hits and not random.pick.stats.cache_misses
"""


def test_the_list_is_what_a_first_run_uses(cli):
    cli("-j", 1, "-d", PROJECT / "data/digits.csv", "-r", "a", "run")
    for entry in ENTRIES:
        used = resolve_name(f"hisosom_cli.{entry['name']}").signatures
        assert ahead.type_of([None, *entry["types"]]).types in used, "Run scripts/list_kernels.py"
    assert all(callee < at for at, entry in enumerate(ENTRIES) for callee in entry["calls"])


def test_other_processes_fill_the_cache_and_skip_what_is_out_of_date(tmp_path):
    from hisosom_cli.neighbors.random import pick

    entry = next(entry for entry in ENTRIES if entry["name"] == "neighbors.random:pick")
    lines = {"name": "gone:kernel", "calls": [], "types": []}, entry | {"calls": [0]}
    (path := tmp_path / "list").write_text("\n".join(map(json.dumps, lines)))
    own = ENVIRONMENT | {"HISOSOM_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-c", FILL_A_CACHE, path]
    done = subprocess.run(command, env=own, capture_output=True, text=True)
    assert done.stdout.split() == [*map(str, pick(1000, 5, 0))], done.stderr
