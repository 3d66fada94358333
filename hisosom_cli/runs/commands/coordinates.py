"""`encode` and `decode`: between the input space and the root's embedding and lattice."""

from functools import partial
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from hisosom_cli.analysis.batches import Batch, Notes
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError
from hisosom_cli.io.inputs import OpenInput, TableInput
from hisosom_cli.io.outputs import is_hdf5
from hisosom_cli.io.readers import Block, Source
from hisosom_cli.model import Model
from hisosom_cli.runs.answer import Arrays, Job, as_written, model_writer, row_keys, write_results
from hisosom_cli.streams.rows import block_rows

EMBEDDING = "embedding"  # the column or attribute that says which one coordinates belong to


def encode_batch(model: Model, batch: Batch) -> tuple[Arrays, None]:
    return row_keys(batch) | model.encode(batch).table(), None


def encode(model: Model, rows: TableInput, output: Path | None, known: tuple[str, ...]) -> None:
    writer = partial(model_writer, model, names=(), coordinates=True)
    job = Job(
        "encode", rows.open(model, model.known_mask(known)), partial(encode_batch, model), writer
    )
    rows.conclude(write_results(job, rows.workers, output))


def _prepare(model: Model, where: str, stamped: bool, block: Block, start: int) -> Batch:
    """Check the embedding of a block of coordinates, which is read as its label."""
    for embedding in () if block.label is None or not stamped else set(block.label.tolist()) - {""}:
        model.check_embedding(embedding.removesuffix(".0"), where)
    x = block.x
    return Batch(block, np.arange(start, start + len(x)), x, x, x, Notes(len(x)))


def _decode_batch(model: Model, lattice: bool, hdf5: bool, batch: Batch) -> tuple[Arrays, None]:
    x = model.decode(batch.x, lattice=lattice)
    return row_keys(batch) | {"x": as_written(model, x, hdf5)}, None


def decode(model: Model, rows: TableInput, output: Path | None, lattice: bool) -> None:
    for path in filter(h5py.is_hdf5, filter(is_hdf5, rows.source.paths)):
        with h5py.File(path, locking=False) as file:
            model.check_embedding(file.attrs.get(EMBEDDING, model.embedding_id), str(path))
    letter, width = ("z", 2) if lattice else ("y", model.codec.dim)
    names = [f"{letter}{axis}" for axis in range(width)]
    schema = Schema(names, [*names, EMBEDDING], True, label=EMBEDDING, id="id")
    rules = {"fallback": Source((Path("-.h5"),), (letter,)), "lenient": True}
    hint = "" if lattice else " For positions on the lattice, add --from lattice."
    try:
        plan = rows.plan(schema, block_rows(len(model.columns)), **rules)
    except InputError as error:
        raise InputError(f"{error}{hint}") from None
    if plan.schema.label == EMBEDDING and not plan.schema.named:
        raise InputError(f"{rows.where} has {width + 1} columns, and needs {width}.{hint}")
    stamped = plan.schema.label == EMBEDDING
    source = OpenInput(plan, rows.source, partial(_prepare, model, rows.where, stamped))
    if plan.lacking:
        for block in islice(source.blocks(0), 1):  # another embedding may have fewer axes
            source.prepare(block, 0)
        raise InputError(f"{rows.where} lacks some of the columns {names[0]} to {names[-1]}.{hint}")
    answer = partial(_decode_batch, model, lattice, is_hdf5(output))
    job = Job("decode", source, answer, partial(model_writer, model))
    rows.conclude(write_results(job, rows.workers, output))
