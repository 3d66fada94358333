"""`fill`: the user's own table, with its gaps filled."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hisosom_cli.analysis import asking
from hisosom_cli.columns.labels import match_spellings
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.io.outputs import ResultWriter, is_hdf5
from hisosom_cli.io.readers import Block
from hisosom_cli.io.tables import table_writer
from hisosom_cli.model import Model
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.common import Arrays
from hisosom_cli.runs.answers.inputs import Input, open_input, row_keys
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.answers.streaming import written
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.session import Session

BLOCK_CELLS = 1 << 19
TEXT_DIGITS = 7  # of an estimate that is written among text


class Filling(NamedTuple):
    known: tuple[str, ...] = ()
    level: int | None = None
    sd: bool = False


@dataclass(frozen=True)
class _Fill:
    model: Model
    filling: Filling
    hdf5: bool
    own_names: dict[str, str]  # the input's name for each of the model's columns that it has

    @contextmanager
    def writer(self, path: Path | None) -> Iterator[ResultWriter]:
        if self.hdf5:
            with common.model_writer(self.model, path) as writer:
                yield writer
        else:
            with table_writer(path, metadata={"model": self.model.id}) as table:
                yield ResultWriter(lambda columns, _: table.encode(columns), table.write)

    def answer(self, start: int, block: Block) -> tuple[Arrays, Arrays | None, Notes]:
        model, kept = self.model, block.kept or {}
        x, unseen = asking.in_units(model.data, model.transforms, block)
        filled, sd = model.fill(x, known=self.filling.known, level=self.filling.level)
        given = asking.dense(x)
        gaps = np.isnan(given)
        for name, texts in zip(model.schema.categorical, block.categories, strict=True):
            # A category that training did not see is still the user's value.
            spelt = match_spellings(texts, model.data.categories[name])
            gaps[:, model.columns.index(name)] &= np.array(spelt, object) == ""
        filled, sd = np.where(gaps, filled, given), np.where(gaps, sd, 0.0)
        if self.hdf5:
            trained = {self.own_names[n] for n in self.own_names if n not in model.data.categories}
            rest = {name: column for name, column in kept.items() if name not in trained}
            arrays = (
                row_keys(start, block) | {"x": filled} | ({"sd": sd} if self.filling.sd else {})
            )
            return arrays, rest, Notes(unseen=unseen)
        table, deviations = dict(kept), {}
        for at, (name, values) in enumerate(model.by_name(filled).items()):
            own = self.own_names.get(name, name)
            unit = model.schema.units.get(name, "")
            table[own] = _patched(kept[own], gaps[:, at], values, unit) if own in kept else values
            deviations[f"{own}_sd"] = sd[:, at]
        return table | deviations if self.filling.sd else table, None, Notes(unseen=unseen)


def _patched(column: np.ndarray, gaps: np.ndarray, values: np.ndarray, unit: str) -> np.ndarray:
    """The user's `column` with `values` in its gaps. Its type must not depend on the block."""
    if values.dtype.hasobject:  # categories
        if column.dtype.hasobject:
            return np.where(gaps, values, column)
        patched, texts = column.copy(), values[gaps].astype(str)
        truths = column.dtype.kind == "b"
        patched[gaps] = (
            np.isin(np.char.lower(texts), ("true", "1")) if truths else texts.astype(column.dtype)
        )
        return patched
    if column.dtype.hasobject:
        patched = column.copy()
        patched[gaps] = [f"{value:.{TEXT_DIGITS}g} {unit}".strip() for value in values[gaps]]
        return patched
    kind = column.dtype if column.dtype.kind == "f" else np.dtype(float)
    return np.where(gaps, values, np.ma.getdata(column)).astype(kind.name)


def fill(
    session: Session, model: Model, given: Input, filling: Filling, output: Path | None
) -> None:
    common.check_output(output)
    step, mask = BLOCK_CELLS // len(model.columns), model.known_mask(filling.known)
    source = open_input(model, common.with_memory(session, given), mask, step, "all")
    own_names = {name: source.plan.schema.aliases[name] for name in source.plan.schema.names}
    for name in (f"{own_names.get(name, name)}_sd" for name in model.columns if filling.sd):
        if name in source.plan.kept:
            raise InputError(
                f"{given.where} has a column {shown(name)}, which --sd would write too. Rename it."
            )
    if source.plan.lacking:
        log.info("%s lacks %s, which is added", given.where, listed(source.plan.lacking))
    answerer = _Fill(model, filling, is_hdf5(output), own_names)
    common.tell(written(session, answerer, source, output, "fill"), given)
