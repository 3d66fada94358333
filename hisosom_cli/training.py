"""Train a model from start to end, in memory. The commands run the same stages one at a time."""

from collections.abc import Iterable

from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.fit import Hierarchy, fit_hierarchy
from hisosom_cli.hierarchy.level import Training
from hisosom_cli.preprocess.prepare import Prepared, prepare, read_rows
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import ArrayRows, InputBlock, block_rows, in_blocks
from hisosom_cli.streams.scratch import MemoryScratch
from hisosom_cli.streams.workers import Workers

WHERE = "The data"


def train(
    schema: Schema, blocks: Iterable[InputBlock], settings: Settings, workers: Workers
) -> tuple[Prepared, Hierarchy]:
    scratch = MemoryScratch()
    schema = with_images(schema, settings.data.image_shape)
    raw = read_rows(blocks, len(schema.names), settings, WHERE, scratch)
    prepared = prepare(raw, schema, settings.data, WHERE, workers)
    kept = (rows for rows, _ in prepared.parts)
    rows = ArrayRows(list(in_blocks(kept, block_rows(prepared.facts.width))))
    return prepared, fit_hierarchy(Training(rows, prepared.facts.power, settings, workers, scratch))
