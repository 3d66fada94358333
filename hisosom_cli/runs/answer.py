"""Write a model's answer to every block of an input: to a file, a folder of parts, or the terminal.

On threads, the caller reads and writes while the workers answer. With Dask, and on threads if there
are shards enough for parts, each worker takes whole shards and writes its own part.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import accumulate, chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hisosom_cli.analysis.batches import (
    Answer,
    Batch,
    BlockSource,
    Notes,
    PlacedBlock,
    answer_block,
    merge_all,
    place_blocks,
    takes_whole_shards,
)
from hisosom_cli.io.atomic import temporary_folder
from hisosom_cli.io.outputs import ResultWriter, join_results, result_writer
from hisosom_cli.io.parts import PartsFolder, part_name, replacing_parts
from hisosom_cli.model import Model
from hisosom_cli.streams.workers import Threads, Workers

Arrays = dict[str, Any]


class Job(NamedTuple):
    """A command's work on an input. It must be picklable."""

    what: str  # the command's name
    source: BlockSource
    answer: Callable[[Batch], tuple[Arrays, Arrays | None]]  # our arrays, and the kept columns
    open_writer: Callable[[Path | None], AbstractContextManager[ResultWriter]]


def _write_blocks(
    job: Job, blocks: Iterator[PlacedBlock], workers: Workers, path: Path | None
) -> Answer | None:
    """Write one file, unless there is no block."""
    if (first := next(blocks, None)) is None:
        return None
    with job.open_writer(path) as writer:
        task = partial(answer_block, lambda batch: writer.encode(*job.answer(batch)), job.source)
        notes = Notes()
        for _, answer in workers.map(task, chain([first], blocks), job.what if path else ""):
            writer.write(answer.result)
            notes = notes.merge(answer.notes)
    return Answer(None, notes)


def _write_shard(job: Job, task: tuple[int, int, Path]) -> Answer | None:
    shard, start, path = task
    return _write_blocks(job, place_blocks(job.source, [shard], start), Threads(1), path)


def _write_parts(job: Job, workers: Workers, paths: list[Path]) -> Answer | None:
    """Write each shard that has rows to its own path."""
    source, shards = job.source, range(job.source.n_shards)
    if not takes_whole_shards(workers, source):
        by_shard = groupby(place_blocks(source, shards), itemgetter(0))
        return merge_all(_write_blocks(job, own, workers, paths[at]) for at, own in by_shard)
    counts = workers.map(source.count_rows, shards[:-1], "counting rows")
    tasks = list(zip(shards, accumulate(counts, initial=0), paths, strict=True))
    return merge_all(workers.map(partial(_write_shard, job), tasks, job.what))


def write_results(job: Job, workers: Workers, output: Path | None) -> Answer | None:
    """Return the notes on the rows, or None if there were no rows."""
    shards = range(job.source.n_shards)
    if isinstance(output, PartsFolder):
        with replacing_parts(output) as folder:
            return _write_parts(job, workers, [folder / part_name(shard) for shard in shards])
    if not (output and workers.remote):
        return _write_blocks(job, place_blocks(job.source, shards), workers, output)
    with temporary_folder(output.parent) as folder:
        paths = [folder / f"{shard}-{output.name[-40:]}" for shard in shards]
        if answer := _write_parts(job, workers, paths):
            join_results([path for path in paths if path.exists()], output)
        return answer


def row_keys(batch: Batch) -> Arrays:
    """Return the columns that join a result back to the input."""
    return {"row": batch.row} | ({} if batch.block.id is None else {"id": batch.block.id})


def model_writer(
    model: Model,
    path: Path | None,
    names: Sequence[str] | None = None,
    coordinates: bool = False,
    classes: bool = False,
) -> AbstractContextManager[ResultWriter]:
    """Open a result that says which model made it, and for `coordinates` in which embedding.

    `names` are the columns of its vectors, if they are not the model's.
    """
    stamp = {"model": model.id} | ({"embedding": model.embedding_id} if coordinates else {})
    names = model.columns if names is None else names
    once = {"classes": np.array(model.data.labels, object)} if classes else {}
    return result_writer(path, names, stamp, {**category_arrays(model), **once} if names else {})


def category_arrays(model: Model) -> Arrays:
    """Return the categories' names for HDF5, in which a vector holds a category's index."""
    return {
        f"categories/{name.replace('/', '%2F')}": np.array(names, object)
        for name, names in model.data.categories.items()
    }


def as_written(model: Model, x: np.ndarray, hdf5: bool) -> np.ndarray | Mapping[str, np.ndarray]:
    """Return vectors as an output takes them. A table shows categories as text."""
    return model.by_name(x) if model.data.categories and not hdf5 else x
