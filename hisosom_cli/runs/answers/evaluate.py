"""Which rows `eval` measures, and the eval.h5 that saves measuring them again."""

from typing import TYPE_CHECKING, NamedTuple

from hisosom_cli.analysis.evaluate import Line
from hisosom_cli.analysis.scores import Scorer, Scores
from hisosom_cli.analysis.searcher import Method
from hisosom_cli.errors import DamagedError
from hisosom_cli.io.artifact import digest_of, reading
from hisosom_cli.model import Model
from hisosom_cli.runs.answers.inputs import Input, model_rows
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.streams.workers import Threads

if TYPE_CHECKING:  # a file is measured without the config's libraries
    from hisosom_cli.runs.experiment import Experiment


class Asked(NamedTuple):
    """What to measure beside each level's error."""

    known: tuple[str, ...] = ()
    tolerance: float | None = None
    top: int = 10

    def scorer(self, model: Model, method: Method) -> Scorer:
        return model.scorer(method, model.known_mask(self.known), self.tolerance, self.top)


def of_file(model: Model, given: Input, asked: Asked, method: Method, jobs: int) -> Scores:
    """In one pass, so that the file may be a pipe."""
    scorer = asked.scorer(model, method)
    blocks = (rows.block for rows in model_rows(model, given, model.known_mask(asked.known)))
    parts = Threads(jobs).map(scorer.measure, model.measurable(blocks, given.where))
    return scorer.scores("input", tracked(parts, "eval"))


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


def of_run(run: "Experiment", model: Model, asked: Asked, method: Method) -> Scores:
    from hisosom_cli.runs.steps import Step

    threads, level = Threads(run.resources.jobs), model.tree.checked_level(method.level)
    sets = {"train": run.rows(), "holdout": run.stored_rows("holdout")}
    names = [name for name, rows in sets.items() if rows.count]

    def scored(scorer: Scorer, name: str) -> Scores:
        parts = threads.map(scorer.measure, sets[name].blocks())
        return scorer.scores(name, tracked(parts, f"eval: {name}", sets[name].n_blocks))

    scores = {}
    if asked != Asked(top=asked.top) or method != Method(method.level):
        scores = scored(asked.scorer(model, method)._replace(levels=None), names[-1])
    if lines := saved_lines(run.folder, model):
        log.info("eval.h5 is current", extra={"stage": "eval"})
    else:
        last = model.origin.digest
        with run.making(Step("eval", {}, last, digest_of(last))) as (_, meta):
            each = [scored(model.scorer(Method()), name)["levels"] for name in names]
            lines = [line for same_level in zip(*each, strict=True) for line in same_level]
            meta["content"] = {"levels": lines}
    return {
        "levels": [line for line in lines if not method.level or line["level"] == level]
    } | scores
