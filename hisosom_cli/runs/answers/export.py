"""`export`: the nodes, derived models, and where each of the run's rows went."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.interpolation import densified
from hisosom_cli.hierarchy.routing import route, stacked
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.runs.answers.codec import Codec
from hisosom_cli.runs.progress import tracked
from hisosom_cli.runs.resources import Resources
from hisosom_cli.workers import Threads
from hisosom_cli.io.artifact import creating, digest_of
from hisosom_cli.io.codebook import write_codebook
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.io.model_file import Model, add_model
from hisosom_cli.io.outputs import ENDINGS, add_arrays, check_ending, is_hdf5, result_writer
from hisosom_cli.io.rows import PreparedRows, block_rows, read_ids

Arrays = dict[str, np.ndarray]


def _derived(model: Model, tree: Tree, how: str) -> Model:
    meta = model.meta | {"levels": model.meta["levels"][: tree.depth]}
    meta |= {"input": digest_of(meta["input"], how), "derived": [*meta.get("derived", ()), how]}
    return replace(model, tree=tree, meta=meta)


def cut_at(model: Model, level: int | None) -> Model:
    level = model.checked_level(level)
    if level == model.tree.depth:
        return model
    tree = Tree.of([model.tree.level(at) for at in range(1, level + 1)])
    return _derived(model, tree, f"cut at level {level}")


def interpolated(model: Model, factor: int, resources: Resources) -> Model:
    tree, codec = model.tree, Codec(model)
    count = len(tree.level(tree.depth).x) * factor**2
    resources.require(
        4.0 * count * sum(column[:1].nbytes for column in tree.nodes),
        f"Interpolating to about {count:,} nodes",
        "Lower --interpolate",
    )
    last = model.meta["levels"][tree.depth - 1]
    anchors = (codec.x, codec.y) if tree.depth == 1 and model.anchors else None
    k = last["lli_neighbors"] if last["embedded"] else 0
    return _derived(
        model,
        densified(tree, factor, last["hexagonal"], anchors, k),
        f"interpolated {factor} times",
    )


def without_rows(model: Model) -> Model:
    """Also without the folders that the training files were in."""
    files = [Path(path).name for path in model.meta["files"]]
    settings = model.meta["settings"]
    settings = settings | {"data": settings["data"] | {"path": files}}
    return replace(model, anchors=None, meta=model.meta | {"files": files, "settings": settings})


def _node_blocks(model: Model, all_levels: bool) -> Iterator[Arrays]:
    tree, step = model.tree, block_rows(len(model.schema.names))
    chosen = np.arange(len(tree.nodes.x)) if all_levels else tree.at_level(tree.depth)
    for ids in np.split(chosen, range(step, len(chosen), step)):
        arrays = {"node": ids, "level": tree.level_of(ids)}
        arrays |= {name: getattr(tree.nodes, name)[ids] for name in ("parent", "hits", "example")}
        if model.labels:
            arrays |= {"label": model.label_names(ids), "share": tree.nodes.share[ids]}
        yield arrays | {"z": tree.nodes.z[ids], "x": model.vectors(ids)}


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


def model_data(folder: RunFolder, model: Model) -> list[PreparedRows] | None:
    """The training and held-out rows, if the folder still has those that `model` was made from."""
    meta = folder.meta("data")
    if meta is None or meta["digest"] != model.meta["data_digest"]:
        return None
    return [PreparedRows.of(folder.artifact("data"), meta, split) for split in ("train", "holdout")]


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
        ids = {"id": read_ids(train.path, row)} if model.schema.id else {}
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
    codec, anchors = Codec(model), model.anchors

    def describe(x: np.ndarray, row: np.ndarray) -> Arrays:
        y = codec.embed(x)
        if anchors:  # the sample's own rows have Isomap's coordinates, not LLI's
            _, here, there = np.intersect1d(row, anchors.row, True, return_indices=True)
            y[here] = anchors.y[there]
        return {"y": y, "z": codec.place(y)}

    return describe
