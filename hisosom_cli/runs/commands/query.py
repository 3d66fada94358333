"""`query`: each row's best nodes, its cluster and score, and its unknown cells."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.batches import Batch, Collected
from hisosom_cli.errors import InputError
from hisosom_cli.io.annotated import check_source, is_annotated, write_annotated
from hisosom_cli.io.inputs import FILE, TableInput
from hisosom_cli.io.outputs import is_hdf5, is_parquet, is_text
from hisosom_cli.io.readers.query import Keep
from hisosom_cli.model import Model
from hisosom_cli.preprocess.cells import dense
from hisosom_cli.runs.answer import Arrays, Job, as_written, model_writer, row_keys, write_results

BLOCK_VALUES = 1 << 20  # of the results for one block of rows
COMPLETION_VALUES = 100  # for each row: the ids and distances of the matches that fill it
LINE_VALUES = 12  # of a match in a table, beside its vector


class Question(NamedTuple):
    k: int
    known: tuple[str, ...]
    level: int | None
    beam: int | None
    distinct: float | None
    complete: bool
    details: bool  # a table always has them, but for the vectors
    score: bool
    proba: bool
    keep: tuple[str, ...]


def _of_rows(model: Model, asked: Question, hdf5: bool, batch: Batch) -> Arrays:
    """Give what was asked about each row itself, and not about its matches."""
    by_row = model.score(batch).table() if asked.score else {}
    if asked.proba:
        proba, names = model.proba(batch), [f"proba_{name}" for name in model.data.labels]
        by_row |= {"proba": proba} if hdf5 else dict(zip(names, proba.T, strict=True))
    if asked.details:
        by_row["layout"] = model.layout.of_rows(batch.scaled)
    return by_row


def _annotations(model: Model, asked: Question, batch: Batch) -> Collected:
    found = model.query(batch, level=asked.level, beam=asked.beam).table()
    wanted = "node", "distance", "label", "cluster", "cluster_name"
    own = _of_rows(model, asked._replace(details=True), False, batch)
    return Collected([{name: found[name] for name in wanted if name in found} | own])


def _annotate(model: Model, rows: TableInput, asked: Question, output: Path) -> None:
    """Write a copy of the input with each row's results in it."""
    if asked.k > 1 or asked.complete:
        raise InputError(
            f"{output} has one match for each row. For -k or --complete, write a table."
        )
    check_source(rows.source, output)
    parts = rows.reduce(
        model, partial(_annotations, model, asked), model.known_mask(asked.known), (), True
    )
    results = {
        name: (np.ma.concatenate if np.ma.isMA(first) else np.concatenate)([p[name] for p in parts])
        for name, first in parts[0].items()
    }
    write_annotated(rows.source, results, model.id, output)


def _answer(
    model: Model, asked: Question, hdf5: bool, vectors: bool, id_is_kept: bool, batch: Batch
) -> tuple[Arrays, Arrays]:
    found = model.query(batch, asked.k, level=asked.level, beam=asked.beam, distinct=asked.distinct)
    by_row = _of_rows(model, asked, hdf5, batch)
    completed = None
    if asked.complete:
        completed = model.complete(batch, level=asked.level, beam=asked.beam)
    keys, kept = {"row": batch.row} if id_is_kept else row_keys(batch), batch.block.own or {}
    if hdf5:
        more = ("level", "path", "z", "example") if asked.details else ()
        fields = "node", "distance", "label", "share", *more, "cluster", "cluster_name"
        arrays = keys | found.fields(*fields) | by_row
        return arrays | ({} if completed is None else {"completed": completed}), kept
    row, rank = found.lines
    lines = _take(keys, row) | found.table() | _take(by_row, row)
    if vectors:
        x = model.describe(found.node[row, rank]).x
        if completed is not None:
            given = dense(batch.x)[row]
            x = np.where(np.isnan(given), x, given)
            x[rank == 0] = completed
        lines["x"] = as_written(model, x, hdf5)
    return lines, _take(kept, row)


def _take(columns: Arrays, row: np.ndarray) -> Arrays:
    return {name: _take_cells(column, row) for name, column in columns.items()}


def _take_cells(column: Any, row: np.ndarray) -> Any:
    if isinstance(column, np.ndarray):
        return column[row]
    from hisosom_cli.io.arrow import from_vector  # late, since a printed answer needs no Arrow

    return column.take(from_vector(row))


def choose_kept(model: Model, keep: tuple[str, ...]) -> tuple[Keep, bool]:
    """Return the input's columns that `keep` names, and whether it asks for the file's name."""
    own = model.schema.file_names
    names = [
        n for item in keep for n in ([item] if item in own else map(str.strip, item.split(",")))
    ]
    if "all" in (name.lower() for name in names if name not in own):
        return "all", False
    columns = [name for name in names if name != FILE or name in own]
    return columns or None, len(columns) < len(names)


def query(model: Model, rows: TableInput, asked: Question, output: Path | None) -> None:
    model.tree.checked_level(asked.level)
    if output and is_annotated(output):
        return _annotate(model, rows, asked, output)
    asked, hdf5 = asked._replace(k=min(asked.k, len(model.tree.nodes.x))), is_hdf5(output)
    keep, with_file = choose_kept(model, asked.keep)
    # Beside the user's own columns or a score, and by the thousand, vectors are only in the way.
    plain = not (asked.keep or asked.score or asked.proba or model.schema.sparse)
    vectors, width = plain or asked.details or asked.complete, len(model.columns)
    each = asked.k * (3 if hdf5 and not asked.details else width * vectors + LINE_VALUES)
    each += (COMPLETION_VALUES + width) * asked.complete + width * asked.score
    each += asked.k * len(model.data.labels) * asked.proba
    mask, most_rows = model.known_mask(asked.known), BLOCK_VALUES // each
    source = rows.open(
        model,
        mask,
        keep,
        most_rows,
        to_parquet=is_parquet(output),
        vectors=width * vectors,
        verbatim=is_text(output),
        copies=asked.k,
    )
    if with_file or (keep and source.n_shards > 1):
        source = source.with_file_names()
    id_is_kept = source.plan.schema.id == "id" and "id" in source.plan.kept_names and not hdf5
    answer = partial(_answer, model, asked, hdf5, vectors, id_is_kept)
    writer = partial(
        model_writer, model, names=None if hdf5 or vectors else (), classes=asked.proba
    )
    job = Job("query", source, answer, writer)
    return rows.conclude(write_results(job, rows.workers, output))
