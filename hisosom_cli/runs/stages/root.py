"""`graph`, `embed` and `train`: the root map's artifacts."""

import numpy as np

from hisosom_cli.hierarchy import root
from hisosom_cli.io.artifact import reading
from hisosom_cli.io.facts import as_json
from hisosom_cli.io.model_file import Packing, add_nodes
from hisosom_cli.isosom.graph import GraphSample, NeighbourGraph
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.stages.levels import summary
from hisosom_cli.runs.stages.prepare import store_data
from hisosom_cli.warm_start.checks import in_words


def graph(run: Experiment) -> None:
    with run.reading_source():
        store_data(run)
    if run.is_done(step := run.step("graph")):
        return
    run.accept()
    with run.making(step) as (writer, meta):
        run.graph = run.stages.build_graph(run.training().rows, run.settings, run.workers())
        sample, edges, neighbours, copies = run.graph
        writer.put_all({"x": sample.x, "weight": sample.weight, "row": sample.first})
        writer.add_all({"offsets": edges.offsets, "target": edges.target, "length": edges.length})
        meta["content"] = {
            "points": len(sample.x),
            "copies": copies,
            "n_neighbors": neighbours,
            "bridges": edges.bridges,
        }
    repairs = f", {copies:,} copies merged" * (copies > 0)
    repairs += f", {edges.bridges + 1:,} components bridged" * (edges.bridges > 0)
    kept = len(sample.x) > 1 and not neighbours
    joined = (
        "of the earlier model, which cover the rows" if kept else f"with {neighbours} neighbours"
    )
    run.report("graph", f"{len(sample.x):,} points {joined}{repairs}")


def _stored_graph(run: Experiment) -> root.RootGraph:
    with reading(run.folder.artifact("graph")) as reader:
        sample = GraphSample(*map(reader.read, ("x", "weight", "row")))
        offsets, target, length = map(reader.read, ("offsets", "target", "length"))
    content = reader.meta["content"]
    edges = NeighbourGraph(offsets, target, length, content["bridges"])
    return root.RootGraph(sample, edges, content["n_neighbors"], content["copies"])


def embed(run: Experiment) -> None:
    if run.is_done(step := run.step("embedding")):
        return
    run.accept()
    with run.making(step) as (writer, meta):
        y, facts = run.stages.embed(run.graph or _stored_graph(run), run.settings)
        writer.put_all({"y": y})
        writer.add("eigenvalues", np.array(facts.eigenvalues))
        writer.add("residual_variance", np.array(facts.residual_variance))
        meta["content"] = as_json(facts)
    text = "none, so the map is a plain SOM"
    if facts.landmarks:
        text = f"{facts.dim} dimensions, residual variance {facts.residual_variance[-1]:.2g}"
    run.report("embedding", text)


def train(run: Experiment) -> None:
    if run.is_done(step := run.step("level-1")):
        return
    run.accept()
    with run.making(step) as (writer, meta):
        sample, run.graph = (run.graph or _stored_graph(run)).sample, None
        with reading(run.folder.artifact("embedding")) as reader:
            sample_y = reader.read("y")
        tree, facts = run.stages.fit_root(run.training(), sample, sample_y)
        add_nodes(writer, tree.nodes, Packing.of(run.data))
        run.trees, meta["content"] = {1: tree}, as_json(facts)
    run.report("level-1", summary(facts))
    if facts.start:
        log.info("%s", in_words(facts.start), extra={"stage": "level-1"})
