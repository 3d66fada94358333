"""The model file, and the arrays of nodes and transforms that other artifacts share with it."""

from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.clusters.stored import Clustering, CountTrial, Links
from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.artifact import Meta, Reader, Writer, creating, reading
from hisosom_cli.io.transforms import add_reference, add_transforms, read_reference, read_transforms
from hisosom_cli.model import Model, Origin
from hisosom_cli.preprocess.facts import DataFacts, RowCounts

_LINK_ARRAYS = ("pairs", "weight", "mutual")


def as_json(facts: Any) -> Meta:
    """Return typed facts as JSON holds them. Optional ones are left out at their defaults."""
    written = {}
    for field in fields(facts):
        value = getattr(facts, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if value != default:
            written[field.name] = as_json(value) if is_dataclass(value) else value
    return written


def data_facts(content: Meta) -> DataFacts:
    known = {
        field.name: content[field.name] for field in fields(DataFacts) if field.name in content
    }
    typed: Meta = {
        "schema": Schema(**content["schema"]),
        "rows": RowCounts(**content["rows"]),
        "dominant": tuple(content["dominant"]),
    }
    return DataFacts(**known | typed)


class Packing(NamedTuple):
    """Columns that say nothing are left out, and whole numbers take 32 bits if they fit."""

    weighted: bool
    labelled: bool
    narrow: bool

    @classmethod
    def of(cls, data: DataFacts) -> "Packing":
        return cls(data.schema.weight is not None, bool(data.labels), data.rows.source < 1 << 31)

    def packed(self, nodes: Nodes) -> dict[str, np.ndarray]:
        skipped = {
            "mass": not self.weighted,
            "label": not self.labelled,
            "share": not self.labelled,
        }
        return {
            name: column.astype(np.int32) if self.narrow and column.dtype == np.int64 else column
            for name, column in nodes._asdict().items()
            if not skipped.get(name)
        }


def unpacked(columns: dict[str, np.ndarray]) -> Nodes:
    columns = columns | {n: columns[n].astype(np.int64) for n in ("parent", "hits", "example")}
    if "mass" not in columns:
        columns["mass"] = columns["hits"].astype(np.float64)
    if "label" not in columns:
        size = len(columns["x"])
        columns |= {"label": np.full(size, -1, np.int32), "share": np.zeros(size, np.float32)}
    return Nodes(**columns)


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
    """Build a model from data.h5 or a model file, and a description as a model file has it."""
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
        [LevelFacts(**level) for level in meta["levels"]],
        origin,
        read_reference(data),
        read_clustering(data),
        read_links(data),
    )


def add_model(writer: Writer, model: Model) -> None:
    writer.add_all(Packing.of(model.data).packed(model.tree.nodes), "nodes/")
    writer.add("starts", model.tree.starts)
    add_transforms(writer, model.transforms)
    if model.anchors:
        writer.add_all(model.anchors._asdict(), "anchors/")
    if model.reference:
        add_reference(writer, model.reference)
    description = _description(model)
    if clustering := model.clustering:
        writer.add("clusters", clustering.cluster)
        if clustering.names:
            writer.add("clusters_unmerged", clustering.found)
        description["clustering"] = {
            "method": clustering.method,
            "trials": [trial._asdict() for trial in clustering.trials],
            "names": clustering.names,
        }
    if model.links:
        writer.add_all({key: getattr(model.links, key) for key in _LINK_ARRAYS}, "links/")
        description["links"] = {"level": model.links.level, "categorical": model.links.categorical}
    writer.seal("model", description)


def write_model(path: Path, model: Model) -> None:
    with creating(path) as writer:
        add_model(writer, model)


def read_clustering(reader: Reader) -> Clustering | None:
    if not reader.has("clusters"):
        return None
    facts = reader.meta.get("clustering", {})
    found = reader.read("clusters_unmerged" if facts.get("names") else "clusters")
    trials = [CountTrial(**trial) for trial in facts.get("trials", [])]
    return Clustering(found, facts.get("method"), trials, facts.get("names"))


def read_links(reader: Reader) -> Links | None:
    return Links(**reader.meta["links"] | reader.group("links")) if reader.has("links") else None


def read_model(path: Path) -> Model:
    """Read all of it at once: on NFS, a file that is replaced goes stale under its reader."""
    with reading(path, "model") as reader:
        tree = Tree(read_nodes(reader), reader.read("starts"))
        anchors = Anchors(**reader.group("anchors")) if reader.has("anchors") else None
        return described_model(tree, reader, anchors, reader.meta)
