"""`graph`'s first half: data.h5, the rows split, scaled and stored."""

from collections.abc import Iterable, Iterator

from hisosom_cli.columns.images import with_images
from hisosom_cli.errors import listed
from hisosom_cli.io.artifact import Writer
from hisosom_cli.io.facts import as_json
from hisosom_cli.io.readers import Block
from hisosom_cli.io.rows import add_ids, add_rows
from hisosom_cli.io.source import open_source, source_files
from hisosom_cli.io.transforms import add_transforms
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.prepare import Prepared, column_groups, prepare, read_rows
from hisosom_cli.runs import memory
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.workers import WithProgress
from hisosom_cli.streams.rows import ArrayRows, NumberedRows, block_rows, in_blocks
from hisosom_cli.streams.workers import Threads


def store_data(run: Experiment) -> None:
    step, data = run.step("data"), run.settings.data
    if run.is_done(step):
        with_images(run.data.schema, data.image_shape)
        return
    schema, blocks = open_source(data)
    with_images(schema, data.image_shape)
    groups, where = column_groups(data, schema), listed(data.path) or "The generated data"
    whitened = max((len(g.columns) for g in groups.values() if g.scale == "whiten"), default=0)
    run.resources.require(
        48.0 * whitened**2, f"Whitening {whitened:,} columns", "Use scale: standard"
    )
    with run.making(step) as (writer, meta):
        blocks, width = tracked(_storing_ids(blocks, writer), "reading"), len(schema.names)
        raw = read_rows(blocks, width, run.settings, where, run.scratch(remote=False))
        memory.check_root(run.settings, raw.count - len(raw.held_out), width, run.resources)
        prepared = prepare(raw, schema, data, where, WithProgress(Threads(run.resources.jobs)))
        meta["files"] = [str(path) for path in source_files(data)]
        meta["content"] = as_json(prepared.facts)
        add_transforms(writer, prepared.transforms)
        held = _store(prepared, writer, run.can_hold(prepared.facts))
        run.held_rows = ArrayRows(held) if held else None
        run.accept()
    _report(run, prepared.facts)


def _storing_ids(blocks: Iterable[Block], writer: Writer) -> Iterator[Block]:
    for block in blocks:
        if block.id is not None:
            add_ids(writer, block.id)
        yield block


def _store(prepared: Prepared, writer: Writer, hold: bool) -> list[NumberedRows]:
    """Write the rows. With `hold`, the training rows are returned too."""
    read, held = prepared.facts.rows.source, []

    def training() -> Iterator[NumberedRows]:
        for train, holdout in prepared.parts:
            add_rows(writer, "holdout", holdout, read)
            yield train

    for rows in in_blocks(training(), block_rows(prepared.facts.width)):
        add_rows(writer, "train", rows, read)
        if hold:
            held.append(rows)
    return held


def _report(run: Experiment, facts: DataFacts) -> None:
    schema, rows, dropped, (name, share) = facts.schema, facts.rows, facts.dropped, facts.dominant
    log.info("columns used (%d): %s", len(schema.names), listed(schema.names, 24))
    for role in "label", "weight":
        if getattr(schema, role):
            log.info("%s column: %s", role, getattr(schema, role))
    if not schema.named and not schema.label and not run.settings.data.generate:
        log.info("no column is a label; if one should be, name it in data.label")
    if not schema.named and len(schema.names) > rows.source and not run.settings.data.transpose:
        log.info("there are more columns than rows; if they are the samples, set data.transpose")
    for reason in dict.fromkeys(schema.left_out.values()):
        names = [name for name, why in schema.left_out.items() if why == reason]
        log.info("left out (%s): %s", reason, listed(names, 24))
    advice = "; set data.scale to standard if the units differ"
    lopsided = share > 0.9 and len(schema.names) > 1
    log.info("largest share of the variance: %.3g%%, in %s%s", 100 * share, name, advice * lopsided)
    for key, why in ("empty", "have no known cell"), ("weightless", "have weight 0"):
        if dropped[key]:
            log.info("%s rows %s and are left out", f"{dropped[key]:,}", why)
    run.report("data", f"{rows.train:,} training rows and {rows.holdout:,} held out")
