"""Train a model from start to end, in memory. The commands run the same stages one at a time."""

from collections.abc import Iterable

from hisosom_cli.analysis.trained import Trained
from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.hierarchy.fit import Hierarchy, Stages, fit_hierarchy
from hisosom_cli.hierarchy.level import Training
from hisosom_cli.preprocess.facts import Earlier
from hisosom_cli.preprocess.prepare import Preparation, PreparedData
from hisosom_cli.preprocess.scaled_rows import Scaler
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import InputBlock, OneShard
from hisosom_cli.streams.scratch import MemoryScratch
from hisosom_cli.streams.workers import Workers
from hisosom_cli.warm_start.checks import check_settings

WHERE = "The data"


def prepare_training(
    schema: Schema,
    blocks: Iterable[InputBlock],
    settings: Settings,
    workers: Workers,
    earlier: Earlier | None = None,
) -> tuple[PreparedData, Training]:
    scratch, schema = MemoryScratch(), with_images(schema, settings.data.image_shape)
    preparation = Preparation(OneShard(schema, blocks), settings, WHERE, earlier)
    table = preparation.read(scratch, workers)
    facts, transforms = preparation.fit(table, workers)
    scaler = Scaler(table.rows, facts, transforms, settings.seed)
    _, reference, rows = scaler.run(workers, None, hold=True)
    assert rows
    training = Training(rows, facts.power, settings, workers, scratch)
    return PreparedData(facts, transforms, reference), training


def train(
    schema: Schema,
    blocks: Iterable[InputBlock],
    settings: Settings,
    workers: Workers,
    start: Trained | None = None,
) -> tuple[PreparedData, Hierarchy]:
    """With `start`, the maps go on from that model's."""
    stages, earlier = Stages(), None
    if start:
        from hisosom_cli.warm_start.stages import WarmStages

        check_settings(start, settings)
        stages, earlier = WarmStages(start), Earlier(start.data, start.transforms)
    prepared, training = prepare_training(schema, blocks, settings, workers, earlier)
    return prepared, fit_hierarchy(training, stages)
