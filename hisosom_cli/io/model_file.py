"""The model: the tree of maps, and all that it takes to put users' rows to it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.artifact import Meta, Reader, Writer, reading
from hisosom_cli.io.readers.types import Source
from hisosom_cli.preprocess.scaling import Mix, Scaling


class Anchors(NamedTuple):
    """The root's sample in both spaces, for LLI between them. These are training rows."""

    x: np.ndarray
    y: np.ndarray
    row: np.ndarray  # their source numbers


@dataclass(frozen=True)
class Model:
    tree: Tree
    scaling: Scaling
    anchors: Anchors | None
    meta: Meta  # see docs/formats.md

    @cached_property
    def schema(self) -> Schema:
        return Schema(**self.meta["data"]["schema"])

    @property
    def labels(self) -> list[str]:
        return self.meta["data"]["labels"]

    @property
    def groups(self) -> dict[str, list[int]]:
        return self.meta["data"]["groups"]

    @property
    def source(self) -> Source:
        """The training files, and how arrays were taken from them."""
        data = self.meta["settings"]["data"]
        paths = tuple(map(Path, self.meta["files"]))
        return Source(paths, tuple(data["key"]), transpose=data["transpose"])

    def hexagonal(self, level: int) -> bool:
        return self.meta["levels"][level - 1]["hexagonal"]

    def checked_level(self, level: int | None) -> int:
        """`level`, or the deepest."""
        if level is not None and level > self.tree.depth:
            raise InputError(f"--level is {level}, but the model's last is {self.tree.depth}.")
        return level or self.tree.depth

    def vectors(self, ids: np.ndarray) -> np.ndarray:
        """The nodes' x in the user's units."""
        return self.scaling.invert(self.tree.nodes.x[ids])

    def label_names(self, ids: np.ndarray) -> np.ndarray:
        """Each node's majority label; empty where it has none, and for the id -1."""
        return self._names[np.where(ids >= 0, self.tree.nodes.label[ids], -1)]

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array([*self.labels, ""], object)


def add_scaling(writer: Writer, scaling: Scaling) -> None:
    writer.add_all({"offset": scaling.offset, "factor": scaling.factor}, "scaling/")
    for number, mix in enumerate(scaling.mixes):
        writer.add_all(mix._asdict(), f"scaling/whiten-{number}/")


def read_scaling(reader: Reader) -> Scaling:
    count = len(reader.file["scaling"]) - 2
    mixes = tuple(Mix(**reader.group(f"scaling/whiten-{number}")) for number in range(count))
    return Scaling(reader.read("scaling/offset"), reader.read("scaling/factor"), mixes)


class Packing(NamedTuple):
    """Columns that say nothing are left out, and whole numbers take 32 bits if they fit."""

    weighted: bool
    labelled: bool
    narrow: bool

    @classmethod
    def of(cls, data: Meta) -> "Packing":
        weighted = data["schema"]["weight"] is not None
        return cls(weighted, bool(data["labels"]), data["rows"]["source"] < 1 << 31)

    def packed(self, nodes: Nodes) -> dict[str, np.ndarray]:
        skipped = ["mass"] * (not self.weighted) + ["label", "share"] * (not self.labelled)
        return {
            name: column.astype(np.int32) if self.narrow and column.dtype == np.int64 else column
            for name, column in nodes._asdict().items()
            if name not in skipped
        }


def unpacked(columns: dict[str, np.ndarray]) -> Nodes:
    columns = columns | {n: columns[n].astype(np.int64) for n in ("parent", "hits", "example")}
    if "mass" not in columns:
        columns["mass"] = columns["hits"].astype(np.float64)
    if "label" not in columns:
        count = len(columns["x"])
        columns |= {"label": np.full(count, -1, np.int32), "share": np.zeros(count, np.float32)}
    return Nodes(**columns)


def add_nodes(writer: Writer, nodes: Nodes, packing: Packing) -> None:
    writer.add_all(packing.packed(nodes), "nodes/")


def read_nodes(reader: Reader) -> Nodes:
    return unpacked(reader.group("nodes"))


def add_model(writer: Writer, model: Model) -> None:
    add_nodes(writer, model.tree.nodes, Packing.of(model.meta["data"]))
    writer.add("starts", model.tree.starts)
    add_scaling(writer, model.scaling)
    if model.anchors:
        writer.add_all(model.anchors._asdict(), "anchors/")
    writer.seal("model", model.meta)


def read_model(path: Path) -> Model:
    """All of it at once: on NFS, a file that is replaced goes stale under its reader."""
    with reading(path, "model") as reader:
        tree = Tree(read_nodes(reader), reader.read("starts"))
        anchors = Anchors(**reader.group("anchors")) if "anchors" in reader.file else None
        return Model(tree, read_scaling(reader), anchors, reader.meta)
