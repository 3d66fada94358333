"""Put every block of an input to a model, on threads or on Dask's workers.

On threads, the caller reads and writes while the workers answer. With Dask, and on threads if
there are shards enough, each worker takes whole shards, so that no rows pass through the caller.
Sums are merged within each shard and then across the shards, so both ways give the same result.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import accumulate, chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hisosom_cli.analysis.merging import Part, merged
from hisosom_cli.errors import InputError, rows_from
from hisosom_cli.io.outputs import ResultWriter, join_results
from hisosom_cli.io.parts import PartsFolder, part_name, replacing_parts
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.session import Session
from hisosom_cli.streams.workers import Threads, Workers


class Shards(Protocol):
    """An input whose shards can be read on any worker."""

    @property
    def n_shards(self) -> int: ...

    @property
    def is_stream(self) -> bool: ...

    def blocks(self, shard: int) -> Iterator[Any]:
        """Each has an `x`, with a row for each row."""
        ...

    def count_rows(self, shard: int) -> int: ...

    def where(self, shard: int) -> str: ...


class Answerer(Protocol):
    """A command's work on one block. It must be picklable."""

    def writer(self, path: Path | None) -> AbstractContextManager[ResultWriter]: ...

    def answer(self, start: int, block: Any) -> tuple[Any, Any, Notes]:
        """For a block that begins at row `start` of the input: `write`'s arguments, and notes."""
        ...


class _Placed(NamedTuple):
    shard: int
    offset: int  # of its first row in the shard
    start: int  # and in the whole input
    block: Any


def _placed(source: Shards, shards: Iterable[int], start: int = 0) -> Iterator[_Placed]:
    for shard in shards:
        offset = 0
        for block in source.blocks(shard):
            yield _Placed(shard, offset, start, block)
            offset, start = offset + block.x.shape[0], start + block.x.shape[0]


def workers_for(session: Session, source: Shards) -> Workers:
    return session.threads() if source.is_stream else session.workers()


def _takes_shards(workers: Workers, source: Shards) -> bool:
    """With fewer than two for each thread, some threads would idle at the end."""
    return workers.remote or source.n_shards >= 2 * workers.count > 2


def _block_sums(
    work: Callable[[Any], Part | None], source: Shards, at: _Placed
) -> tuple[int, Part | None]:
    with rows_from(at.offset, source.where(at.shard)):
        return at.shard, work(at.block)


def _shard_sums(work: Callable[[Any], Part | None], source: Shards, shard: int) -> Part | None:
    return merged(_block_sums(work, source, at)[1] for at in _placed(source, [shard]))


def summed(
    work: Callable[[Any], Part | None], source: Shards, workers: Workers, what: str
) -> Part | None:
    """The merged results of `work` on every block."""
    shards = range(source.n_shards)
    if _takes_shards(workers, source):
        return merged(workers.map(partial(_shard_sums, work, source), shards, what))
    results = workers.map(partial(_block_sums, work, source), _placed(source, shards), what)
    return merged(merged(map(itemgetter(1), own)) for _, own in groupby(results, itemgetter(0)))


def _write_blocks(
    answerer: Answerer,
    source: Shards,
    blocks: Iterator[_Placed],
    workers: Workers,
    path: Path | None,
    what: str = "",
) -> Notes | None:
    """No file is made if there is no block."""
    if (first := next(blocks, None)) is None:
        return None
    with answerer.writer(path) as writer:

        def encoded(at: _Placed) -> tuple[Any, Notes]:
            with rows_from(at.offset, source.where(at.shard)):
                arrays, kept, notes = answerer.answer(at.start, at.block)
            return writer.encode(arrays, kept), notes

        total = Notes()
        for content, notes in workers.map(encoded, chain([first], blocks), what):
            writer.write(content)
            total = total.merge(notes)
    return total


def _write_shard(answerer: Answerer, source: Shards, job: tuple[int, int, Path]) -> Notes | None:
    shard, start, path = job
    return _write_blocks(answerer, source, _placed(source, [shard], start), Threads(1), path)


def _write_parts(
    answerer: Answerer, source: Shards, workers: Workers, paths: list[Path], what: str
) -> list[Notes | None]:
    shards = range(source.n_shards)
    if _takes_shards(workers, source):
        counts = workers.map(source.count_rows, shards[:-1], "counting rows")
        jobs = list(zip(shards, accumulate(counts, initial=0), paths, strict=True))
        return list(workers.map(partial(_write_shard, answerer, source), jobs, what))
    notes: list[Notes | None] = [None] * len(paths)
    for shard, blocks in groupby(_placed(source, shards), itemgetter(0)):
        notes[shard] = _write_blocks(answerer, source, blocks, workers, paths[shard], what)
    return notes


def written(
    session: Session, answerer: Answerer, source: Shards, output: Path | None, what: str
) -> Notes:
    """Write the answer to every block: to a file, a folder of parts, or standard output."""
    workers, shards = (
        workers_for(session, source) if output else session.threads(),
        range(source.n_shards),
    )
    with ExitStack() as stack:
        if isinstance(output, PartsFolder):
            folder = stack.enter_context(replacing_parts(output))
            paths = [folder / part_name(shard) for shard in shards]
            total = merged(_write_parts(answerer, source, workers, paths, what))
        elif output and workers.remote:
            paths = [
                session.work_folder / f"{what}-{shard}-{output.name[-40:]}" for shard in shards
            ]
            notes = _write_parts(answerer, source, workers, paths, what)
            if total := merged(notes):
                join_results(
                    [path for path, made in zip(paths, notes, strict=True) if made], output
                )
        else:
            blocks = _placed(source, shards)
            total = _write_blocks(answerer, source, blocks, workers, output, what * bool(output))
        if total is None:
            raise InputError(f"{source.where(0)} has no rows of data. Give at least one.")
    return total
