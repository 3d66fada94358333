"""`graph`'s first half: data.h5, the rows split, scaled and stored."""

from hisosom_cli.columns.images import with_images
from hisosom_cli.errors import listed, shown
from hisosom_cli.io.facts import as_json
from hisosom_cli.io.rows import RowSlabs, store_ids
from hisosom_cli.io.source import plan_source, source_files
from hisosom_cli.io.transforms import add_reference, add_transforms
from hisosom_cli.preprocess.facts import DataFacts, Earlier
from hisosom_cli.preprocess.fitting.axes import search_bytes
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.preprocess.scaled_rows import Scaler
from hisosom_cli.runs import nightly
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.machine import memory
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.streams.rows import OneShard, Shards

DROPPED = {
    "empty": "have no known cell",
    "weightless": "have weight 0",
    "zero": "are all zeros, which have no cosine,",
}


def store_data(run: Experiment) -> None:
    step, data = run.step("data"), run.settings.data
    if run.is_done(step):
        with_images(run.data.schema, data.image_shape)
        return
    workers, where = run.workers(), listed(data.path) or "The generated data"
    shards: Shards = plan_source(data, run.resources.reader_bytes)
    with_images(shards.schema, data.image_shape)
    if shards.n_shards == 1 and not workers.remote:  # show its blocks going by
        shards = OneShard(shards.schema, tracked(shards.blocks(0), "reading"))
    earlier = Earlier(run.start.data, run.start.transforms) if run.start else None
    preparation = Preparation(shards, run.settings, where, earlier)
    with run.making(step) as (writer, meta):
        _check_memory(run, preparation)
        table = preparation.read(run.scratch(workers.remote), workers, ids=True)
        nightly.check_rows(run, table.rows.count)
        _check_memory(run, preparation)  # again, as some of the rows are now in memory
        facts, transforms = preparation.fit(table, workers)
        memory.check_root(run.settings, facts, run.resources)
        meta["files"] = [str(path) for path in source_files(data)]
        meta["content"], writer.version = as_json(facts), facts.format_version
        if facts.schema.id:
            store_ids(writer, table.rows, workers)
        slabs = RowSlabs(writer, facts, table.rows)
        scaler = Scaler(table.rows, facts, transforms, run.settings.seed)
        receipts, reference, _ = scaler.run(workers, slabs.write, hold=False)
        writer.collect(receipt for some in receipts for receipt in some)
        add_transforms(writer, transforms)
        add_reference(writer, reference)
        run.accept()
    _report_columns(run, facts)
    for column, names in table.unseen.items():
        log.warning(
            "%s has categories that the earlier model lacks, which count as unknown: %s",
            *(shown(column), listed(names)),
        )
    _report_rows(run, facts)


def _check_memory(run: Experiment, preparation: Preparation) -> None:
    """Each task in flight has a sum of its own."""
    recipe, width = preparation.recipe, len(preparation.shards.schema.names)
    run.resources.require(
        8.0 * (3 + 3 * run.resources.jobs) * recipe.most_whitened**2,
        f"Whitening {recipe.most_whitened:,} columns",
        "Use scale: standard",
    )
    if recipe.axes and recipe.axes < width:
        run.resources.require(
            search_bytes(width, recipe.axes, run.resources.jobs),
            f"Finding {recipe.axes:,} principal axes of {width:,} columns",
            "Lower data.reduce or -j",
        )


def _report_columns(run: Experiment, facts: DataFacts) -> None:
    schema, data = facts.schema, run.settings.data
    log.info("columns used (%d): %s", len(schema.names), listed(schema.names, 24))
    for role in "label", "weight":
        if getattr(schema, role):
            log.info("%s column: %s", role, getattr(schema, role))
    if not schema.named and not schema.label and not data.generate:
        log.info("no column is a label; if one should be, name it in data.label")
    if not (schema.named or schema.sparse or data.transpose) and facts.width > facts.rows.source:
        log.info("there are more columns than rows; if they are the samples, set data.transpose")
    for reason in dict.fromkeys(schema.left_out.values()):
        names = [name for name, why in schema.left_out.items() if why == reason]
        log.info("left out (%s): %s", reason, listed(names, 24))
    for column, names in facts.categories.items():
        log.info("categories of %s (%d): %s", shown(column), len(names), listed(names))
    if facts.scale:
        log.info("data.scale: auto chose %s: %s", facts.scale, facts.scale_reason)
    if facts.variance_kept is not None:
        kept = 100 * facts.variance_kept
        log.info("reduced to %d principal axes, with %.3g%% of the variance", facts.width, kept)
    name, share = facts.dominant
    log.info("largest share of the variance: %.3g%%, in %s", 100 * share, name)


def _report_rows(run: Experiment, facts: DataFacts) -> None:
    for reason, count in facts.dropped.items():
        if count:
            log.info("%s rows %s and are left out", f"{count:,}", DROPPED[reason])
    run.report("data", f"{facts.rows.train:,} training rows and {facts.rows.holdout:,} held out")
