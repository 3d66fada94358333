"""`query`: each row's best nodes, and its unknown cells."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.neighbors.search import Matches
from hisosom_cli.runs.answers import inputs
from hisosom_cli.runs.answers.inputs import Input, Numbered
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.resources import Resources
from hisosom_cli.analysis.searcher import Method, Searcher
from hisosom_cli.workers import Threads
from hisosom_cli.io.model_file import Model
from hisosom_cli.io.outputs import check_ending, is_hdf5, result_writer

Arrays = dict[str, np.ndarray]
BLOCK_VALUES = 1 << 21
COMPLETION_VALUES = 100  # for each row: the ids and distances of the matches that fill it
FEW_ROWS = 32


class Question(NamedTuple):
    k: int = 1
    known: tuple[str, ...] = ()
    complete: bool = False
    details: bool = False  # for HDF5; a table always has them


def _labels(model: Model, node: np.ndarray) -> Arrays:
    if not model.labels:
        return {}
    share = np.where(node >= 0, model.tree.nodes.share[node], np.nan)
    return {"label": model.label_names(node), "share": share}


def _details(model: Model, node: np.ndarray) -> Arrays:
    """Where each match is. All is -1 or NaN for the node -1."""
    tree, found = model.tree, node >= 0
    return {
        "level": np.where(found, tree.level_of(node), -1),
        "path": tree.paths(node),
        "z": np.where(found[..., None], tree.nodes.z[node], np.nan),
        "example": np.where(found, tree.nodes.example[node], -1),
    }


def _by_row(model: Model, rows: Numbered, found: Matches, details: bool) -> Arrays:
    arrays = rows.keys() | found._asdict() | _labels(model, found.node)
    return arrays | _details(model, found.node) if details else arrays


def _by_match(model: Model, rows: Numbered, found: Matches, completed: np.ndarray | None) -> Arrays:
    """One line for each match, and an empty one for a row that has none."""
    row, rank = np.nonzero((found.node >= 0) | (np.arange(found.node.shape[1]) == 0))
    node = found.node[row, rank]
    numbers = _details(model, node)
    numbers |= {f"path_{at}": ids for at, ids in enumerate(numbers.pop("path").T, 1)}
    z = numbers.pop("z")
    x = np.where(node[:, None] >= 0, model.vectors(node), np.nan)
    if completed is not None:
        given = rows.block.x[row]
        x = np.where(np.isnan(given), x, given)
        x[rank == 0] = completed
    return (
        {name: column[row] for name, column in rows.keys().items()}
        | {"rank": np.ma.array(rank + 1, mask=node < 0), "node": np.ma.masked_less(node, 0)}
        | {"distance": found.distance[row, rank]}
        | _labels(model, node)
        | {name: np.ma.masked_less(column, 0) for name, column in numbers.items()}
        | {"z": z, "x": x}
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
    known, width = inputs.known_columns(model, question.known), len(model.schema.names)
    k = min(question.k, len(model.tree.nodes.x))
    each = k * (3 if is_hdf5(output) and not question.details else width + 12)
    each += COMPLETION_VALUES * question.complete
    blocks = inputs.model_rows(model, given, known, BLOCK_VALUES // each)
    first = next(blocks)
    searcher = Searcher(model, method, few_rows=len(first.block.x) <= FEW_ROWS)

    def answer(rows: Numbered) -> tuple[Arrays, np.ndarray]:
        if known is not None:
            rows = rows._replace(block=rows.block._replace(x=np.where(known, rows.block.x, np.nan)))
        scaled = inputs.scaled(model, given, rows.start, rows.block.x)
        found = searcher.matches(scaled, k)
        completed = searcher.completed(rows.block.x, scaled) if question.complete else None
        if is_hdf5(output):
            arrays = _by_row(model, rows, found, question.details)
            arrays |= {} if completed is None else {"completed": completed}
        else:
            arrays = _by_match(model, rows, found, completed)
        return arrays, rows.start + np.flatnonzero(found.node[:, 0] < 0)

    blank = example = 0
    with result_writer(output, model.schema.names) as write:
        answers = Threads(resources.jobs).map(answer, chain([first], blocks))
        for arrays, unanswered in tracked(answers, "query") if output else answers:
            write(arrays)
            example = example if blank or not len(unanswered) else int(unanswered[0])
            blank += len(unanswered)
    if blank:
        log.warning(
            "%s: no cell is known in %d of the rows, which get no answer; the first is data row %d",
            *(given.where, blank, example + 1),
        )
