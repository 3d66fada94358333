"""Sources, artifacts and outputs that change or vanish around a call."""

import os
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest

from hisosom_cli.io import rows
from hisosom_cli.runs.store import RunStore
from support.references import cloud, sheet
from support.runs import STAGES, Run, stamps

SIZES = ("train.nodes=6", "refine.nodes=[]")


@pytest.mark.parametrize("whole_lines", [True, False])
def test_data_that_is_cut_and_restored_while_it_is_read(cli, monkeypatch, whole_lines):
    np.savetxt(data := Path("x.csv"), sheet(200), delimiter=",")
    text, before, open_source = data.read_text(), data.stat(), RunStore.open_source

    def restore():
        data.write_text(text)
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))

    def while_cut(store, like):  # the hashing is over
        data.write_text("".join(text.splitlines(True)[:100]) + "1,2,3,4,5,6" * (not whole_lines))
        save, store.save_data = store.save_data, lambda *parts: (restore(), save(*parts))
        return open_source(store, like)

    with monkeypatch.context() as patch:
        patch.setattr(RunStore, "open_source", while_cut)
        assert "x.csv changed while" in cli("-d", data, "-r", "a", "graph", code=75).err
    assert not Path("a/data.h5").exists()


def test_a_pipe_is_refused_as_training_data(cli):
    ends = os.pipe()
    for name in "-", f"/dev/fd/{ends[0]}":
        assert "reads its data twice" in cli("-d", name, "-r", "a", "graph", code=2).err
    list(map(os.close, ends))


def test_shards_that_are_all_gone(cli):
    np.save("part-0.npy", sheet(50))
    run = Run(cli, "part-*.npy", *SIZES)
    Path("part-0.npy").unlink()
    before = stamps(run.folder)
    assert "warning: " in run("-q", *STAGES).err
    assert "no such file" in run("--overwrite", *STAGES, code=2).err
    assert stamps(run.folder) == before


def test_a_virtual_dataset_follows_its_source(cli):
    def write(seed):
        with h5py.File("part.h5", "w") as file:
            file["x"] = sheet(50, seed)

    write(0)
    layout = h5py.VirtualLayout(sheet(50).shape, float)
    layout[:] = h5py.VirtualSource("part.h5", "x", layout.shape)
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    run = Run(cli, "all.h5", *SIZES)
    write(1)
    assert "content has changed" in run(*STAGES, code=2).err
    Path("part.h5").unlink()
    assert "part.h5" in run("--overwrite", *STAGES, code=2).err


@pytest.mark.parametrize(
    "reader",
    [("export", "--rows", "-o", "o.csv"), ("plot", "--kind", "mesh", "-o", "o.png"), ("eval",)],
)
def test_a_reader_never_mixes_two_versions_of_the_rows(cli, monkeypatch, reader):
    run, _ = (
        Run(cli, cloud(80, 3, n), *SIZES, "embed.method=none", name=f"run{n}") for n in range(2)
    )
    made = rows.StoredRows.__init__

    def overtaken(*arguments, **more):
        made(*arguments, **more)
        Path("run0/data.h5").write_bytes(Path("run1/data.h5").read_bytes())

    monkeypatch.setattr(rows.StoredRows, "__init__", overtaken)
    assert "data.h5 was replaced" in run(*reader, code=75).err
    assert not list(Path().glob("o.*"))


@pytest.mark.parametrize("name", ["o.csv", "o.h5", "o.parquet"])
def test_an_output_keeps_its_mode_and_its_link(cli, name):
    run, link, target = Run(cli, sheet(50), *SIZES), Path(name), Path("elsewhere", name)
    target.parent.mkdir()
    target.touch(0o600)
    link.symlink_to(target)
    run("export", "-o", link)
    assert link.is_symlink() and target.stat().st_size
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    target.unlink()
    os.mkfifo(target)
    assert "Name an ordinary file" in run("export", "-o", link, code=2).err


def test_training_writes_through_no_link_to_another_run(cli):
    one, other = (Run(cli, sheet(50), *SIZES, name=name) for name in "ab")
    (one.folder / "model.h5").unlink()
    (one.folder / "model.h5").symlink_to("../b/model.h5")
    before = stamps(other.folder)
    one("-s", "seed=1", "--overwrite", *STAGES)
    assert stamps(other.folder) == before
