"""`export`: the nodes, derived models, and where each of the run's rows went."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.analysis.node_table import NODE_FIELDS
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.codebook import write_codebook
from hisosom_cli.io.model_file import add_model
from hisosom_cli.io.outputs import ENDINGS, add_arrays, check_ending, is_hdf5
from hisosom_cli.io.parts import PartsFolder
from hisosom_cli.model import Model
from hisosom_cli.runs.answer import (
    Arrays,
    Job,
    as_written,
    category_arrays,
    model_writer,
    row_keys,
    write_results,
)
from hisosom_cli.runs.commands.coordinates import encode_batch
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.own_rows import OwnRows
from hisosom_cli.streams.rows import block_rows
from hisosom_cli.streams.workers import Workers


def interpolate(model: Model, factor: int, resources: Resources) -> Model:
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
        yield model.describe(ids).fields(*NODE_FIELDS, "x")


def export_nodes(model: Model, output: Path, all_levels: bool, as_model: bool) -> None:
    """Write the nodes. With `as_model`, an HDF5 file holds the model beside the table."""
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
            add_arrays(writer.file, names | category_arrays(model))
            for arrays in _node_blocks(model, all_levels):
                add_arrays(writer.file, arrays, fletcher32=True)
    else:
        with model_writer(model, output) as write:
            for arrays in _node_blocks(model, all_levels):
                write({**arrays, "x": as_written(model, arrays["x"], is_hdf5(output))})


def _place_rows(model: Model, embedding: bool, hdf5: bool, batch: Batch) -> tuple[Arrays, None]:
    # HDF5 writes text of a fixed length many times as fast.
    splits = np.array(["train", "holdout"], "S7" if hdf5 else object)
    lines = row_keys(batch) | {"split": splits[(batch.block.kept or {})["held_out"].astype(int)]}
    if embedding:
        return lines | encode_batch(model, batch)[0], None
    tree = model.tree
    path = route(batch.scaled, tree.nodes.x, tree.maps, tree.starts)
    lines |= {f"node_{level}": np.ma.masked_less(ids, 0) for level, ids in enumerate(path, 1)}
    if model.clusters is not None:
        lines |= model.cluster_columns(model.assign_clusters(batch.scaled))
    return lines, None


def export_rows(
    model: Model, folder: RunFolder, workers: Workers, output: Path, embedding: bool
) -> None:
    """Write each row's route, or its place in the root's embedding, in the order of the source."""
    answer = partial(_place_rows, model, embedding, is_hdf5(output))
    writer = partial(model_writer, model, names=(), coordinates=embedding)
    write_results(Job("export", OwnRows.of(folder, model), answer, writer), workers, output)
