"""data.h5: the rows split, scaled and stored, in three passes that each hold one block."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import reduce

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.preprocess.moments import Moments
from hisosom_cli.hierarchy.routing import Batch, in_blocks
from hisosom_cli.preprocess.scaling import Covariance, Group, Scaling, column_scaling, precision_for
from hisosom_cli.neighbors.random import pick
from hisosom_cli.hierarchy import sizes
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.stages.source import Census, column_groups, open_source
from hisosom_cli.runs.steps import source_files
from hisosom_cli.workers import Threads
from hisosom_cli.io.artifact import Meta, Writer
from hisosom_cli.io.model_file import add_scaling
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import listed
from hisosom_cli.io.rows import PreparedRows, add_rows, block_rows
from hisosom_cli.io.scratch import Spool

MOST_HELD_OUT = 50_000
LARGEST = 1e100  # beyond this or its inverse, sums of squares leave float64


class Raw:
    """The spooled rows in the user's units, with those that are held out marked."""

    def __init__(self, spool: Spool, count: int, width: int, held_out: np.ndarray) -> None:
        self.spool, self.count, self.width, self.held_out = spool, count, width, held_out

    def blocks(self, what: str, last_time: bool = False) -> Iterator[tuple[Batch, np.ndarray]]:
        """Each block, and the positions in it that are held out."""
        start, total = 0, -(-self.count // block_rows(self.width))
        for rows in tracked(self.spool.blocks(last_time=last_time), what, total):
            first, last = np.searchsorted(self.held_out, (start, start + len(rows.x)))
            yield rows, self.held_out[first:last] - start
            start += len(rows.x)

    def weighted(self, what: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each block's x and weights, which are 0 for rows that must not shape the scaling."""
        for rows, held_out in self.blocks(what):
            weight = rows.weights().copy()
            weight[held_out] = 0
            yield rows.x, weight


def prepare(run: Experiment) -> None:
    step, data = run.step("data"), run.settings.data
    if run.is_done(step):
        return
    schema, blocks = open_source(data)
    schema, width = _with_images(schema, data.image_shape), len(schema.names)
    groups, where = column_groups(data, schema), listed(data.path) or "The generated data"
    whitened = max((len(g.columns) for g in groups.values() if g.scale == "whiten"), default=0)
    run.resources.require(
        48.0 * whitened**2, f"Whitening {whitened:,} columns", "Use scale: standard"
    )
    with run.making(step) as (writer, meta):
        census, spool = Census(), Spool(run.folder.work_folder() / "spool", run.resources.room // 3)
        for rows in tracked(
            in_blocks(census.batches(blocks, writer), block_rows(width)), "reading"
        ):
            spool.add(rows)
        if not census.kept:
            raise InputError(f"{where}: every row is empty or has weight 0. Give rows to train on.")
        count = min(MOST_HELD_OUT, census.kept - 1, math.floor(data.holdout * census.kept + 1e-9))
        sizes.check_root(run.settings, census.kept - count, width, run.resources)
        raw = Raw(spool, census.kept, width, pick(census.kept, count, run.settings.seed))
        threads = Threads(run.resources.jobs)
        scaling, dtype, power = _fit_scaling(raw, list(groups.values()), schema, where, threads)
        labels, recoded = census.sorted_labels()
        meta["files"] = [str(path) for path in source_files(data)]
        meta["content"] = {
            "schema": asdict(schema),
            "groups": {name: g.columns.tolist() for name, g in groups.items() if name is not None},
            "labels": labels,
            "dtype": dtype.name,
            "rows": {"source": census.read, "train": census.kept - count, "holdout": count},
            "dropped": {"empty": census.empty, "weightless": census.weightless},
            "power": float(power.sum()),
            "dominant": [schema.names[power.argmax()], float(power.max() / (power.sum() or 1))],
        }
        add_scaling(writer, scaling)

        def scaled(block: tuple[Batch, np.ndarray]) -> tuple[Batch, Batch]:
            rows, held_out = block
            rows = rows._replace(x=scaling.apply(rows.x, dtype), label=recoded[rows.label])
            train = rows.take(np.delete(np.arange(len(rows.x)), held_out)) if count else rows
            return train, rows.take(held_out)

        prepared = PreparedRows.of(run.folder.artifact("data"), meta, "train")
        parts = threads.map(scaled, raw.blocks("scaling", last_time=True))
        _store(parts, writer, prepared, census.read, run.can_hold(prepared))
        run.train_rows = prepared
        run.accept()
    spool.close()
    _report(run, meta["content"], schema)


def _with_images(schema: Schema, shape: tuple[int, ...]) -> Schema:
    if shape and math.prod(shape) != len(schema.names):
        raise InputError(
            f"data.image_shape is {list(shape)}, which does not hold the {len(schema.names)} "
            "columns that are trained on. Correct it, or choose the pixels with data.columns."
        )
    return replace(schema, image_shape=list(shape)) if shape else schema


def _fit_scaling(
    raw: Raw, groups: list[Group], schema: Schema, where: str, threads: Threads
) -> tuple[Scaling, np.dtype, np.ndarray]:
    """The scaling, the precision to store, and each scaled column's part of the signal power."""
    origin, sample = np.full(raw.width, np.nan), []
    stride = max(1, raw.count // max(16, min(512, (1 << 18) // raw.width)))

    def surveyed() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        start = 0
        for x, weight in raw.weighted("measuring"):
            if (unseen := np.flatnonzero(np.isnan(origin))).size:
                for part in slice(16), slice(None):  # the first few rows nearly always do
                    known = ~np.isnan(x[part, unseen]) & (weight[part, None] > 0)
                    origin[unseen] = np.where(known.any(0), x[known.argmax(0), unseen], np.nan)
                    unseen = np.flatnonzero(np.isnan(origin))
            sample.append(x[-start % stride :: stride].copy())
            start += len(x)
            yield x, weight, np.nan_to_num(origin)

    with np.errstate(all="ignore"):
        moments = reduce(Moments.merge, threads.map(lambda part: Moments(*part), surveyed()))
    extreme = (moments.reach > LARGEST) | ~np.isfinite(moments.squares)
    if extreme.any() or 0 < moments.reach.max() < 1 / LARGEST:
        raise InputError(
            f"{where}: the values in column {schema.names[moments.reach.argmax()]}, or their "
            f"weights, span {moments.reach.max():.3g}. Bring them within 1e-100 to 1e100."
        )
    scaling = column_scaling(np.nan_to_num(origin), moments.mean, moments.variance, groups)
    power = moments.squares * scaling.factor**2 / moments.mass
    largest = float((moments.reach * scaling.factor).max())
    if whitened := [group for group in groups if group.scale == "whiten"]:
        sums = [Covariance(group.columns) for group in whitened]
        for x, weight in raw.weighted("whitening"):
            centred = scaling.apply(x)
            for covariance in sums:
                covariance.add(centred, weight)
        mixes = (c.whitening(group.weight) for c, group in zip(sums, whitened, strict=True))
        scaling, zero = scaling._replace(mixes=tuple(mixes)), np.zeros(raw.width)
        parts = (Moments(scaling.apply(x), w, zero) for x, w in raw.weighted("whitening"))
        moments = reduce(Moments.merge, parts)
        power, largest = moments.squares / moments.mass, float(moments.reach.max())
    return scaling, precision_for(scaling.apply(np.concatenate(sample)), largest), power


def _store(
    parts: Iterable[tuple[Batch, Batch]], writer: Writer, into: PreparedRows, read: int, hold: bool
) -> None:
    def training() -> Iterator[Batch]:
        for train, holdout in parts:
            add_rows(writer, "holdout", holdout, read)
            yield train

    for rows in in_blocks(training(), into.step):
        add_rows(writer, "train", rows, read)
        if hold:
            into.held.append(rows)


def _report(run: Experiment, content: Meta, schema: Schema) -> None:
    rows, dropped, (name, share) = content["rows"], content["dropped"], content["dominant"]
    log.info("columns used (%d): %s", len(schema.names), listed(schema.names, 24))
    for role in "label", "weight":
        if getattr(schema, role):
            log.info("%s column: %s", role, getattr(schema, role))
    if not schema.named and not schema.label and not run.settings.data.generate:
        log.info("no column is a label; if one should be, name it in data.label")
    if not schema.named and len(schema.names) > rows["source"] and not run.settings.data.transpose:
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
    run.report("data", f"{rows['train']:,} training rows and {rows['holdout']:,} held out")
