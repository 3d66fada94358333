"""The rows that the `data` settings name: files, a generated surface, or Python's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import (
    Block,
    Roles,
    Source,
    TrainingPlan,
    matching_paths,
    plan_training,
)
from hisosom_cli.settings.schema import Data, Generate


def source_files(data: Data) -> list[Path]:
    """`data.path`, with each pattern replaced by its matches in order."""
    return matching_paths(data.path)


def roles_of(data: Data) -> Roles:
    return Roles(
        data.columns or None, data.exclude, data.label, data.id, data.weight, data.categorical
    )


class _Surface(NamedTuple):
    asked: Generate
    n_shards: int = 1

    @property
    def schema(self) -> Schema:
        return Schema(list("xyz"), list("xyz"), True)

    def blocks(self, _: int, /) -> Iterator[Block]:
        from hisosom_cli.datasets.surfaces import surface_blocks

        return map(Block, surface_blocks(self.asked.name, self.asked.n_samples, self.asked.seed))


def plan_source(
    data: Data, memory: int | None = None, like: Schema | None = None, threads: int = 1
) -> TrainingPlan | _Surface:
    """It can be sent to workers. `memory` is the bytes that each open shard may hold.

    `like` is the schema of the model that training goes on from. The `threads` share a
    lone file, since several are shared out whole.
    """
    if data.generate:
        return _Surface(data.generate)
    files = source_files(data)
    source = Source(
        tuple(files),
        data.key,
        None if data.header == "auto" else data.header,
        data.transpose,
        data.delimiter,
        data.decimal,
        compensate=data.compensate,
        latitude_weight=data.latitude_weight,
        skip=data.skip,
        missing=()
        if data.missing == "auto"
        else tuple(m for m in data.missing if isinstance(m, str)),
        memory=memory,
        threads=threads if len(files) == 1 and files[0].is_file() else 1,
    )
    return plan_training(source, roles_of(data), like=like)
