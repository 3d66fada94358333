"""The model file, and the arrays of nodes and transforms that other artifacts share with it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.trained import Origin
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.artifact import Meta, Reader, Writer, reading
from hisosom_cli.io.facts import as_json, data_facts, level_facts
from hisosom_cli.io.transforms import add_reference, add_transforms, read_reference, read_transforms
from hisosom_cli.model import Model
from hisosom_cli.preprocess.facts import DataFacts


class Packing(NamedTuple):
    """Columns that say nothing are left out, and whole numbers take 32 bits if they fit."""

    weighted: bool
    labelled: bool
    narrow: bool

    @classmethod
    def of(cls, data: DataFacts) -> "Packing":
        return cls(data.schema.weight is not None, bool(data.labels), data.rows.source < 1 << 31)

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
        size = len(columns["x"])
        columns |= {"label": np.full(size, -1, np.int32), "share": np.zeros(size, np.float32)}
    return Nodes(**columns)


def add_nodes(writer: Writer, nodes: Nodes, packing: Packing) -> None:
    writer.add_all(packing.packed(nodes), "nodes/")


def read_nodes(reader: Reader) -> Nodes:
    return unpacked(reader.group("nodes"))


def _description(model: Model) -> Meta:
    origin = model.origin
    return {
        "id": model.id,
        "embedding_id": model.embedding_id,
        "input": origin.digest,
        "data": as_json(model.data),
        "data_digest": origin.data_digest,
        "files": origin.files,
        "embedding": as_json(model.embedding),
        "levels": [as_json(level) for level in model.levels],
        "settings": origin.settings,
        "made": origin.made,
    } | ({"derived": list(origin.derived)} if origin.derived else {})


def described_model(tree: Tree, data: Reader, anchors: Anchors | None, meta: Meta) -> Model:
    """`data` is data.h5 or a model file, and `meta` a description as a model file has it."""
    origin = Origin(
        digest=meta["input"],
        data_digest=meta["data_digest"],
        files=meta["files"],
        settings=meta["settings"],
        made=meta["made"],
        derived=tuple(meta.get("derived", ())),
        embedding_id=meta.get("embedding_id"),
    )
    return Model(
        tree,
        read_transforms(data),
        anchors,
        data_facts(meta["data"]),
        EmbeddingFacts(**meta["embedding"]),
        [level_facts(level) for level in meta["levels"]],
        origin,
        read_reference(data),
        _clusters(data),
    )


def add_model(writer: Writer, model: Model) -> None:
    add_nodes(writer, model.tree.nodes, Packing.of(model.data))
    writer.add("starts", model.tree.starts)
    add_transforms(writer, model.transforms)
    if model.anchors:
        writer.add_all(model.anchors._asdict(), "anchors/")
    if model.reference:
        add_reference(writer, model.reference)
    if model.clusters is not None:
        writer.add("clusters", model.clusters)
    writer.seal("model", _description(model), version=model.data.format_version)


def _clusters(reader: Reader) -> np.ndarray | None:
    return reader.read("clusters") if reader.has("clusters") else None


def read_model(path: Path) -> Model:
    """All of it at once: on NFS, a file that is replaced goes stale under its reader."""
    with reading(path, "model") as reader:
        tree = Tree(read_nodes(reader), reader.read("starts"))
        anchors = Anchors(**reader.group("anchors")) if reader.has("anchors") else None
        return described_model(tree, reader, anchors, reader.meta)


def read_clusters(path: Path) -> tuple[np.ndarray, np.ndarray | None, Meta]:
    """The root's vectors, their clusters and the settings that gave those, but no more."""
    with reading(path, "model") as reader:
        root = reader.read("nodes/x", 0, reader.meta["levels"][0]["nodes"])
        return root, _clusters(reader), reader.meta["settings"].get("cluster", {})
