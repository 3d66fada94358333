"""The one driver of training (Algorithm 3), for Python and the commands alike.

It decides what to compute, and a `Store` holds the results. The plain store keeps them in memory.
A run folder is a store that also skips what is current and checkpoints what is unfinished.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hisosom_cli.analysis.clusters.stored import MOST_ROWS, pick_rows
from hisosom_cli.analysis.drift import DriftError, check_drift
from hisosom_cli.analysis.sample import sample_of
from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, listed, shown
from hisosom_cli.hierarchy.facts import Anchors, LevelFacts, StartFacts
from hisosom_cli.hierarchy.fit import Stages, plan_level
from hisosom_cli.hierarchy.level import Checkpoints, Level, Training, fit_level
from hisosom_cli.hierarchy.passes.sorting import RouteCache
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import RootEmbedding, RootGraph
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.model import Model, Origin
from hisosom_cli.neighbors import ahead
from hisosom_cli.preprocess.facts import DataFacts, Earlier
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.preprocess.reading.read import RawTable
from hisosom_cli.preprocess.scaled_rows import Scaler
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.settings.schema import Cluster, Settings
from hisosom_cli.streams.rows import ArrayRows, RowSource, Shards
from hisosom_cli.streams.scratch import MemoryScratch, Scratch
from hisosom_cli.streams.workers import Workers

STAGES = ("graph", "embed", "train", "refine")  # each is also a command
# A warm start's model decides these settings. One that is given must agree with it.
_INHERITED = {
    "data": ("scale", "transform", "cofactor", "metric", "reduce", "groups"),
    "embed": ("method", "dim"),
    "train": ("nodes", "shape", "lattice"),
}
_ASKED_FOR = ("not in data.columns", "in data.exclude", "id")  # reasons to leave a column out
# Opens the training data, in the columns of an earlier model if its schema is given.
OpenRows = Callable[[Schema | None], Shards]


class Store:
    """The results of one training, in memory."""

    where = "The data"  # names the rows in messages
    keeps_ids = False
    memory: float = np.inf  # the bytes that it may use
    data: DataFacts
    transforms: Transforms
    graph: RootGraph
    embedding: RootEmbedding
    tree: Tree

    def __init__(
        self,
        settings: Settings,
        workers: Workers,
        warn: Callable[[str], None],
        starts: Callable[[], Iterable[Model]],
        allow_drift: bool = False,
    ) -> None:
        """`starts` gives the models that a warm start may go on from, the preferred one first.

        It is called only if something must be made.
        """
        self.settings, self.workers, self.warn = settings, workers, warn
        self.starts, self.allow_drift = starts, allow_drift
        self.levels: list[LevelFacts] = []
        self.routes = RouteCache()

    @cached_property
    def start(self) -> Model | None:
        """The model of a warm start: the first whose rows are scaled as the stored ones are."""
        scaled_alike = (old for old in self.starts() if old.transforms.same_as(self.transforms))
        if model := next(scaled_alike, None):
            _check_warm_start(model, self.settings)
        return model

    def needs(self, name: str, patches: Patches | None = None) -> bool:
        """Say whether a result must be made. A level below the root comes with its `patches`."""
        return True

    def check_memory(self, preparation: Preparation, table: RawTable | None = None) -> None:
        """Refuse rows that cannot be prepared, before they are read and again after."""

    def getting_kernels(self) -> AbstractContextManager[object]:
        """Compile a first training's kernels on several cores. The rows are read in the block."""
        if count := ahead.count_processes(self.workers.count, self.memory):
            ahead.compile_ahead(count)
        return nullcontext()

    def scratch(self) -> Scratch:
        return MemoryScratch()

    def rows(self) -> RowSource:
        return self._rows

    def training(self, patches: Patches | None = None) -> Training:
        """Return what the root, or the level of these `patches`, is trained with."""
        parts = self.rows(), self.data.power, self.settings, self.workers, self.scratch()
        return Training(*parts, self.routes)

    def checkpoints(self) -> Checkpoints | None:
        return None

    def save_data(self, table: RawTable, facts: DataFacts, transforms: Transforms) -> None:
        scaler = Scaler(table.rows, facts, transforms, self.settings.seed)
        self.reference, rows = scaler.run(self.workers)
        assert rows
        self.data, self.transforms, self._rows = facts, transforms, rows

    def save_graph(self, graph: RootGraph) -> None:
        self.graph = graph

    def save_embedding(self, embedding: RootEmbedding) -> None:
        self.embedding = embedding

    def save_level(self, level: Level, nodes: Nodes) -> None:
        """`nodes` are the level's own, whose `y` has no more axes than they need."""
        self.tree = level.tree
        self.levels.append(level.facts)

    def next_patches(self) -> Patches | None:
        """Return the patches that the next level refines, or None where the hierarchy ends."""
        return plan_level(self.tree, self.levels, self.settings, self.data.power)

    def assemble(self) -> Model:
        """Return the model of the levels so far."""
        sample, (y, facts) = self.graph.sample, self.embedding
        anchors = Anchors(sample.x, y, sample.first) if self.levels[0].embedded else None
        origin = Origin("", "", [], self.settings.recorded(), {})
        parts = self.tree, self.transforms, anchors, self.data, facts
        model = Model(*parts, self.levels[: self.tree.depth], origin, self.reference)
        return model.with_images(self.settings.data.image_shape)

    def finish(self) -> Model:
        """Return the model of the levels so far, with its clusters."""
        model = replace(self.assemble(), link_rows=self._rows_to_link(), jobs=self._threads())
        return add_clusters(self._inherit(model), self.settings.cluster)

    def _threads(self) -> int:
        return self.workers.count

    def _rows_to_link(self) -> RowSource:
        """Keep no more rows than the links need, since the model holds them until it is linked."""
        rows = self._rows
        return (
            rows
            if rows.count <= MOST_ROWS
            else ArrayRows(rows.gather(pick_rows(rows), self.workers))
        )

    def _inherit(self, model: Model) -> Model:
        """Give a new model the clusters of its warm start."""
        start = model.levels[0].start
        if not start or start["cluster_settings"] is None:
            return model
        with suppress(InputError):  # once it has served, the earlier model may be out of reach
            for old in self.starts():
                if old.id == start["model"]:
                    return _carry_clusters(old, model, start)
        return model.cluster_as(Cluster(**start["cluster_settings"]))


