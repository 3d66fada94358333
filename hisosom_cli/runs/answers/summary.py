"""`summary`: counts, shares and means for each cluster or root node, or transitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis.summary import CALENDAR, Grouping, Summary, Sums, Transitions, by_values
from hisosom_cli.errors import InputError
from hisosom_cli.io.outputs import check_ending, is_hdf5
from hisosom_cli.io.readers import Block
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.inputs import FILE, Input, training_source
from hisosom_cli.runs.answers.own_rows import OwnBlock, OwnRows
from hisosom_cli.runs.answers.streaming import Shards, summed, workers_for
from hisosom_cli.runs.session import Session


@dataclass(frozen=True)
class _Summing:
    model: Model
    grouping: Grouping
    by: str | None
    files: np.ndarray | None = None  # each shard's name, if that is what `by` means

    def of_block(self, block: Block) -> Sums:
        kept = block.kept
        if self.files is not None:
            kept = {FILE: self.files[[block.file]].repeat(block.x.shape[0])}
        return self.grouping.of_block(self.model, block, by_values(self.by, kept, block.id))

    def of_own(self, block: OwnBlock) -> Sums:
        model, rows, kept = self.model, block.rows, None
        if self.by is not None and self.by == model.schema.label:
            kept = {self.by: np.array([*model.data.labels, ""], object)[rows.label]}
        x, values = model.transforms.invert(rows.x), by_values(self.by, kept, block.id)
        return self.grouping.sums(model, rows, x, block.id, values)


def _training_files(session: Session, model: Model) -> Input | None:
    """For what data.h5 does not hold: the files' names, other columns, and the exact values."""
    source = training_source(model)
    source = replace(source, paths=tuple(session.data_files() or source.paths))
    at_hand = source.paths and all(path.exists() for path in source.paths)
    return Input(source) if at_hand else None


def _in_data(model: Model, by: str | None) -> bool:
    """Whether data.h5 has all that the summary needs."""
    times = by in CALENDAR and by not in model.schema.file_names
    return by is None or by == model.schema.label or times


def summary(
    session: Session,
    model: Model,
    given: Input | None,
    by: str | None,
    grouping: Grouping,
    output: Path | None,
) -> None:
    """Of `given`, or else of the rows that the model was trained on."""
    check_ending(output)
    source: Shards
    work: Callable[[Any], Sums]
    exact = model.data.width >= len(model.columns) and not model.transforms.cosine
    if given is None and not (exact and _in_data(model, by) and not grouping.known):
        given = _training_files(session, model)
        if given is None and not _in_data(model, by):
            raise InputError(
                f"Summarising by {by} needs the training files, which are not at hand. Give them "
                "with -i."
            )
    if given is None:
        source, work = OwnRows.of(session.folder, model), _Summing(model, grouping, by).of_own
    else:
        special = by in (FILE, *CALENDAR) and by not in model.schema.file_names
        keep = [by] if by is not None and not special else None
        source = common.opened(session, model, given, grouping.known, keep=keep)
        files = source.file_names() if special and by == FILE else None
        work = _Summing(model, grouping, by, files).of_block
    total = summed(work, source, workers_for(session, source), "summary")
    result = grouping.result(model, total, by is not None)
    with common.model_writer(model, output, vectors=not grouping.transitions) as write:
        kept = None if by is None or result.by is None else {by: result.by}
        write(_lines(model, grouping.name(model), result, is_hdf5(output)), kept)


def _lines(model: Model, group: str, result: Summary | Transitions, hdf5: bool) -> dict[str, Any]:
    counts = {"rows": result.rows, "share": result.share}
    if isinstance(result, Transitions):
        return {"from": result.before, "to": result.after} | counts
    return {group: result.group, **counts, "x": common.vectors_for(model, result.mean, hdf5)}
