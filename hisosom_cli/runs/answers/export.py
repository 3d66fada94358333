"""`export`: the nodes, derived models, and where each of the run's rows went."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.routing import route
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.codebook import write_codebook
from hisosom_cli.io.model_file import add_model
from hisosom_cli.io.outputs import ENDINGS, add_arrays, check_ending, is_hdf5, result_writer
from hisosom_cli.io.rows import StoredRows, read_ids
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import tracked
from hisosom_cli.runs.resources import Resources
from hisosom_cli.streams.rows import block_rows, stacked
from hisosom_cli.streams.workers import Threads

Arrays = dict[str, np.ndarray]
NODE_FIELDS = ("node", "level", "parent", "hits", "example", "label", "share", "z", "x")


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
    check_ending(output, (*ENDINGS, ".cod"))
    if output.suffix.lower() == ".cod":
        write_codebook(output, model)
    elif as_model and is_hdf5(output):
        with creating(output) as writer:
            add_model(writer, model)
            add_arrays(writer.file, {"columns": np.array(model.schema.names, object)})
            for arrays in _node_blocks(model, all_levels):
                add_arrays(writer.file, arrays, fletcher32=True)
    else:
        with result_writer(output, model.schema.names) as write:
            for arrays in _node_blocks(model, all_levels):
                write(arrays)


def model_data(folder: RunFolder, model: Model) -> list[StoredRows] | None:
    """The training and held-out rows, if the folder still has those that `model` was made from."""
    return folder.model_rows(model)


def export_rows(model: Model, folder: RunFolder, output: Path, embedding: bool, jobs: int) -> None:
    """Each row's route, or its place in the root's embedding, in the order of the source."""
    check_ending(output)
    if (sets := model_data(folder, model)) is None:
        raise InputError(
            f"{folder.artifact('data')} does not hold the rows that this model was trained on. "
            "Give their file to `query` or `encode` instead."
        )
    train, holdout = sets
    held = stacked(list(holdout.blocks())) if holdout.count else train.block(0).part(0, 0)
    describe = _embedded(model) if embedding else _routed(model)

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        done = 0
        for index, rows in enumerate(train.blocks(), 1):
            end = (
                len(held.x) if index == train.n_blocks else np.searchsorted(held.row, rows.row[-1])
            )
            both, done = stacked([rows, held.part(done, end)]), int(end)
            order = np.argsort(both.row, kind="stable")
            yield both.x[order], both.row[order], order >= len(rows.x)

    def lines(block: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Arrays:
        x, row, held_out = block
        ids = {"id": read_ids(train.file, row)} if model.schema.id else {}
        split = np.array(["train", "holdout"], object)[held_out.astype(int)]
        return {"row": row} | ids | {"split": split} | describe(x, row)

    with result_writer(output) as write:
        for arrays in tracked(Threads(jobs).map(lines, blocks()), "export", train.n_blocks):
            write(arrays)


def _routed(model: Model) -> Callable[[np.ndarray, np.ndarray], Arrays]:
    def describe(x: np.ndarray, _: np.ndarray) -> Arrays:
        path = route(x, model.tree.nodes.x, model.tree.maps, model.tree.starts)
        return {f"node_{level}": np.ma.masked_less(ids, 0) for level, ids in enumerate(path, 1)}

    return describe


def _embedded(model: Model) -> Callable[[np.ndarray, np.ndarray], Arrays]:
    codec, anchors = model.codec, model.anchors

    def describe(x: np.ndarray, row: np.ndarray) -> Arrays:
        y = codec.embed(x)
        if anchors:  # the sample's own rows have Isomap's coordinates, not LLI's
            _, here, there = np.intersect1d(row, anchors.row, True, return_indices=True)
            y[here] = anchors.y[there]
        return model.placed(y)._asdict()

    return describe
