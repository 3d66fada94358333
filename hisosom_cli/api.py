"""The door of the Python API: `fit` and `load` check their arguments and return a `Model`."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis.batches import Answer, Work
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, rows_from
from hisosom_cli.interrupts import interruptible, warn
from hisosom_cli.io.artifact import digest_of
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.io.model_file import read_model, write_model
from hisosom_cli.io.readers import Block, Source, plan_training
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine.resources import allowed_cores, allowed_memory
from hisosom_cli.streams.rows import OneShard
from hisosom_cli.streams.workers import Threads, one_blas_thread

__all__ = ["Model", "fit", "load"]

BLOCK_CELLS = 1 << 24  # the blocks of an array are views of it, so large ones cost nothing
_ROWS = (Path("The rows"),)  # their name in messages
FEW_ROWS = 16  # fit in one block, however wide they are


class PythonInput(TableInput):
    """An array or a data frame. A short matrix in the model's own columns needs no reader."""

    where = str(_ROWS[0])

    def reduce(
        self, model: Model, work: Work, mask: np.ndarray | None, keep: Sequence[str], hide: bool
    ) -> Any:
        x = self.source.in_memory
        if keep or not _is_one_block(x, model):
            with one_blas_thread():
                return super().reduce(model, work, mask, keep, hide)
        with rows_from(0, self.where):
            batch = model.prepare(Block(np.ascontiguousarray(x)), 0, mask if hide else None)
            answer = Answer(work(batch), batch.notes)
        return self.conclude(answer)


def _is_one_block(x: Any, model: Model) -> bool:
    return (
        type(x) is np.ndarray
        and x.dtype in (np.float32, np.float64)
        and x.shape[1:] == (len(model.columns),)
        and 0 < len(x) <= FEW_ROWS
        and model.schema.is_plain
        and not np.count_nonzero(np.isinf(x))
    )


class PythonFrontend:
    """Rows come in through the readers, as a file's do, and warnings are raised."""

    def as_input(self, rows: Any, jobs: int) -> TableInput:
        return PythonInput(Source(_ROWS, in_memory=rows), None, Threads(jobs), warn, "", _memory())

    def save(self, model: Model, path: str | os.PathLike[str]) -> None:
        RunFolder.check_not_an_artifact(Path(path))
        write_model(Path(path), model)

    def plot(self, model: Model, kind: str | None, rows: Any, **options: Any) -> Any:
        from hisosom_cli.views.notebook import make_plot

        given = None if rows is None else self.as_input(rows, model.jobs)
        return make_plot(model, kind, given, **options)

    def report(self, model: Model, path: Any, rows: Any, **options: Any) -> Any:
        from hisosom_cli.io.outputs import check_ending
        from hisosom_cli.views.notebook import make_report

        check_ending(path and Path(path), (".html", ".htm"))
        given = None if rows is None else self.as_input(rows, model.jobs)
        return make_report(model, path, given, **options)


@cache
def _memory() -> int:
    return allowed_memory()


def _count_threads(jobs: int | None) -> int:
    if jobs is not None and not (isinstance(jobs, int | np.integer) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}. Give a number of threads, or None for every core.")
    return jobs or allowed_cores()


@interruptible
def load(path: str | os.PathLike[str], *, jobs: int | None = None) -> Model:
    """Read a trained model.

    Parameters
    ----------
    path : str or path
        A model file, or a run folder.
    jobs : int, optional
        The threads that the model's methods use; by default every core.
    """
    folder = RunFolder(Path(path))
    model = folder.with_rows(folder.load_model()) if Path(path).is_dir() else read_model(Path(path))
    return replace(model, jobs=_count_threads(jobs), frontend=PythonFrontend())


@interruptible
def fit(
    x: Any,
    settings: Mapping[str, Any] | None = None,
    *,
    labels: Any = None,
    weights: Any = None,
    start: Model | None = None,
    allow_drift: bool = False,
    jobs: int | None = None,
) -> Model:
    """Train H-ISOSOM.

    Parameters
    ----------
    x : array, sparse matrix, data frame or AnnData of shape (rows, columns)
        NaN is an unknown cell. Columns get their roles as a file's do. A large float32 array is
        not copied, so leave it unchanged until the model has been clustered or saved.
    settings : mapping, optional
        The keys of a config, dotted or nested. No rows are held out unless it asks for that.
    labels, weights : array of shape (rows,), optional
        Each row's label, and its weight of 0 or more. A frame's own columns can serve instead.
    start : Model, optional
        A model to go on from, as the setting `train.start` names one.
    allow_drift : bool
        Train a new map if `start` fits the rows far worse than its own, instead of refusing them.
    jobs : int, optional
        The threads for the training and the model's methods; by default every core. It never
        changes a result.
    """
    from hisosom_cli.io.provenance import provenance
    from hisosom_cli.io.source import roles_of
    from hisosom_cli.settings.python import settings_of
    from hisosom_cli.settings.schema import PREVIOUS
    from hisosom_cli.training import Store, train

    started, chosen, jobs = time.perf_counter(), settings_of(settings or {}), _count_threads(jobs)
    if chosen.train.start == PREVIOUS:
        raise InputError("train.start is previous, but there is no run folder. Give start=model.")
    start = start or (load(chosen.train.start) if chosen.train.start else None)
    source = Source(
        (Path(Store.where),),
        chosen.data.key,
        transpose=chosen.data.transpose,
        in_memory=x,
        threads=jobs,
    )

    # As one block, a float32 matrix can be trained on where it is.
    cells = x.size if isinstance(x, np.ndarray) and x.dtype == np.float32 else BLOCK_CELLS

    def rows(like: Schema | None) -> OneShard:
        plan = plan_training(source, roles_of(chosen.data), cells, like=like)
        schema, blocks = plan.schema, plan.all_blocks()
        if labels is not None or weights is not None:
            blocks = _add_columns(blocks, _label_texts(labels), _check_weights(weights))
            schema = replace(schema, weight=schema.weight if weights is None else "weight")
        return OneShard(schema, blocks)

    store = Store(chosen, Threads(jobs), warn, lambda: [start] if start else [], allow_drift)
    store.memory = _memory()
    with one_blas_thread():
        train(rows, chosen, store)
        model = store.finish()
    schema = model.schema
    if labels is None and schema.label and schema.named and hasattr(x, "columns"):
        labels = x[schema.label]
    kind = np.asarray(labels).dtype
    data = replace(model.data, label_type=kind.name if kind.kind in "biuf" else None)
    made = provenance(time.perf_counter() - started, jobs)
    origin = replace(model.origin, digest=digest_of(*model.tree.nodes), made=made)
    return replace(model, data=data, origin=origin, jobs=jobs, frontend=PythonFrontend())


def _label_texts(labels: Any) -> np.ndarray | None:
    from hisosom_cli.analysis.grouping import index_values
    from hisosom_cli.io.readers.cells import as_text

    if labels is None:
        return None
    if (given := np.asarray(labels)).ndim != 1:
        raise InputError(f"labels has the shape {given.shape}. Give one label for each row.")
    values, codes = index_values(given)
    return np.array(["" if value is None else as_text(value) for value in values], object)[codes]


def _check_weights(weights: Any) -> np.ndarray | None:
    if weights is None:
        return None
    given = np.array(weights, float)
    if given.ndim != 1 or not (np.isfinite(given) & (given >= 0)).all():
        raise InputError("weights must hold one finite number of 0 or more for each row.")
    return given


def _add_columns(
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