def train(
    rows: OpenRows, settings: Settings, store: Store, stages: Collection[str] = STAGES
) -> None:
    """Run these stages. `rows` opens the training data, and is called only if that must be read."""
    if "graph" in stages and store.needs("data"):
        with store.getting_kernels():
            _prepare_first_that_fits(rows, settings, store)
    if "graph" in stages and store.needs("graph"):
        store.save_graph(_stages(store).build_graph(store.rows(), settings, store.workers))
    if "embed" in stages and store.needs("embedding"):
        store.save_embedding(_stages(store).embed(store.graph, settings))
    if "train" in stages and store.needs("level-1"):
        root = _stages(store).fit_root(store.training(), store.graph.sample, store.embedding.y)
        store.save_level(root, root.tree.nodes)
    while "refine" in stages and (patches := store.next_patches()):
        if store.needs(f"level-{len(store.levels) + 1}", patches):
            patches, start = _stages(store).start_level(store.tree, patches, settings)
            grown: list[Nodes] = []
            parts = store.training(patches), store.tree, patches, store.checkpoints()
            store.save_level(fit_level(*parts, grown.append, start), grown[-1])


def _prepare_first_that_fits(rows: OpenRows, settings: Settings, store: Store) -> None:
    """Prepare the rows for the first earlier model that fits them, or afresh if there is none."""
    refusal = None
    for old in store.starts():
        try:
            _check_warm_start(old, settings)
            return prepare_data(rows(old.schema), settings, store, old)
        except DriftError as error:
            refusal = refusal or error
        except InputError:
            if not refusal:
                raise
    if refusal and not store.allow_drift:
        raise refusal
    if refusal:
        store.warn(f"{refusal.problem}, so the map is trained afresh")
    return prepare_data(rows(None), settings, store, None)


