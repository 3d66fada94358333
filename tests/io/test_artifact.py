"""Artifacts that workers write, and that are read while they are replaced."""

import pickle
from itertools import pairwise

import h5py
import numpy as np
import pytest

from hisosom_cli.errors import DamagedError, InputError, TryAgainError
from hisosom_cli.io.artifact import VERSION, creating, pinned, reading
from support.batch import flip

META = {"made": {}}


def write(path, x, cuts=(), plain=False):
    with creating(path) as writer:
        if plain:
            writer.add("a/x", x)
        else:
            slab = pickle.loads(pickle.dumps(writer.reserve("a/x", x.shape, x.dtype)))
            writer.add("between", np.arange(5))
            spans = list(pairwise([0, *cuts, len(x)]))[::-1]
            writer.collect(slab.write(a, x[a:b]) for a, b in spans)
        return writer.seal("data", META)["digest"]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (1,), (16384,), (40_001, 3), (19, 20_000)])
def test_rows_and_digest_do_not_depend_on_who_wrote_which(tmp_path, shape):
    rng, path = np.random.default_rng(0), tmp_path / "a.h5"
    x = rng.random(shape, np.float32)
    digest = write(path, x)
    for _ in range(4):
        cuts = np.sort(rng.integers(0, len(x) + 1, 6)).tolist()
        assert write(path, x, cuts) == digest
        with h5py.File(path) as file:
            np.testing.assert_array_equal(file["a/x"][:], x, strict=True)
        np.testing.assert_array_equal(pinned(path, digest).whole("a/x"), x, strict=True)
        a, b = cuts[1], cuts[4]
        np.testing.assert_array_equal(pinned(path, digest).read("a/x", a, b), x[a:b], strict=True)


def test_a_worker_writes_only_whole_pages_of_the_file(tmp_path):
    """So no page has two writers, where a file system's client writes whole ones."""
    x = np.random.default_rng(0).integers(1, 255, (400_000, 7), np.uint8)
    with creating(tmp_path / "a.h5") as writer:
        slab = writer.reserve("x", x.shape, x.dtype)
        receipts = [slab.write(a, x[a:b]) for a, b in pairwise([0, 5, 150_001, 290_000, len(x)])]
        written = np.flatnonzero(np.fromfile(slab.path, np.uint8)[slab.offset :]) + slab.offset
        assert set(np.bincount(written // 4096)) == {0, 4096}
        writer.collect(receipts)
        writer.seal("data", META)


def test_bytes_that_a_file_system_lost_fail_their_checksums(tmp_path):
    x = np.ones((400_000, 7), np.uint8)
    with creating(tmp_path / "a.h5") as writer:
        slab = writer.reserve("x", x.shape, x.dtype)
        writer.collect([slab.write(0, x[:150_001]), slab.write(150_001, x[150_001:])])
        slab.put(150_001 * 7, bytes(1))
        digest = writer.seal("data", META)["digest"]
    with pytest.raises(DamagedError):
        pinned(tmp_path / "a.h5", digest).read("x")


def test_rows_that_nobody_wrote_are_not_published(tmp_path):
    with pytest.raises(ValueError, match="written once"), creating(tmp_path / "a.h5") as writer:
        writer.collect([writer.reserve("x", (4,), "f4").write(0, np.ones(3))])
        writer.seal("data", META)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("plain", [False, True])
def test_a_reader_gets_its_own_version_or_none(tmp_path, plain):
    path, x = tmp_path / "a.h5", np.arange(300_000.0).reshape(-1, 3)
    first = pickle.loads(pickle.dumps(pinned(path, write(path, x, plain=plain))))
    flip(path, path.stat().st_size // 2)
    with pytest.raises(DamagedError), reading(path) as reader:
        reader.verify()
    with pytest.raises(DamagedError):
        first.whole("a/x")
    write(path, x + 1, plain=plain)
    with pytest.raises(TryAgainError, match="was replaced"):
        first.read("a/x", 5, 9)
    write(path, x, plain=plain)
    np.testing.assert_array_equal(first.read("a/x"), x)


def test_a_later_version_is_refused(tmp_path):
    with creating(tmp_path / "a.h5") as writer:
        writer.seal("data", META)
    with reading(tmp_path / "a.h5") as reader:
        assert reader.version == VERSION
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file.attrs["version"] += 1
    with pytest.raises(InputError, match=f"reads up to {VERSION}"), reading(tmp_path / "a.h5"):
        pass


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_also_open_in_h5py_is_read(tmp_path, mode):
    write(path := tmp_path / "a.h5", np.arange(4), plain=True)
    with h5py.File(path, mode) as file:
        with reading(path) as reader:
            assert reader.read("a/x").tolist() == [0, 1, 2, 3]
        assert len(file["a/x"]) == 4
