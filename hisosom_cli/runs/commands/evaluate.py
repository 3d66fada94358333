"""`eval` on a run's own rows, and the eval.h5 that saves measuring them again."""

from functools import partial
from typing import Any

import numpy as np

from hisosom_cli.analysis.batches import merge_all
from hisosom_cli.analysis.evaluation.evaluator import Measurements, Scores
from hisosom_cli.model import Model
from hisosom_cli.neighbors.random import pick
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.staleness import Step
from hisosom_cli.runs.store import RunStore
from hisosom_cli.streams.rows import RowSource

# Of more than twice as many training rows, this many are measured: the MQE is then within 0.5%.
SAMPLE_ROWS = 25_000
# So that the threads share even a small sample, a task has so many rows, or an eighth of a block of
# narrow ones.
TASK_ROWS = 4096


def _measure(
    model: Model, options: dict[str, Any], rows: RowSource, picks: np.ndarray | range
) -> Measurements:
    return model.evaluator(**options).measure(rows.gather(np.asarray(picks)), levels=not options)


def _evaluate_split(
    store: RunStore, model: Model, options: dict[str, Any], split: str, most: int
) -> Scores:
    """Measure at most `most` rows: each level's error, or with `options` the model's answers."""
    workers = store.workers
    rows = store.held_rows if split == "train" and store.held_rows else store.stored_rows(split)
    picks = range(rows.count) if rows.count <= most else pick(rows.count, most, store.settings.seed)
    shared = min(rows.step, max(TASK_ROWS, rows.step // 8))
    step = shared if most < rows.count or split == "holdout" else rows.step
    tasks = [picks[at : at + step] for at in range(0, len(picks), step)]
    total = merge_all(workers.map(partial(_measure, model, options, rows), tasks, f"eval: {split}"))
    assert total is not None
    scores = model.evaluator(**options).report(split, total)
    for line in scores.get("levels", ()) if most < rows.count else ():
        line["sample"] = most
    return scores


def evaluate_run(store: RunStore, model: Model, all_rows: bool = False, **options: Any) -> Scores:
    """`options` are those of `Model.evaluate`."""
    counts = {"train": store.data.rows.train, "holdout": store.data.rows.holdout}
    most = {split: count for split, count in counts.items() if count}
    if counts["train"] > 2 * SAMPLE_ROWS and not all_rows:
        most["train"] = SAMPLE_ROWS
    scores: Scores = {}
    if model.evaluator(**options).answers:
        scores = _evaluate_split(store, model, options, *list(most.items())[-1])
    lines = store.folder.saved_evaluation(model)
    if lines and not (all_rows and "sample" in lines[0]):
        log.info("eval.h5 is current", extra={"stage": "eval"})
    else:
        store.begin(Step.of("eval", {}, model.origin.digest))
        each = [_evaluate_split(store, model, {}, *split)["levels"] for split in most.items()]
        lines = [line for same_level in zip(*each, strict=True) for line in same_level]
        with store.saving() as (_, meta):
            meta["content"] = {"levels": lines}
    if "sample" in lines[0]:
        sizes = f"{lines[0]['sample']:,}", f"{counts['train']:,}"
        log.info("eval: a fixed sample of %s of the %s training rows; --all-rows takes all", *sizes)
    wanted = [line for line in lines if options.get("level") in (None, line["level"])]
    return {"model": model.id, "levels": wanted} | scores
