"""Which rows `eval` measures, and the eval.h5 that saves measuring them again."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.routing import Batch
from hisosom_cli.analysis.evaluate import Line, Measurer, file_rows
from hisosom_cli.runs.answers.inputs import Input, known_columns
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.analysis.retrieval import Examiner, Trial, added
from hisosom_cli.analysis.searcher import Method
from hisosom_cli.workers import Threads
from hisosom_cli.io.artifact import digest_of, reading
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.io.model_file import Model
from hisosom_cli.io.rows import PreparedRows

if TYPE_CHECKING:  # a file is measured without the config's libraries
    from hisosom_cli.runs.experiment import Experiment

Scores = dict[str, Any]


def _examiner(model: Model, trial: Trial, method: Method) -> Examiner | None:
    return Examiner(model, trial, method) if trial.known or method.beam else None


def of_file(model: Model, given: Input, trial: Trial, method: Method, jobs: int) -> Scores:
    """In one pass, so that the file may be a pipe."""
    level = model.checked_level(method.level)
    measurer = Measurer(model, [level] if method.level else range(1, level + 1))
    examiner = _examiner(model, trial, method)

    def both(rows: Batch) -> tuple[Any, Any]:
        return measurer.sums(rows), examiner.totals(rows) if examiner else {}

    blocks = file_rows(model, given, known_columns(model, trial.known))
    results = tracked(Threads(jobs).map(both, blocks), "eval")
    sums, totals = next(results)
    for more_sums, more_totals in results:
        sums, totals = sums.merge(more_sums), added([totals, more_totals])
    scores = {"levels": measurer.lines("input", [sums])}
    return scores | examiner.report("input", totals) if examiner else scores


def saved_lines(folder: RunFolder, model: Model) -> list[Line] | None:
    """What eval.h5 holds, if it is sound and is about this model."""
    try:
        meta = folder.meta("eval")
        if meta is None or meta["input"] != model.meta["input"]:
            return None
        with reading(folder.artifact("eval")) as reader:
            reader.verify()
    except DamagedError:
        log.warning("%s is damaged, and is not used", folder.artifact("eval"))
        return None
    return meta["content"]["levels"]


def of_run(run: "Experiment", model: Model, trial: Trial, method: Method) -> Scores:
    from hisosom_cli.runs.steps import Step

    threads, examiner = Threads(run.resources.jobs), _examiner(model, trial, method)
    level = model.checked_level(method.level)
    holdout = PreparedRows.of(run.folder.artifact("data"), run.need("data"), "holdout")
    sets = [rows for rows in (run.rows(), holdout) if rows.count]

    def walk(task: Any, rows: PreparedRows) -> Iterable[Any]:
        return tracked(threads.map(task, rows.blocks()), f"eval: {rows.split}", rows.n_blocks)

    if lines := saved_lines(run.folder, model):
        log.info("eval.h5 is current", extra={"stage": "eval"})
    else:
        last = model.meta["input"]
        with run.making(Step("eval", {}, last, digest_of(last))) as (_, meta):
            measurer = Measurer(model, range(1, model.tree.depth + 1))
            each = [measurer.lines(rows.split, walk(measurer.sums, rows)) for rows in sets]
            lines = [line for same_level in zip(*each, strict=True) for line in same_level]
            meta["content"] = {"levels": lines}
    scores = {"levels": [line for line in lines if not method.level or line["level"] == level]}
    if examiner:
        scores |= examiner.report(sets[-1].split, added(walk(examiner.totals, sets[-1])))
    return scores
