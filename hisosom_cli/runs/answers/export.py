"""`export`: the nodes, derived models, and where each of the run's rows went."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.codebook import write_codebook
from hisosom_cli.io.model_file import add_model
from hisosom_cli.io.outputs import ENDINGS, ResultWriter, add_arrays, check_ending, is_hdf5
from hisosom_cli.io.parts import PartsFolder
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.codec import coordinate_arrays
from hisosom_cli.runs.answers.common import Arrays
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.answers.own_rows import OwnBlock, OwnRows
from hisosom_cli.runs.answers.streaming import written
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.session import Session
from hisosom_cli.streams.rows import block_rows

NODE_FIELDS = (
    *("node", "level", "parent", "hits", "example", "label", "share", "z"),
    *("grid_row", "grid_column", "layout", "cluster", "x"),
)


def interpolated(model: Model, factor: int, resources: Resources) -> Model:
    tree = model.tree
    count = len(tree.level(tree.depth).x) * factor**2
    resources.require(
        4.0 * count * sum(column[:1].nbytes for column in tree.nodes),
        f"Interpolating to about {count:,} nodes",
        "Lower --interpolate",
    )
    return model.interpolated(factor)


def _node_blocks(model: Model, all_levels: bool) -> Iterator[Arrays]:
    chosen, step = model.nodes(all_levels=all_levels).node, block_rows(len(model.columns))
    for ids in np.split(chosen, range(step, len(chosen), step)):
        yield model.describe(ids).fields(*NODE_FIELDS)


def export_nodes(model: Model, output: Path, all_levels: bool, as_model: bool) -> None:
    """With `as_model`, an HDF5 file holds the model beside the table."""
    if isinstance(output, PartsFolder):
        raise InputError(
            f"{output}/ asks for parts, which only --rows and --embedding write. Name a file."
        )
    check_ending(output, (*ENDINGS, ".cod"))
    if output.suffix.lower() == ".cod":
        write_codebook(output, model)
    elif as_model and is_hdf5(output):
        with creating(output) as writer:
            add_model(writer, model)
            names = {"columns": np.array(model.columns, object)}
            add_arrays(writer.file, names | common.category_arrays(model))
            for arrays in _node_blocks(model, all_levels):
                add_arrays(writer.file, arrays, fletcher32=True)
    else:
        with common.model_writer(model, output) as write:
            for arrays in _node_blocks(model, all_levels):
                write({**arrays, "x": common.vectors_for(model, arrays["x"], is_hdf5(output))})


@dataclass(frozen=True)
class _RowExport:
    model: Model
    embedding: bool
    splits: np.ndarray  # their names

    def writer(self, path: Path | None) -> AbstractContextManager[ResultWriter]:
        return common.model_writer(self.model, path, vectors=False, coordinates=self.embedding)

    def answer(self, start: int, block: OwnBlock) -> tuple[dict[str, Any], None, Notes]:
        lines = {"row": block.rows.row} | ({} if block.id is None else {"id": block.id})
        lines["split"] = self.splits[block.held_out.astype(int)]
        model, tree = self.model, self.model.tree
        if self.embedding:
            return lines | coordinate_arrays(model.coordinates(block.x)), None, Notes()
        path = route(block.x, tree.nodes.x, tree.maps, tree.starts)
        lines |= {f"node_{level}": np.ma.masked_less(ids, 0) for level, ids in enumerate(path, 1)}
        if model.clusters is not None:
            # Under cosine, the nearest node by angle is not always the one on the route.
            root = model.root_nodes(block.x) if model.transforms.cosine else path[0]
            lines["cluster"] = model.clusters[root]
        return lines, None, Notes()


def export_rows(session: Session, model: Model, output: Path, embedding: bool) -> None:
    """Each row's route, or its place in the root's embedding, in the order of the source."""
    common.check_output(output)
    source = OwnRows.of(session.folder, model)
    # HDF5 writes text of a fixed length many times as fast.
    splits = np.array(["train", "holdout"], "S7" if is_hdf5(output) else object)
    written(session, _RowExport(model, embedding, splits), source, output, "export")
