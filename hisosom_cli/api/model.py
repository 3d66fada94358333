"""The model as Python users hold it. Its rows come in through the readers, as a file's do."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from hisosom_cli import model
from hisosom_cli.analysis import asking
from hisosom_cli.analysis.asking import Columns
from hisosom_cli.analysis.matching.searcher import Method
from hisosom_cli.analysis.node_table import MatchTable
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.model_file import add_model, read_model
from hisosom_cli.io.readers.query import Keep
from hisosom_cli.io.readers.types import memory_source
from hisosom_cli.model import ROWS
from hisosom_cli.runs.answers.inputs import Input, OpenInput, open_input
from hisosom_cli.runs.answers.notes import Notes
from hisosom_cli.runs.answers.streaming import summed
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine.resources import allowed_cores
from hisosom_cli.streams.workers import Threads

if TYPE_CHECKING:
    from hisosom_cli.analysis.evaluation.scores import Scores
    from hisosom_cli.analysis.summary import Summary, Transitions

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
PathLike = str | os.PathLike[str]


def _warn(texts: list[str]) -> None:
    for text in texts:
        warnings.warn(f"{ROWS}: {text}", stacklevel=3)


def _on_one_blas_thread(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """As in the commands. BLAS's threads would compete with ours, and sum in another order."""

    @wraps(method)
    def limited(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        import scipy.linalg  # noqa: F401  (a limit reaches only what has been loaded)
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            return method(*arguments, **named)

    return limited


class Model(model.Model):
    """A trained model. Rows are arrays or data frames, matched to its columns as a file's are."""

    fill = _on_one_blas_thread(model.Model.fill)
    score = _on_one_blas_thread(model.Model.score)
    clustered = _on_one_blas_thread(model.Model.clustered)

    def save(self, path: PathLike) -> None:
        """Write a model file, which `load` and the commands read."""
        with creating(Path(path)) as writer:
            add_model(writer, self)

    def query(
        self,
        rows: Any,
        k: int = 1,
        *,
        known: Columns | None = None,
        level: int | None = None,
        beam: int | None = None,
        distinct: float | None = None,
    ) -> MatchTable:
        """Each row's `k` nearest nodes, with a warning if the rows as a whole do not fit."""
        found = super().query(rows, k, known=known, level=level, beam=beam, distinct=distinct)
        _warn(Notes(misfit=found.misfit).warnings())
        return found

    @_on_one_blas_thread
    def evaluate(
        self,
        rows: Any,
        *,
        known: Columns | None = None,
        tolerance: float | None = None,
        top: int = 10,
        level: int | None = None,
        beam: int | None = None,
        distinct: float | None = None,
    ) -> "Scores":
        """Each level's error and order. With `known`, also how well the other columns are found."""
        from hisosom_cli.analysis.evaluation.scores import Asked, measured, scores_of_input

        asked = Asked(Method(level, beam, distinct), known, tolerance, top)
        source = self._opened(rows, self.known_mask(known))
        total = summed(partial(measured, self, asked), source, Threads(self.jobs), "")
        return scores_of_input(self, asked, total, ROWS)

    def summary(
        self, rows: Any, by: Any = None, *, per_node: bool = False, known: Columns | None = None
    ) -> "Summary":
        """Counts, shares and means for each cluster, or root node.

        `by` is a column of a frame, `month` or `season` where the ids are times, or an array.
        """
        return self._grouped(rows, by, per_node, False, known)

    def transitions(
        self, rows: Any, by: Any = None, *, per_node: bool = False, known: Columns | None = None
    ) -> "Transitions":
        """How often each cluster, or root node, follows each from one row to the next."""
        return self._grouped(rows, by, per_node, True, known)

    def _grouped(self, rows: Any, by: Any, *grouping: Any) -> Any:
        from hisosom_cli.analysis.merging import merged
        from hisosom_cli.analysis.summary import CALENDAR, Grouping, by_values

        how, given = (
            Grouping(*grouping),
            None if by is None or isinstance(by, str) else np.asarray(by),
        )
        is_column = isinstance(by, str) and (
            by not in CALENDAR or by in getattr(rows, "columns", ())
        )
        blocks = list(
            self._opened(rows, self.known_mask(how.known), [by] if is_column else None).blocks(0)
        )
        ends = np.cumsum([block.x.shape[0] for block in blocks])
        if given is None:
            values = [by_values(by, block.kept, block.id) for block in blocks]
        elif given.shape == (ends[-1],):
            values = list(np.split(given, ends[:-1]))
        else:
            raise InputError(f"by= has the shape {given.shape}. Give one value for each row.")
        total = merged(
            Threads(self.jobs).map(
                lambda pair: how.of_block(self, *pair), zip(blocks, values, strict=True)
            )
        )
        return how.result(self, total, by is not None)

    def _opened(self, rows: Any, mask: np.ndarray | None, keep: Keep = None) -> OpenInput:
        return open_input(self, Input(memory_source(rows, ROWS)), mask, keep=keep)

    def _arrays(self, rows: Any, mask: np.ndarray | None) -> Iterator[np.ndarray]:
        unseen: Counter[str] = Counter()
        for block in self._opened(rows, mask).plan.rows().blocks:
            x, new = asking.in_units(self.data, self.transforms, block)
            unseen += new
            yield x
        _warn(Notes(unseen=unseen).warnings())


def thread_count(jobs: int | None) -> int:
    if jobs is not None and not (isinstance(jobs, int | np.integer) and jobs >= 1):
        raise InputError(f"jobs is {jobs!r}. Give a number of threads, or None for every core.")
    return jobs or allowed_cores()


def load(path: PathLike, *, jobs: int | None = None) -> Model:
    """The model of a run folder, or in a model file. Its methods use `jobs` threads."""
    path = Path(path)
    found = RunFolder(path).load_model() if path.is_dir() else read_model(path)
    parts = {part.name: getattr(found, part.name) for part in fields(found) if part.init}
    return replace(Model(**parts), jobs=thread_count(jobs))
