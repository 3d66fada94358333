"""`fit`: check Python's arguments, and train with the stages that the commands use."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hisosom_cli.analysis.trained import Origin
from hisosom_cli.api.model import Model, load, thread_count
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import digest_of
from hisosom_cli.io.readers import Block, open_training
from hisosom_cli.io.readers.types import memory_source
from hisosom_cli.streams.workers import Threads

BLOCK_CELLS = 1 << 24  # the blocks of an array are views of it, so large ones cost nothing


def fit(
    x: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    labels: Any = None,
    weights: Any = None,
    start: Model | None = None,
    jobs: int | None = None,
) -> Model:
    """Train H-ISOSOM on an array or a data frame, in which NaN is an unknown cell.

    `settings` has the keys of a config, dotted or nested. No rows are held out unless it asks.
    `labels` and `weights` have one value for each row; a frame's own columns can serve too.
    `start` is a model to go on from, as the file in `train.start` would be.
    """
    from threadpoolctl import threadpool_limits

    from hisosom_cli.io.provenance import provenance
    from hisosom_cli.io.source import roles_of
    from hisosom_cli.settings.python import settings_of
    from hisosom_cli.settings.schema import PREVIOUS
    from hisosom_cli.training import WHERE, train

    started, chosen, jobs = time.perf_counter(), settings_of(settings or {}), thread_count(jobs)
    if chosen.train.start == PREVIOUS:
        raise InputError("train.start is previous, but there is no run folder. Give start=model.")
    start = start or (load(chosen.train.start) if chosen.train.start else None)
    source = replace(memory_source(x, WHERE), transpose=chosen.data.transpose)
    schema, blocks = open_training(source, roles_of(chosen.data), BLOCK_CELLS)
    if labels is not None or weights is not None:
        blocks = _with_columns(blocks, _label_texts(labels), _checked_weights(weights))
        schema = replace(schema, weight=schema.weight if weights is None else "weight")
    with threadpool_limits(1):  # BLAS's own threads would sum in another order
        prepared, hierarchy = train(schema, blocks, chosen, Threads(jobs), start)
    tree, anchors, embedding, levels = hierarchy
    if labels is None and schema.label and schema.named and hasattr(x, "columns"):
        labels = x[schema.label]
    data = replace(prepared.facts, label_type=_label_type(labels))
    made = provenance(time.perf_counter() - started, jobs)
    origin = Origin(digest_of(*tree.nodes), "", [], chosen.recorded(), made)
    parts = tree, prepared.transforms, anchors, data, embedding, levels, origin
    found = Model(*parts, prepared.reference, jobs=jobs)
    return found.with_clusters_for(chosen.cluster)


def _label_type(labels: Any) -> str | None:
    kind = np.asarray(labels).dtype
    return kind.name if kind.kind in "biuf" else None


def _label_texts(labels: Any) -> np.ndarray | None:
    from hisosom_cli.io.readers.cells import as_text

    if labels is None:
        return None
    if (given := np.asarray(labels)).ndim != 1:
        raise InputError(f"labels has the shape {given.shape}. Give one label for each row.")
    return np.array([as_text(value) for value in given.tolist()], object)


def _checked_weights(weights: Any) -> np.ndarray | None:
    if weights is None:
        return None
    given = np.array(weights, float)
    if given.ndim != 1 or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("weights must hold one finite number of 0 or more for each row.")
    return given


def _with_columns(
    blocks: Iterable[Block], labels: np.ndarray | None, weights: np.ndarray | None
) -> Iterator[Block]:
    given = {"label": labels, "weight": weights}
    columns: dict[str, Any] = {name: column for name, column in given.items() if column is not None}
    stop = 0
    for block in blocks:
        start, stop = stop, stop + block.x.shape[0]
        if all(len(column) >= stop for column in columns.values()):
            yield replace(block, **{name: column[start:stop] for name, column in columns.items()})
    for name, column in columns.items():
        if len(column) != stop:
            raise InputError(f"There are {len(column):,} {name}s for {stop:,} rows. Give one each.")
