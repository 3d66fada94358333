"""`fill`: the user's own table, with its gaps filled."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.columns.labels import match_spellings
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.io.outputs import ResultWriter, is_hdf5
from hisosom_cli.io.tables import table_writer
from hisosom_cli.model import Model
from hisosom_cli.preprocess.cells import dense
from hisosom_cli.runs.answer import Arrays, Job, model_writer, row_keys, write_results

BLOCK_CELLS = 1 << 19  # half the usual block, since filling makes several copies
TEXT_DIGITS = 7  # of an estimate that is written among text: all that float32 holds


@contextmanager
def _open_table(model: Model, path: Path | None) -> Iterator[ResultWriter]:
    with table_writer(path, metadata={"model": model.id}) as table:
        yield ResultWriter(lambda columns, _: table.encode(columns), table.write)


def _answer(
    model: Model,
    mask: np.ndarray | None,
    level: int | None,
    with_sd: bool,
    hdf5: bool,
    own_names: dict[str, str],
    batch: Batch,
) -> tuple[Arrays, Arrays | None]:
    """`own_names` has the input's name for each of the model's columns that it has."""
    kept, given, (filled, sd) = (
        batch.block.kept or {},
        dense(batch.x),
        model.fill(batch, level=level),
    )
    gaps = np.isnan(given)
    for name, texts in zip(model.schema.categorical, batch.block.categories, strict=True):
        at = model.columns.index(name)
        if mask is None or mask[at]:  # a category that training did not see is still the user's
            gaps[:, at] &= np.array(match_spellings(texts, model.data.categories[name])) == ""
    filled, sd = np.where(gaps, filled, given), np.where(gaps, sd, 0.0)
    if hdf5:
        numbers = {own for name, own in own_names.items() if name not in model.data.categories}
        rest = {name: column for name, column in kept.items() if name not in numbers}
        return row_keys(batch) | {"x": filled} | ({"sd": sd} if with_sd else {}), rest
    table, deviations = dict(kept), {}
    for at, (name, values) in enumerate(model.by_name(filled).items()):
        own, unit = own_names.get(name, name), model.schema.units.get(name, "")
        table[own] = _patch(kept[own], gaps[:, at], values, unit) if own in kept else values
        deviations[f"{own}_sd"] = sd[:, at]
    return table | deviations if with_sd else table, None


def _patch(column: np.ndarray, gaps: np.ndarray, values: np.ndarray, unit: str) -> np.ndarray:
    """Put `values` in the gaps of the user's `column`. Its type must not depend on the block."""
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
    model: Model,
    rows: TableInput,
    output: Path | None,
    known: tuple[str, ...],
    level: int | None,
    sd: bool,
) -> None:
    mask, hdf5 = model.known_mask(known), is_hdf5(output)
    source = rows.open(model, mask, "all", BLOCK_CELLS // len(model.columns))
    own_names = source.plan.schema.aliases
    for name in (f"{own_names.get(name, name)}_sd" for name in model.columns if sd):
        if name in source.plan.kept:
            raise InputError(
                f"{rows.where} has a column {shown(name)}, which --sd would write too. Rename it."
            )
    answer = partial(_answer, model, mask, level, sd, hdf5, own_names)
    job = Job("fill", source, answer, partial(model_writer if hdf5 else _open_table, model))
    rows.conclude(write_results(job, rows.workers, output))
