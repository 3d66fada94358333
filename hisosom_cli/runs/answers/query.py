"""`query`: each row's best nodes, and its unknown cells."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis.asking import masked
from hisosom_cli.analysis.node_table import MatchTable
from hisosom_cli.analysis.searcher import Method
from hisosom_cli.errors import rows_from
from hisosom_cli.io.outputs import check_ending, is_hdf5, result_writer
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import inputs
from hisosom_cli.runs.answers.inputs import Input, Numbered
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.resources import Resources
from hisosom_cli.streams.workers import Threads

Arrays = dict[str, np.ndarray]
BLOCK_VALUES = 1 << 21
COMPLETION_VALUES = 100  # for each row: the ids and distances of the matches that fill it


class Question(NamedTuple):
    k: int = 1
    known: tuple[str, ...] = ()
    complete: bool = False
    details: bool = False  # for HDF5; a table always has them


def _by_row(rows: Numbered, found: MatchTable, details: bool) -> Arrays:
    more = ("level", "path", "z", "example") if details else ()
    return rows.keys() | found.fields("node", "distance", "label", "share", *more)


def _by_match(
    model: Model, rows: Numbered, found: MatchTable, completed: np.ndarray | None
) -> Arrays:
    """One line for each match, and an empty one for a row that has none."""
    row, rank = np.nonzero((found.node >= 0) | (np.arange(found.node.shape[1]) == 0))
    lines = model.describe(found.node[row, rank])
    numbers = lines.fields("level", "example")
    numbers |= {f"path_{at}": ids for at, ids in enumerate(lines.path.T, 1)}
    x = lines.x
    if completed is not None:
        given = rows.block.x[row]
        x = np.where(np.isnan(given), x, given)
        x[rank == 0] = completed
    return (
        {name: column[row] for name, column in rows.keys().items()}
        | {"rank": np.ma.array(rank + 1, mask=lines.node < 0)}
        | {"node": np.ma.masked_less(lines.node, 0), "distance": found.distance[row, rank]}
        | lines.fields("label", "share")
        | {name: np.ma.masked_less(column, 0) for name, column in numbers.items()}
        | {"z": lines.z, "x": x}
    )


def query(
    model: Model,
    given: Input,
    question: Question,
    method: Method,
    output: Path | None,
    resources: Resources,
) -> None:
    check_ending(output)
    model.tree.checked_level(method.level)
    mask, k = model.known_mask(question.known), min(question.k, len(model.tree.nodes.x))
    each = k * (3 if is_hdf5(output) and not question.details else len(model.columns) + 12)
    each += COMPLETION_VALUES * question.complete
    blocks = inputs.model_rows(model, given, mask, BLOCK_VALUES // each)

    def answer(rows: Numbered) -> tuple[Arrays, np.ndarray]:
        x, completed = masked(rows.block.x, mask), None
        rows = rows._replace(block=replace(rows.block, x=x))
        with rows_from(rows.start, given.where):
            found = model.query(x, k, **method._asdict())
            if question.complete:
                completed = model.complete(x, level=method.level, beam=method.beam)
        if is_hdf5(output):
            arrays = _by_row(rows, found, question.details)
            arrays |= {} if completed is None else {"completed": completed}
        else:
            arrays = _by_match(model, rows, found, completed)
        return arrays, rows.start + np.flatnonzero(found.node[:, 0] < 0)

    blank = example = 0
    with result_writer(output, model.schema.names) as write:
        answers = Threads(resources.jobs).map(answer, blocks)
        for arrays, unanswered in tracked(answers, "query") if output else answers:
            write(arrays)
            example = example if blank or not len(unanswered) else int(unanswered[0])
            blank += len(unanswered)
    if blank:
        log.warning(
            "%s: no cell is known in %d of the rows, which get no answer; the first is data row %d",
            *(given.where, blank, example + 1),
        )