def prepare_data(shards: Shards, settings: Settings, store: Store, old: Model | None) -> None:
    """Read the rows, fit the transforms or take the `old` model's, and store the scaled rows."""
    with_images(shards.schema, settings.data.image_shape)  # refuse a wrong shape before the work
    earlier = Earlier(old.data, old.transforms) if old else None
    preparation = Preparation(shards, settings, store.where, earlier)
    store.check_memory(preparation)
    table = preparation.read(store.scratch(), store.workers, ids=store.keeps_ids)
    store.check_memory(preparation, table)
    facts, transforms = preparation.fit(table, store.workers)
    if old:
        check_drift(table.rows, transforms, old.tree, old.sample, store.where)
    store.start = old
    store.save_data(table, facts, transforms)
    for warning in _warnings(shards.schema, table):
        store.warn(warning)


def _warnings(schema: Schema, table: RawTable) -> Iterator[str]:
    for reason in dict.fromkeys(schema.left_out.values()):
        if reason not in _ASKED_FOR:
            names = [name for name, why in schema.left_out.items() if why == reason]
            yield f"left out ({reason}): {listed(names, 24)}"
    for column, names in table.unseen.items():
        yield (
            f"{shown(column)} has categories that the model in train.start lacks, which count as "
            f"unknown: {listed(names)}"
        )


def _stages(store: Store) -> Stages:
    if (old := store.start) is None:
        return Stages()
    from hisosom_cli.hierarchy.warm_start.stages import WarmStart

    clustered = old.origin.settings.get("cluster", {}) if old.clustering else None
    parts = old.tree, old.anchors, old.embedding, old.levels
    return WarmStart(*parts, old.id, old.embedding_id, clustered)


def _check_warm_start(old: Model, settings: Settings) -> None:
    if any(how.startswith("interpolated") for how in old.origin.derived):
        raise InputError("train.start names an interpolated model. Name the one that it came from.")
    given, defaults = settings.recorded(), Settings().recorded()
    found: dict[str, Any] = {"scale": old.data.scale, "nodes": old.levels[0].nodes}
    for section, keys in _INHERITED.items():
        for key in keys:
            value, default = given[section][key], defaults[section][key]
            earlier = old.origin.settings[section].get(key, default)
            if key == "groups":  # a file of format version 1 has fewer keys of each
                earlier = {name: value.get(name, {}) | group for name, group in earlier.items()}
            if value not in (default, earlier, found.get(key, default)):
                raise InputError(
                    f"{section}.{key} is {value}, but the model in train.start was made with "
                    f"{earlier}. Leave {section}.{key} out to go on from that model, or set "
                    "train.start to null to start afresh."
                )


def _carry_clusters(old: Model, model: Model, start: StartFacts) -> Model:
    """Keep the numbers and names of a warm start's clusters, and note how many rows changed."""
    model = model.with_clusters_of(old)
    x, weight, *_ = sample_of(model.tree, model.sample)
    x = x.astype(model.tree.nodes.x.dtype)
    changed = np.average(old.assign_clusters(x) != model.assign_clusters(x), weights=weight)
    root = replace(model.levels[0], start=start | {"changed_cluster": float(changed)})
    return replace(model, levels=[root, *model.levels[1:]])


def add_clusters(model: Model, settings: Cluster) -> Model:
    """Give a model the clusters that the settings ask for.

    Those that it has, or that a warm start brought, keep their numbers unless others are asked for.
    """
    had = None if model.clusters is None else model.origin.settings["cluster"]
    if settings.k and had != settings.model_dump(mode="json"):
        return model.cluster_as(settings)
    return model
