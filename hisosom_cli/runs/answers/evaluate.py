"""Which rows `eval` measures, and the eval.h5 that saves measuring them again."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hisosom_cli.analysis.evaluation.levels import Line
from hisosom_cli.analysis.evaluation.scores import (
    Asked,
    Measured,
    Scores,
    measured,
    scores_of_input,
)
from hisosom_cli.analysis.merging import merged
from hisosom_cli.errors import DamagedError
from hisosom_cli.io.artifact import digest_of, reading
from hisosom_cli.model import Model
from hisosom_cli.neighbors.random import pick
from hisosom_cli.runs.answers import common
from hisosom_cli.runs.answers.inputs import Input
from hisosom_cli.runs.answers.streaming import summed, workers_for
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.session import Session
from hisosom_cli.streams.rows import RowSource

if TYPE_CHECKING:  # a file is measured without the config's libraries
    from hisosom_cli.runs.experiment import Experiment

# Of more than twice as many training rows, this many are measured: the MQE is then within 0.5%.
SAMPLE_ROWS = 25_000
TASK_ROWS = 4096  # at most, so that the threads share even a small sample


def of_file(session: Session, model: Model, given: Input, asked: Asked) -> Scores:
    """In one pass, so that the file may be a pipe."""
    asked.scorer(model)
    source = common.opened(session, model, given, asked.known)
    total = summed(partial(measured, model, asked), source, workers_for(session, source), "eval")
    return {"model": model.id} | scores_of_input(model, asked, total, given.where)


def saved_lines(folder: RunFolder, model: Model) -> list[Line] | None:
    """What eval.h5 holds, if it is sound and is about this model."""
    try:
        meta = folder.meta("eval")
        if meta is None or meta["input"] != model.origin.digest:
            return None
        with reading(folder.artifact("eval")) as reader:
            reader.verify()
    except DamagedError:
        log.warning("%s is damaged, and is not used", folder.artifact("eval"))
        return None
    return meta["content"]["levels"]


def _measure(
    model: Model, asked: Asked, levels: bool, rows: RowSource, picks: np.ndarray | range
) -> Measured:
    scorer = asked.scorer(model)
    scorer = scorer if levels else scorer._replace(levels=None)
    return scorer.measure(rows.gather(np.asarray(picks)))


def _scored(
    run: "Experiment", model: Model, asked: Asked, split: str, levels: bool, most: int
) -> Scores:
    """Of at most `most` rows of a split. Without `levels`, only what `asked` adds."""
    workers = run.workers()
    rows = run.rows() if split == "train" and not workers.remote else run.stored_rows(split)
    picks = range(rows.count) if rows.count <= most else pick(rows.count, most, run.settings.seed)
    step = min(rows.step, TASK_ROWS) if most < rows.count or split == "holdout" else rows.step
    tasks = [picks[at : at + step] for at in range(0, len(picks), step)]
    total = merged(
        workers.map(partial(_measure, model, asked, levels, rows), tasks, f"eval: {split}")
    )
    assert total is not None
    scorer = asked.scorer(model)
    scores = (scorer if levels else scorer._replace(levels=None)).scores(split, total)
    for line in scores.get("levels", ()) if most < rows.count else ():
        line["sample"] = most
    return scores


def of_run(run: "Experiment", model: Model, asked: Asked, all_rows: bool = False) -> Scores:
    from hisosom_cli.runs.steps import Step

    counts = {"train": run.data.rows.train, "holdout": run.data.rows.holdout}
    most = {split: count for split, count in counts.items() if count}
    if counts["train"] > 2 * SAMPLE_ROWS and not all_rows:
        most["train"] = SAMPLE_ROWS
    scores: Scores = {}
    if asked.scorer(model).retrieval:
        split = list(most)[-1]
        scores = _scored(run, model, asked, split, False, most[split])
    lines = saved_lines(run.folder, model)
    if lines and not (all_rows and "sample" in lines[0]):
        log.info("eval.h5 is current", extra={"stage": "eval"})
    else:
        last = model.origin.digest
        with run.making(Step("eval", {}, last, digest_of(last))) as (_, meta):
            each = [
                _scored(run, model, Asked(), split, True, most[split])["levels"] for split in most
            ]
            lines = [line for same_level in zip(*each, strict=True) for line in same_level]
            meta["content"] = {"levels": lines}
    if "sample" in lines[0]:
        sizes = f"{lines[0]['sample']:,}", f"{counts['train']:,}"
        log.info("eval: a fixed sample of %s of the %s training rows; --all-rows takes all", *sizes)
    level = asked.method.level
    wanted = [line for line in lines if not level or line["level"] == level]
    return {"model": model.id, "levels": wanted} | scores
