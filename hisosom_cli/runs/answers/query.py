"""`query`: each row's best nodes, its cluster and score, and its unknown cells."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.matching.searcher import Method
from hisosom_cli.analysis.node_table import MatchTable
from hisosom_cli.io.outputs import ResultWriter, is_hdf5
from hisosom_cli.io.readers import Block
from hisosom_cli.io.readers.query import Keep
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.common import Arrays
from hisosom_cli.runs.answers.inputs import FILE, Input, row_keys
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.answers.streaming import written
from hisosom_cli.runs.session import Session

BLOCK_VALUES = 1 << 21
COMPLETION_VALUES = 100  # for each row: the ids and distances of the matches that fill it
LINE_VALUES = 12  # of a match in a table, beside its vector


class Question(NamedTuple):
    k: int = 1
    known: tuple[str, ...] = ()
    complete: bool = False
    details: bool = False  # a table always has them, but for the vectors
    score: bool = False
    keep: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Query:
    model: Model
    question: Question
    method: Method
    hdf5: bool
    vectors: bool  # whether a table has the nodes' vectors
    id_is_kept: bool  # under that name, so that it need not be there twice
    files: np.ndarray | None  # each shard's name, if they are wanted

    def writer(self, path: Path | None) -> AbstractContextManager[ResultWriter]:
        return common.model_writer(self.model, path, self.hdf5 or self.vectors)

    def answer(self, start: int, block: Block) -> tuple[Any, Arrays, Notes]:
        model, question, method = self.model, self.question, self.method
        x, unseen = asking.in_units(model.data, model.transforms, block)
        x = asking.masked(x, model.known_mask(question.known))
        found = model.query(x, question.k, **method._asdict())
        by_row = found.fields("cluster") | (model.score(x)._asdict() if question.score else {})
        completed = None
        if question.complete:
            completed = model.complete(x, level=method.level, beam=method.beam)
        kept = {} if self.files is None else {FILE: self.files[[block.file]].repeat(len(found))}
        kept, keys = kept | (block.kept or {}), row_keys(start, block)
        if self.id_is_kept:
            keys.pop("id")
        blank = start + np.flatnonzero(found.node[:, 0] < 0)
        notes = Notes(len(blank), int(blank[:1].sum()), unseen, found.misfit)
        if self.hdf5:
            more = ("level", "path", "z", "example") if question.details else ()
            arrays = keys | found.fields("node", "distance", "label", "share", *more) | by_row
            return arrays | ({} if completed is None else {"completed": completed}), kept, notes
        # One line for each match, and an empty one for a row that has none.
        row, rank = np.nonzero((found.node >= 0) | (np.arange(found.node.shape[1]) == 0))
        lines: dict[str, Any] = _lines_of(keys, row) | self._matches(found, row, rank)
        lines |= _lines_of({name: _gaps_masked(column) for name, column in by_row.items()}, row)
        if self.vectors:
            vectors = model.describe(found.node[row, rank]).x
            if completed is not None:
                given = asking.dense(x)[row]
                vectors = np.where(np.isnan(given), vectors, given)
                vectors[rank == 0] = completed
            lines["x"] = common.vectors_for(model, vectors, self.hdf5)
        return lines, _lines_of(kept, row), notes

    def _matches(self, found: MatchTable, row: np.ndarray, rank: np.ndarray) -> Arrays:
        nodes = self.model.describe(found.node[row, rank])
        lines = {"rank": np.where(nodes.node < 0, -1, rank + 1), "node": nodes.node}
        lines["distance"] = found.distance[row, rank]
        lines |= nodes.fields("label", "share", "level", "example")
        lines |= {f"path_{at}": ids for at, ids in enumerate(nodes.path.T, 1)} | nodes.fields("z")
        return {name: _gaps_masked(column) for name, column in lines.items()}


def _lines_of(columns: Arrays, row: np.ndarray) -> Arrays:
    return {name: column[row] for name, column in columns.items()}


def _gaps_masked(column: np.ndarray) -> np.ndarray:
    return np.ma.masked_less(column, 0) if column.dtype.kind == "i" else column


def _kept_columns(model: Model, keep: tuple[str, ...]) -> tuple[Keep, bool]:
    """The input's columns that `keep` names, and whether it asks for the file's name."""
    own = model.schema.file_names
    names = [
        n for item in keep for n in ([item] if item in own else map(str.strip, item.split(",")))
    ]
    if "all" in (name.lower() for name in names if name not in own):
        return "all", False
    columns = [name for name in names if name != FILE or name in own]
    return columns or None, len(columns) < len(names)


def query(
    session: Session,
    model: Model,
    given: Input,
    question: Question,
    method: Method,
    output: Path | None,
) -> None:
    common.check_output(output)
    model.tree.checked_level(method.level)
    question = question._replace(k=min(question.k, len(model.tree.nodes.x)))
    keep, with_file = _kept_columns(model, question.keep)
    # Beside the user's own columns or a score, and by the thousand, vectors are only in the way.
    plain = not (question.keep or question.score or model.schema.sparse)
    vectors, width = plain or question.details or question.complete, len(model.columns)
    brief = is_hdf5(output) and not question.details
    each = question.k * (3 if brief else width * vectors + LINE_VALUES)
    each += (COMPLETION_VALUES + width) * question.complete + width * question.score
    source = common.opened(session, model, given, question.known, BLOCK_VALUES // each, keep)
    files = source.file_names() if with_file or (keep and source.n_shards > 1) else None
    twice = source.plan.schema.id == "id" and "id" in source.plan.kept and not is_hdf5(output)
    answerer = _Query(model, question, method, is_hdf5(output), vectors, twice, files)
    common.tell(written(session, answerer, source, output, "query"), given)
