"""The rows that the `data` settings name: files, a generated surface, or Python's own."""

import glob
from dataclasses import replace
from pathlib import Path

from hisosom_cli.columns.schema import Schema
from hisosom_cli.io.readers import Block, Roles, Rows, Source, open_training
from hisosom_cli.settings.schema import Data


def source_files(data: Data) -> list[Path]:
    """`data.path`, with each pattern replaced by its matches in order."""
    files: list[Path] = []
    for entry in data.path:
        matches = [] if Path(entry).exists() else sorted(glob.glob(entry))  # noqa: PTH207
        files += map(Path, matches or [entry])
    return files


def roles_of(data: Data) -> Roles:
    return Roles(
        data.columns or None, data.exclude, data.label, data.id, data.weight, data.categorical
    )


def open_source(data: Data) -> Rows:
    if data.generate:
        from hisosom_cli.datasets.surfaces import surface_blocks

        blocks = surface_blocks(data.generate.name, data.generate.n_samples, data.generate.seed)
        return Rows(Schema(list("xyz"), list("xyz"), True), map(Block, blocks))
    header = None if data.header == "auto" else data.header
    paths = tuple(source_files(data))
    source = Source(paths, data.key, header, data.transpose, data.delimiter, data.decimal)
    source = replace(source, compensate=data.compensate, latitude_weight=data.latitude_weight)
    return open_training(source, roles_of(data))
