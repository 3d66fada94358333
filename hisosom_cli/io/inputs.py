"""The files, or Python's rows, that are put to a model, opened in the model's columns."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis import validation
from hisosom_cli.analysis.batches import Answer, Batch, Work, reduce_blocks
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers import Block, Source, plan_query
from hisosom_cli.io.readers.files import describe
from hisosom_cli.io.readers.query import Keep, QueryPlan
from hisosom_cli.io.tables.base import FEWEST_ROWS
from hisosom_cli.model import Input, Model
from hisosom_cli.streams.workers import Workers

FILE = "file"  # the column that names each row's file, in `--keep` and `--by`
_OPTIONS = {
    f"data.{key}": f"--{key}"
    for key in ("key", "header", "skip", "transpose", "delimiter", "decimal")
}
MOST_BLOCK_ROWS = 1 << 16  # so that threads share even narrow rows
# However few the rows, a kept column takes the first in each block that is under way or that waits
# for its row group, and a column of vectors takes the second, or the third in a Parquet writer.
KEPT_COLUMN_BYTES, VECTOR_COLUMN_BYTES, PARQUET_COLUMN_BYTES = 3000, 8500, 15_000


@contextmanager
def _naming_options(source: Source) -> Iterator[None]:
    """The readers' remedies name config keys; for a query's file the same choices are options."""
    try:
        yield
    except InputError as error:
        if source.in_memory is not None:
            raise
        raise InputError(error.worded(_OPTIONS), *error.settings) from None


@dataclass(frozen=True)
class OpenInput:
    """A `BlockSource` of the user's rows. It can be sent to a worker."""

    plan: QueryPlan
    source: Source
    prepare: Callable[[Block, int], Batch]
    files: list[str] | None = None  # each shard's name, if that is to be a kept column

    @property
    def n_shards(self) -> int:
        return self.plan.n_shards

    def blocks(self, shard: int) -> Iterator[Block]:
        with _naming_options(self.source):
            for block in self.plan.blocks(shard):
                if self.files:
                    name = np.broadcast_to(np.array(self.files[shard], object), block.x.shape[0])
                    block = replace(block, own={FILE: name} | (block.own or {}))
                yield block

    def count_rows(self, shard: int) -> int:
        with _naming_options(self.source):
            return self.plan.count_rows(shard)

    def where(self, shard: int) -> str:
        return describe(self.plan.paths[shard])

    def with_file_names(self) -> "OpenInput":
        """Keep each row's file too, named with as many folders as tell it from the others."""
        paths = [path.absolute() for path in self.plan.paths]
        if len({path.name for path in paths}) == len(set(paths)):
            return replace(self, files=[path.name for path in paths])
        common = os.path.commonpath(paths)
        return replace(self, files=[str(path.relative_to(common)) for path in paths])


@dataclass(frozen=True)
class TableInput(Input):
    source: Source
    id_column: str | None
    workers: Workers
    warn: Callable[[str], None]
    what: str = ""  # names the work in the display of progress
    room: float = math.inf

    @property
    def where(self) -> str:
        first = describe(self.source.paths[0])
        return f"{first}, ..." if len(self.source.paths) > 1 else first

    def plan(self, schema: Schema, block_rows: int, **rules: Any) -> QueryPlan:
        """Find the columns of `schema` in the input. `rules` are those of `plan_query`."""
        cells = block_rows * len(schema.names)
        with _naming_options(self.source):
            return plan_query(
                self.source, schema, id_column=self.id_column, block_cells=cells, **rules
            )

    def open(
        self,
        model: Model,
        mask: np.ndarray | None,
        keep: Keep = None,
        most_rows: int = MOST_BLOCK_ROWS,
        hide: bool = True,
        to_parquet: bool = False,
        vectors: int = 0,
        **kept: Any,
    ) -> OpenInput:
        """Open the rows in blocks of at most `most_rows`.

        The result will have so many columns of `vectors`, and `to_parquet` tells its format.
        `kept` has the `verbatim` and `copies` of `plan_query`. See `Input.reduce` for the rest.
        """
        step = max(1, min(most_rows, validation.rows_at_a_time(model.data)))
        rules = {"fallback": training_source(model), "lenient": mask is not None, "keep": keep}
        plan = self.plan(model.schema, step, **rules, **kept)
        blocks = 2 * self.workers.count + 2 + (FEWEST_ROWS // step if to_parquet else 0)
        need = KEPT_COLUMN_BYTES * len(plan.kept_names) * blocks
        need += vectors * (PARQUET_COLUMN_BYTES if to_parquet else VECTOR_COLUMN_BYTES)
        if need > self.room:
            raise InputError(
                f"{self.where}: a result of so many columns would need about {need >> 20:,} MiB, "
                f"and the memory limit leaves {self.room / 2**20:,.0f} MiB. Keep fewer columns, "
                + ("write an .h5 file, or raise --memory." if to_parquet else "or raise --memory.")
            )
        if mask is None and plan.lacking:
            lacking = listed(plan.lacking)
            self.warn(
                f"{self.where}: there is no {lacking}, so that counts as unknown in every row"
            )
        wanted = set() if mask is None else set(np.compress(mask, model.columns).tolist())
        if needed := [name for name in plan.lacking if name in wanted]:
            raise InputError(
                f"{self.where} lacks {listed(needed)}, which known= names. Rename its columns, or "
                "leave these out of known=.",
                "known=",
            )
        return OpenInput(plan, self.source, partial(model.prepare, mask=mask if hide else None))

    def conclude(self, answer: Answer | None) -> Any:
        """Give the warnings that came with the answer to all the rows, and return its result."""
        if answer is None:
            raise InputError(f"{self.where} has no rows of data. Give at least one.")
        for warning in answer.notes.warnings():
            self.warn(f"{self.where}: {warning}")
        return answer.result

    def reduce(
        self, model: Model, work: Work, mask: np.ndarray | None, keep: Sequence[str], hide: bool
    ) -> Any:
        columns = [*model.schema.file_names, *getattr(self.source.in_memory, "columns", ())]
        own = [name for name in keep if name in columns or name not in (FILE, *validation.CALENDAR)]
        source = self.open(model, mask, own or None, hide=hide)
        source = source.with_file_names() if FILE in keep and FILE not in own else source
        return self.conclude(reduce_blocks(work, source, self.workers, self.what))


def training_source(model: Model) -> Source:
    """Return the training files, and how they were read."""
    data = model.origin.settings["data"]
    missing = [text for text in data.get("missing", ()) if isinstance(text, str)]
    return Source(
        tuple(map(Path, model.origin.files)),
        tuple(data["key"]),
        None if data["header"] == "auto" else data["header"],
        data["transpose"],
        data["delimiter"],
        data["decimal"],
        compensate=data.get("compensate", False),
        skip=tuple(data.get("skip", ())),
        missing=() if data.get("missing") == "auto" else tuple(missing),
    )
