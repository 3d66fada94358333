"""`fill`: the user's own table, with its gaps filled."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis.batches import Batch
from hisosom_cli.columns.labels import match_spellings
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.io.outputs import ResultWriter, is_hdf5, is_parquet, is_text
from hisosom_cli.io.patching import patch_categories, patch_numbers
from hisosom_cli.io.tables import table_writer
from hisosom_cli.model import Model
from hisosom_cli.preprocess.cells import dense
from hisosom_cli.runs.answer import Arrays, Job, model_writer, row_keys, write_results

BLOCK_CELLS = 1 << 18  # a quarter of the usual block, since filling makes many copies


@contextmanager
def _open_table(metadata: dict[Any, Any], path: Path | None) -> Iterator[ResultWriter]:
    with table_writer(path, metadata) as table:
        yield ResultWriter(lambda columns, _: table.encode(columns), table.write)


@dataclass(frozen=True)
class _Filling:
    model: Model
    given: Schema  # of the input
    mask: np.ndarray | None
    level: int | None
    with_sd: bool
    declared: bool  # whether the input's types were chosen by its writer, and not found by us

    def _estimate(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the filled rows, their standard deviations, and where the gaps were."""
        model, given = self.model, dense(batch.x)
        (filled, sd), gaps = model.fill(batch, level=self.level), np.isnan(given)
        for name, texts in zip(model.schema.categorical, batch.block.categories, strict=True):
            at = model.columns.index(name)
            if self.mask is None or self.mask[at]:  # a category that training did not see stays
                gaps[:, at] &= np.array(match_spellings(texts, model.data.categories[name])) == ""
        return np.where(gaps, filled, given), np.where(gaps, sd, 0.0), gaps

    def as_arrays(self, batch: Batch) -> tuple[Arrays, Arrays]:
        filled, sd, _ = self._estimate(batch)
        numbers = {own for n, own in self.given.aliases.items() if n not in self.given.categorical}
        rest = {n: column for n, column in (batch.block.own or {}).items() if n not in numbers}
        return row_keys(batch) | {"x": filled} | ({"sd": sd} if self.with_sd else {}), rest

    def as_table(self, batch: Batch) -> tuple[Arrays, None]:
        data, (filled, sd, gaps) = self.model.data, self._estimate(batch)
        table, deviations, whole = dict(batch.block.own or {}), {}, set(data.whole)
        for at, (name, values) in enumerate(self.model.by_name(filled).items()):
            own = self.given.aliases.get(name, name)
            if own not in table:
                table[own] = values
            elif name in data.categories:
                table[own] = patch_categories(
                    table[own], gaps[:, at], values, data.categories[name]
                )
            else:
                written = self.given.decimal or ".", data.schema.units.get(name, "")
                rounded = self.declared or at in whole
                table[own] = patch_numbers(table[own], gaps[:, at], values, rounded, *written)
            deviations[f"{own}_sd"] = sd[:, at]
        return table | deviations if self.with_sd else table, None


def fill(
    model: Model,
    rows: TableInput,
    output: Path | None,
    known: tuple[str, ...],
    level: int | None,
    sd: bool,
) -> None:
    mask, most_rows = model.known_mask(known), BLOCK_CELLS // len(model.columns)
    source = rows.open(
        model, mask, "all", most_rows, to_parquet=is_parquet(output), verbatim=is_text(output)
    )
    given, metadata = source.plan.schema, source.plan.own_schema.metadata or {}
    added = {f"{given.aliases.get(name, name)}_sd" for name in model.columns if sd}
    for name in filter(added.__contains__, source.plan.kept_names):
        raise InputError(
            f"{rows.where} has a column {shown(name)}, which --sd would write too. Rename it."
        )
    filling = _Filling(model, given, mask, level, sd, bool(metadata))
    if is_hdf5(output):
        job = Job("fill", source, filling.as_arrays, partial(model_writer, model))
    else:
        stamped = metadata | {b"model": model.id}
        job = Job("fill", source, filling.as_table, partial(_open_table, stamped))
    rows.conclude(write_results(job, rows.workers, output))
