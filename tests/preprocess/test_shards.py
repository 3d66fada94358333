"""data.h5 is the same however the rows are cut, and wherever the tasks run."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from hisosom_cli.runs.session import Session
from hisosom_cli.streams import rows as streams
from support.preparing import Elsewhere, ready
from support.references import cloud
from support.runs import Run, assert_same_arrays, meta

ROWS = 1500


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_CELLS", 256)


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.exp(cloud(ROWS, 4, holes=0.05)).astype(float), columns=list("abcd"))
    frame["kind"] = np.sort(rng.choice(["x", "y", "z"], ROWS))[::-1]
    frame.loc[[0, 700, 701], :] = None
    frame["w"] = rng.integers(0, 9, ROWS) / 3
    frame["label"] = np.sort(rng.choice(["p", "q", "é"], ROWS))[::-1]
    return frame.assign(id=[f"{'ü' * (n % 3 == 0)}row{n}" for n in range(ROWS)])


@pytest.mark.parametrize(
    "settings",
    [(), ("data.scale=whiten", "data.transform=log1p"), ("data.metric=cosine", "data.reduce=3")],
)
def test_shards_jobs_and_workers_change_nothing(cli, monkeypatch, settings):
    frame, cuts = table(), (0, 1, 1, 333, 701, 1400, ROWS)
    frame.to_parquet("whole.parquet", index=False)
    for number, span in enumerate(map(slice, cuts, cuts[1:])):
        frame[span].to_parquet(f"part-{number}.parquet", index=False)
    settings += ("data.weight=w", "data.categorical=kind", "data.holdout=0.1")
    whole = Run(cli, "whole.parquet", *settings, name="whole", stages=["graph"])
    threads = Run(cli, "part-*.parquet", *settings, name="threads", stages=["graph"], jobs=2)
    monkeypatch.setattr(Session, "workers", lambda _: Elsewhere())
    remote = Run(cli, "part-*.parquet", *settings, name="remote", stages=["graph"])
    for run in threads, remote:
        assert_same_arrays(run.arrays("data"), whole.arrays("data"))
        assert meta(run.folder / "data.h5")["digest"] == meta(whole.folder / "data.h5")["digest"]

    stored, usable = whole.arrays("data"), frame.index[frame["kind"].notna() & (frame["w"] > 0)]
    assert sorted([*stored["train/row"], *stored["holdout/row"]]) == usable.tolist()
    for split in "train", "holdout":
        source = frame.iloc[stored[f"{split}/row"]]
        assert_array_equal(stored[f"{split}/weight"], source["w"])
        assert_array_equal(np.array(["p", "q", "é"])[stored[f"{split}/label"]], source["label"])
    ids = np.split(stored["ids/text"], stored["ids/end"][:-1])
    assert [text.tobytes().decode() for text in ids] == frame["id"].tolist()


def test_sparse_blocks_change_nothing():
    x = sparse.random_array((300, 600), density=0.01, rng=0).tocsr()
    one, other = ready(x, reduce=2, holdout=0.1), ready(x, None, 100, 2, reduce=2, holdout=0.1)
    assert_array_equal(one.x, other.x)
