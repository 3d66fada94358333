"""How train.start keeps a map, beside a fresh training. It prints the tables of docs/nightly.md.

    python scripts/nightly_drift.py [ROWS.npy ...]

Each file needs 41,000 rows. Three generated data sets are always measured.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np

import hisosom_cli as hs
from hisosom_cli.datasets.surfaces import surface

ROWS, NIGHTS, NEW_FROM, NEW_SHARE = 20_000, 30, 15, 0.1
SETTINGS = {"cluster.k": 6}


def blobs(columns):
    rng = np.random.default_rng(columns)
    centres = rng.normal(0, 4, (6, columns))
    return centres[rng.integers(0, 6, 10 * ROWS)] + rng.normal(size=(10 * ROWS, columns))


def timed(*arguments, **more):
    started = time.process_time()
    return hs.fit(*arguments, jobs=1, **more), time.process_time() - started


def ratios(model, fresh, rows):
    """The MQE over the fresh model's at the root and at the last level, and both roots' order."""
    ours, theirs = (m.evaluate(rows)["levels"] for m in (model, fresh))
    order = f"{ours[0]['topographic_error']:.2f} / {theirs[0]['topographic_error']:.2f}"
    return [f"{ours[at]['mqe'] / theirs[at]['mqe']:.3f}" for at in (0, -1)] + [order]


def appended(pool):
    x, more, unseen = pool[:ROWS], pool[: ROWS + ROWS // 100], pool[-ROWS:]
    old = hs.fit(x, SETTINGS, jobs=1)
    (new, warm), (fresh, cold) = timed(more, SETTINGS, start=old), timed(more, SETTINGS)
    kept = [
        (getattr(old.query(x, level=level), key) == getattr(new.query(x, level=level), key)).mean()
        for key, level in (("node", 1), ("cluster", None), ("node", None))
    ]
    return [*(f"{share:.1%}" for share in kept), *ratios(new, fresh, unseen), f"{cold / warm:.1f}"]


def drifted(pool):
    """Each night has new rows. They drift by half the data's spread in all, and a group appears."""
    rng, spread = np.random.default_rng(0), np.sqrt(pool.var(axis=0).sum())
    heading, away = (v / np.linalg.norm(v) * spread for v in rng.normal(size=(2, pool.shape[1])))
    learn, unseen = pool[:-ROWS], pool[-ROWS:]

    def night(number, source):
        x = source[rng.choice(len(source), ROWS, replace=False)] + heading * number / NIGHTS / 2
        new = rng.random(ROWS) < NEW_SHARE * (number - NEW_FROM) / (NIGHTS - NEW_FROM)
        x[new] = pool.mean(axis=0) + 3 * away + 0.3 * (x[new] - pool.mean(axis=0))
        return x.astype(np.float32), new

    model = hs.fit(night(0, learn)[0], SETTINGS, jobs=1)
    for number in range(1, NIGHTS + 1):
        x = night(number, learn)[0]
        model, warm = timed(x, SETTINGS, start=model)
    (fresh, cold), (rows, new) = timed(x, SETTINGS), night(NIGHTS, unseen)
    nodes = " / ".join(
        str(len(set(m.query(rows[new], level=1).node[:, 0]))) for m in (model, fresh)
    )
    return [nodes, *ratios(model, fresh, rows), f"{cold / warm:.1f}"]


def main():
    warnings.simplefilter("ignore")
    pools = {"Swiss roll": surface("roll_a", 10 * ROWS, 0)}
    pools |= {f"6 blobs in {columns} columns": blobs(columns) for columns in (8, 32)}
    pools |= {Path(name).stem: np.load(name)[: 10 * ROWS] for name in sys.argv[1:]}
    shared = ["Root MQE", "Last level's MQE", "Topographic error", "Speed"]
    tables = (
        (appended, ["Same root node", "Same cluster", "Same leaf"]),
        (drifted, ["Nodes of the new group"]),
    )
    hs.fit(blobs(8)[:ROWS] * 1.1, start=hs.fit(blobs(8)[:ROWS], SETTINGS))  # loads the kernels
    for measure, head in tables:
        print("| " + " | ".join(["Data", *head, *shared]) + " |\n" + "|---" * (len(head) + 5) + "|")
        for name, pool in pools.items():
            rows = np.random.default_rng(0).permutation(pool).astype(np.float32)
            print("| " + " | ".join([name, *measure(rows)]) + " |", flush=True)
        print()


if __name__ == "__main__":
    main()
