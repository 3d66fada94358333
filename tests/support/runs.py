"""Small experiments through the command line, for the tests of the main job."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np

from support.calls import arrays

STAGES = ("graph", "embed", "train", "refine")


def options(*settings):
    return [part for setting in settings for part in ("-s", setting)]


def write_csv(path, **columns):
    with Path(path).open("w", newline="") as stream:
        csv.writer(stream).writerows([list(columns), *zip(*columns.values(), strict=True)])


def read_csv(path):
    with Path(path).open(newline="") as stream:
        names, *rows = csv.reader(stream)
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def meta(path):
    with h5py.File(path) as file:
        return json.loads(file["meta"][0])


def stamps(folder):
    """Changes whenever one of the folder's results is written again."""
    files = [*Path(folder).glob("*.h5"), *Path(folder).glob("*.yaml")]
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def assert_same_arrays(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


class Run:
    """A folder trained on `data`, an array or a file. No row is held out unless a setting asks."""

    def __init__(self, cli, data, *settings, name="run", stages=STAGES, jobs=1):
        self.cli, self.folder, self.data = cli, Path(name), data
        if isinstance(data, np.ndarray):
            self.data = f"{name}.npy"
            np.save(self.data, data)
        given = options("data.holdout=0", *settings)
        self.log = cli("-r", name, "-j", jobs, "-d", self.data, *given, *stages).err

    def __call__(self, *arguments, code=0):
        return self.cli("-r", self.folder, "-j", 1, *arguments, code=code)

    def arrays(self, artifact):
        return arrays(self.folder / f"{artifact}.h5")

    def facts(self, artifact):
        return meta(self.folder / f"{artifact}.h5")["content"]

    def export(self, *arguments):
        self("export", "-o", "nodes.h5", *arguments)
        return arrays("nodes.h5")

    def answer(self, command, rows, *arguments):
        np.save("asked.npy", rows)
        self(command, "-i", "asked.npy", "-o", "answer.h5", *arguments)
        return arrays("answer.h5")

    def scores(self, *arguments):
        self("eval", "-o", "scores.json", *arguments)
        return json.loads(Path("scores.json").read_text())["levels"]

    def states(self, *arguments):
        stages = json.loads(self("inspect", "--json", *arguments).out)["stages"]
        return {stage["name"]: stage["state"] for stage in stages}
