"""The files, or Python's rows, that are put to a model: opened in the model's columns."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis import asking
from hisosom_cli.analysis.trained import Trained
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, listed
from hisosom_cli.io.readers import STDIN, Block, Source, plan_query
from hisosom_cli.io.readers.files import describe
from hisosom_cli.io.readers.query import Keep, QueryPlan

FILE = "file"  # the column that names each row's file, in `--keep` and `--by`


class Input(NamedTuple):
    source: Source
    id_column: str | None = None

    @property
    def where(self) -> str:
        return describe(self.source.paths[0]) + ", ..." * (len(self.source.paths) > 1)


def row_keys(start: int, block: Block) -> dict[str, np.ndarray]:
    """The columns that join a result back to the input."""
    row = {"row": np.arange(start, start + block.x.shape[0])}
    return row if block.id is None else row | {"id": block.id}


@contextmanager
def _as_options(source: Source) -> Iterator[None]:
    """The readers' remedies name config keys; for a query's file the same choices are options."""
    try:
        yield
    except InputError as error:
        if source.in_memory is not None:
            raise
        keys = r"data\.(key|header|skip|transpose|delimiter|decimal)\b(?![:,] line)"
        raise InputError(re.sub(rf"(?<=[ ,(]){keys}", r"--\1", str(error))) from None


@dataclass(frozen=True)
class OpenInput:
    """Its shards can be read on any worker."""

    plan: QueryPlan
    given: Input

    @classmethod
    def of(cls, given: Input, schema: Schema, step: int, **rules: Any) -> "OpenInput":
        """In blocks of `step` rows. `rules` are those of `plan_query`."""
        rules |= {"id_column": given.id_column, "block_cells": step * len(schema.names)}
        with _as_options(given.source):
            return cls(plan_query(given.source, schema, **rules), given)

    @property
    def n_shards(self) -> int:
        return self.plan.n_shards

    @property
    def is_stream(self) -> bool:
        """Whether only this process can read it, and only once."""
        return any(path == STDIN or path.is_fifo() for path in self.plan.paths)

    def blocks(self, shard: int) -> Iterator[Block]:
        with _as_options(self.given.source):
            yield from self.plan.blocks(shard)

    def count_rows(self, shard: int) -> int:
        with _as_options(self.given.source):
            return self.plan.count_rows(shard)

    def where(self, shard: int) -> str:
        return describe(self.plan.paths[shard])

    def file_names(self) -> np.ndarray:
        """Each shard's name, with as many of its folders as tell it from the others."""
        paths = [path.absolute() for path in self.plan.paths]
        if len({path.name for path in paths}) == len(set(paths)):
            return np.array([path.name for path in paths], object)
        return np.array(
            [str(path.relative_to(os.path.commonpath(paths))) for path in paths], object
        )


def training_source(model: Trained) -> Source:
    """The training files, and how they were read."""
    data, paths = model.origin.settings["data"], tuple(map(Path, model.origin.files))
    header = None if data["header"] == "auto" else data["header"]
    source = Source(paths, tuple(data["key"]), header, data["transpose"], data["delimiter"])
    texts = [text for text in data.get("missing", ()) if isinstance(text, str)]
    missing = () if data.get("missing") == "auto" else tuple(texts)
    source = replace(source, skip=tuple(data.get("skip", ())), missing=missing)
    return replace(source, decimal=data["decimal"], compensate=data.get("compensate", False))


def open_input(
    model: Trained, given: Input, mask: np.ndarray | None, most: int = 1 << 16, keep: Keep = None
) -> OpenInput:
    """In blocks of at most `most` rows. The input must have the columns of the `mask`."""
    step = max(1, min(most, asking.rows_at_a_time(model.data)))
    rules = {"fallback": training_source(model), "lenient": mask is not None, "keep": keep}
    opened = OpenInput.of(given, model.schema, step, **rules)
    wanted = set() if mask is None else set(np.compress(mask, model.columns).tolist())
    if lacking := [name for name in opened.plan.lacking if name in wanted]:
        raise InputError(
            f"{given.where} lacks {listed(lacking)}, which known= names. Rename its columns, or "
            "leave these out of known=."
        )
    return opened
