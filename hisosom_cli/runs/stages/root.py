"""The root map's stages: `graph`, `embed` and `train` (Algorithm 1)."""

from functools import partial, reduce

import numpy as np

from hisosom_cli.hierarchy import ghsom
from hisosom_cli.hierarchy.patches import Fitted
from hisosom_cli.hierarchy.refine import described
from hisosom_cli.hierarchy.routing import Tally
from hisosom_cli.isosom import fit
from hisosom_cli.neighbors.random import pick
from hisosom_cli.neighbors.kd_order import compact_order
from hisosom_cli.isosom.embed import isomap, residual_variance
from hisosom_cli.isosom.graph import Graph, Sample, distinct_sample, neighbour_graph
from hisosom_cli.isosom.lattice import positions
from hisosom_cli.isosom.som import Points, compact_points
from hisosom_cli.isosom.polish.tune import tune
from hisosom_cli.hierarchy import sizes
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.stages.growth import RECORDED, store_level, summary
from hisosom_cli.runs.stages.prepare import prepare
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.stages.tasks import tally_block
from hisosom_cli.io.artifact import reading


def graph(run: Experiment) -> None:
    prepare(run)
    if run.is_done(step := run.step("graph")):
        return
    run.accept()
    with run.making(step) as (writer, meta):
        rows = run.rows()
        size = sizes.sample_size(run.settings, rows.count, rows.width)
        drawn = rows.gather(pick(rows.count, size, run.settings.seed + 1))
        drawn = drawn.take(compact_order(drawn.x, np.arange(size)))
        sample = distinct_sample(drawn.x, drawn.weights(), np.zeros(rows.width, drawn.x.dtype))
        neighbours = min(run.settings.graph.n_neighbors, len(sample.x) - 1)
        offsets, target, length, bridges = neighbour_graph(sample.x, neighbours)
        writer.add_all({"x": sample.x, "weight": sample.weight, "row": drawn.row[sample.first]})
        writer.add_all({"offsets": offsets, "target": target, "length": length})
        meta["content"] = {
            "points": len(sample.x),
            "copies": size - len(sample.x),
            "n_neighbors": neighbours,
            "bridges": bridges,
        }
    repairs = f", {size - len(sample.x):,} copies merged" * (size > len(sample.x))
    repairs += f", {bridges + 1:,} components bridged" * (bridges > 0)
    run.report("graph", f"{len(sample.x):,} points with {neighbours} neighbours{repairs}")


def embed(run: Experiment) -> None:
    if run.is_done(step := run.step("embedding")):
        return
    run.accept()
    settings = run.settings.embed
    with run.making(step) as (writer, meta):
        with reading(run.folder.artifact("graph")) as reader:
            x, offsets, target, length = map(reader.read, ("x", "offsets", "target", "length"))
        y, values, residual, marks = x, np.empty(0), np.empty(0), 0
        if settings.method == "isomap":
            joined = Graph(offsets, target, length, reader.meta["content"]["bridges"])
            dim = min(len(x), sizes.chosen(settings.dim, 0))
            most = sizes.landmarks(settings, sizes.ROOT_LANDMARKS)
            found = isomap(x, joined, dim, most, run.settings.seed)
            y, values, marks = found.y, found.eigenvalues, len(found.landmarks)
            residual = residual_variance(found)
        writer.add_all({"y": y, "eigenvalues": values, "residual_variance": residual})
        meta["content"] = {
            "method": settings.method,
            "dim": y.shape[1],
            "landmarks": marks,
            "eigenvalues": values.tolist(),
            "residual_variance": residual.tolist(),
        }
    text = "none, so the map is a plain SOM"
    if marks:
        text = f"{y.shape[1]} dimensions, residual variance {residual[-1]:.2g}"
    run.report("embedding", text)


def _fit(run: Experiment, rows: Points, how: fit.Training) -> Fitted:
    settings = run.settings
    count = sizes.root_nodes(settings, run.rows().count)
    if settings.train.algorithm == "ghsom":
        centre = np.zeros(rows.x.shape[1], rows.x.dtype)
        x, lattice = ghsom.grow(rows, centre, count, settings.train.tau1, how)
        y = x
    else:
        with reading(run.folder.artifact("graph")) as reader:
            sample = Sample(*map(reader.read, ("x", "weight", "row")))
        with reading(run.folder.artifact("embedding")) as reader:
            sample_y = reader.read("y")
        if count > len(sample.x):
            log.info("the graph has only %d distinct points, which bounds the map", len(sample.x))
        found = fit.train(sample, sample_y, rows, count, how, settings.seed)
        if how.polish_epochs:
            found = tune(rows, found, settings.seed)
        x, y, lattice = fit.finish(found, sample, sample_y, rows, how)
    z = positions(lattice).astype(np.float32)
    return Fitted(x, y if how.embedded else y[:, :0], z, np.array([0, len(x)]), 0)


def train(run: Experiment) -> None:
    if run.is_done(step := run.step("level-1")):
        return
    run.accept()
    settings, rows = run.settings, run.rows()
    how = sizes.training(settings.train, settings.embed, thorough=True)
    with run.making(step) as (writer, meta):
        if run.can_hold(rows):
            rows.hold()
        used = rows.gather(pick(rows.count, sizes.root_rows(settings, rows.count), settings.seed))
        fitted = _fit(run, compact_points(used.x, used.weights()), how)
        tallies = run.workers().map(partial(tally_block, rows, fitted.x), range(rows.n_blocks))
        tally = reduce(Tally.merge, tracked(tallies, "assigning rows", rows.n_blocks))
        nodes = described(fitted, np.array([-1]), tally)
        distance = np.sqrt(np.nansum(np.square(used.x, dtype=np.float64), axis=1))
        meta["content"] = store_level(run, 1, [nodes], len(nodes.x), writer)
        meta["content"] |= {name: getattr(how, name) for name in RECORDED}
        meta["content"]["spread"] = float(np.average(distance, weights=used.weights()))
    run.report("level-1", summary(meta["content"]))
