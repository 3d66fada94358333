"""A run folder as the driver's store: it skips what is current, and guards what is not."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hisosom_cli.columns.images import with_images
from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import DamagedError, InputError, listed
from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import EmbeddingFacts, LevelFacts
from hisosom_cli.hierarchy.level import Level, Training
from hisosom_cli.hierarchy.passes.sorting import RouteCache
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import RootEmbedding, RootGraph
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.io.artifact import Meta, Writer, creating, reading
from hisosom_cli.io.model_file import (
    Packing,
    as_json,
    data_facts,
    read_clustering,
    read_links,
    read_model,
    read_nodes,
)
from hisosom_cli.io.provenance import provenance
from hisosom_cli.io.rows import RowSlabs, StoredRows, store_ids
from hisosom_cli.io.scratch import FolderScratch
from hisosom_cli.io.slabs import Receipt
from hisosom_cli.io.source import plan_source, source_files
from hisosom_cli.io.transforms import add_reference, add_transforms, read_transforms
from hisosom_cli.isosom.graph import GraphSample, NeighbourGraph
from hisosom_cli.model import Model
from hisosom_cli.neighbors import ahead
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.preprocess.reading.read import RawTable
from hisosom_cli.preprocess.scaled_rows import Scaler
from hisosom_cli.preprocess.scaling import Transforms
from hisosom_cli.runs import nightly, stage_log, staleness
from hisosom_cli.runs.checkpoints import FolderCheckpoints
from hisosom_cli.runs.content import CONTENT, Content, Contents
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine import memory
from hisosom_cli.runs.machine.allocator import return_freed_memory
from hisosom_cli.runs.machine.compilation import announce_compilation
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.staleness import ROOT_STEPS, START, State, Step
from hisosom_cli.runs.workers import WithProgress
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import ArrayRows, OneShard, RowSource, Shards
from hisosom_cli.streams.workers import Threads, Workers, meanwhile
from hisosom_cli.training import Store

CHECKED_BY_CALLER = 1 << 28  # bytes; that takes less time than workers need to start


class Permissions(NamedTuple):
    """What the user allows a call to replace."""

    overwrite: bool = False
    allow_fewer_rows: bool = False
    allow_drift: bool = False


def _collect(writer: Writer, receipts: list[Receipt]) -> None:
    """Give the raw rows' memory back as they are written, so that they are never held twice."""
    writer.collect(receipts)
    return_freed_memory()


class RunStore(Store):
    """One experiment in its folder. Whoever makes an artifact must hold the folder's lock."""

    keeps_ids = True

    def __init__(
        self,
        folder: RunFolder,
        settings: Settings,
        resources: Resources,
        workers: Workers,
        allowed: Permissions,
        contents: Contents | None,
    ) -> None:
        """Without `contents`, the files that data.h5 names are trusted not to have changed."""
        warn, starts = partial(log.warning, "%s"), partial(nightly.load_starts, folder, settings)
        super().__init__(settings, workers, warn, starts, allowed.allow_drift)
        self.folder, self.resources, self._contents = folder, resources, contents
        self.allowed, self.overwrite = allowed, allowed.overwrite
        self.where = listed(settings.data.path) or "The generated data"
        self.current: dict[str, Meta] = {}  # the descriptions of the artifacts found current
        self.held_rows: ArrayRows | None = None
        self._accepted = False

    # Which artifacts the settings call for.

    @cached_property
    def content(self) -> Content | None:
        """The source's files. None if it has none, or if data.h5 stands in for them."""
        data = self.settings.data
        files = source_files(data)
        for path in filter(self.folder.owns, files):
            raise InputError(f"{path} has a name that this run writes to. Move or rename it.")
        if not files or (not self._contents and self._holds_source()):
            return None
        # data.h5 holds every row, so a run goes on where its source is out of reach.
        if not (self.overwrite or any(path.exists() for path in files)) and self._holds_source():
            log.warning("%s is not there, so the rows in data.h5 are used", self.where)
            return None
        return (self._contents or Contents()).of(partial(source_files, data), self._choose_checkers)

    def _holds_source(self) -> bool:
        known = self.folder.meta("data")
        return bool(known and known["settings"]["data"]["path"] == list(self.settings.data.path))

    def _choose_checkers(self, size: int) -> Workers:
        """Start no cluster just to find that this many bytes have not changed."""
        if size < CHECKED_BY_CALLER and self.folder.artifact("data").exists():
            return WithProgress(Threads(self.resources.jobs))
        return self.workers

    @cached_property
    def _start_key(self) -> str | None:
        return nightly.start_key(self.folder, self.settings, self._contents is not None)

    def _root_step(self, name: str, before: str | None = None) -> Step:
        facts = {START: self._start_key}
        if name == "data":
            facts[CONTENT] = self.content.digest if self.content else None
            if self.settings.data.path and not self.content:
                facts[CONTENT] = (self.folder.meta("data") or {})["own"][CONTENT]
        return staleness.root_step(name, self.settings, facts, before)

    def _step(self, name: str, patches: Patches | None = None) -> Step:
        """Describe an artifact. Those before it must be current."""
        if patches:
            before = self.current[f"level-{len(self.levels)}"]["digest"]
            return staleness.level_step(len(self.levels) + 1, self.settings, patches, before)
        at = ROOT_STEPS.index(name)
        return self._root_step(name, self.require(ROOT_STEPS[at - 1])["digest"] if at else None)

    def next_patches(self) -> Patches | None:
        self.require("level-1")
        return super().next_patches()

    def wanted_steps(self) -> Iterator[Step]:
        """Yield each artifact that the settings call for. The next is known once it is current."""
        yield from map(self._step, ROOT_STEPS)
        while patches := self.next_patches():
            yield self._step("", patches)

    # Whether they are current.

    def look_up(self, step: Step, verify: bool) -> State:
        """Find an artifact's state, and take it into use if it is current."""
        if step.name in self.current:
            return State("current", self.current[step.name])
        path = self.folder.artifact(step.name)
        checkers = self._choose_checkers(path.stat().st_size) if verify and path.exists() else None
        state = staleness.state_of(step, self.folder, verify=verify, workers=checkers)
        if state.kind == "current" and state.meta:
            self.current[step.name] = state.meta
            if step.name.startswith("level-"):
                with reading(path) as reader:
                    nodes = read_nodes(reader)
                tree = self.tree.deeper(nodes) if self.levels else Tree.of([nodes])
                super().save_level(Level(tree, LevelFacts(**state.meta["content"])), nodes)
        return state

    def require(self, name: str) -> Meta:
        """Return the description of an earlier stage's artifact, which must be current."""
        if name == "data" and not self.folder.artifact(name).exists():
            raise self._refusal(name, State("missing"))
        if name not in self.current:
            state = self.look_up(self._step(name), verify=False)
            if state.kind != "current":
                raise self._refusal(name, state)
        return self.current[name]

    def find_levels(self) -> bool:
        """Take into use the levels that are current. Say whether no more are wanted."""
        while patches := self.next_patches():
            state = self.look_up(self._step("", patches), verify=False)
            if state.kind == "damaged":
                raise DamagedError(state.why)
            if state.kind != "current":
                return False
        return True

    def _refusal(self, name: str, state: State) -> InputError:
        path, command = self.folder.artifact(name), staleness.command_for(name)
        if state.kind == "damaged":
            return DamagedError(state.why)
        if state.kind == "missing":
            return InputError(f"{path} is not there yet. Run `{command}` first, or `run` for all.")
        return InputError(
            f"{path} was made from other settings or data: {state.why}. To replace it, give these "
            f"settings to `{command}` or `run` with --overwrite. To keep it, choose another "
            "folder with -r."
        )

    def check_ahead(self, stages: Sequence[str]) -> None:
        """Refuse now what a later one of these stages would refuse."""
        levels = (f"level-{level}" for level in self.folder.levels_on_disk())
        for name in *ROOT_STEPS[:-1], *levels, "eval", "model", "model.previous":
            # Once the folder has settings, someone else's file would pass for a damaged one.
            with suppress(DamagedError):
                self.folder.meta(name)
        for name in () if self.overwrite else ROOT_STEPS:
            meta = self.folder.meta(name) if staleness.command_for(name) in stages else None
            if meta and (why := staleness.changes_since(meta, self._root_step(name))):
                raise self._refusal(name, State("stale", meta, why))

    def needs(self, name: str, patches: Patches | None = None) -> bool:
        step = self._step(name, patches)
        if self.is_current(step):
            self._drop_checkpoints(name)
            if name == "data":
                with_images(self.data.schema, self.settings.data.image_shape)
            return False
        if name in ROOT_STEPS[1:]:  # the rows and the deeper levels have further checks to pass
            self.accept()
        self.begin(step)
        return True

    def is_current(self, step: Step) -> bool:
        """Say whether the step can be skipped. If it cannot, it may be made."""
        if self.overwrite and step.name == "graph" and self._graph_is_for_another_root():
            return False
        state = self.look_up(step, verify=True)
        if state.kind == "current":
            log.info("%s.h5 is current", step.name, extra={"stage": step.name})
        elif state.kind != "missing" and not self.overwrite:
            raise self._refusal(step.name, state)
        return state.kind == "current"

    def graph_size(self, settings: Settings) -> int:
        return sizes.noisy_sample_size(settings, self.data.rows.train, self.data.width)

    def _graph_is_for_another_root(self) -> bool:
        """Any root can use any graph, but one that may be replaced is sized as in a fresh run."""
        with suppress(DamagedError):
            if meta := self.folder.meta("graph"):
                then = {key: meta["settings"]["train"].get(key) for key in ("nodes", "shape")}
                train = self.settings.train.model_copy(update=then)
                before = self.settings.model_copy(update={"train": train})
                return self.graph_size(before) != self.graph_size(self.settings)
        return False

    def accept(self) -> None:
        """Have the folder remember the settings, now that the call has passed its checks."""
        if self._accepted:
            return
        if "data" in self.current and "level-1" not in self.current:
            _ = self.start  # settings that do not go with it must not be remembered
            memory.check_root(self.settings, self.data, self.resources, frozenset(self.current))
        self.folder.remember(self.settings.given())
        self._accepted = True

    # Reading them.

    @cached_property
    def data(self) -> DataFacts:  # type: ignore[override]
        return data_facts(self.require("data")["content"])

    @cached_property
    def transforms(self) -> Transforms:  # type: ignore[override]
        with reading(self.folder.artifact("data")) as reader:
            return read_transforms(reader)

    @cached_property
    def graph(self) -> RootGraph:  # type: ignore[override]
        with reading(self.folder.artifact("graph")) as reader:
            sample = GraphSample(*map(reader.read, ("x", "weight", "row")))
            offsets, target, length = map(reader.read, ("offsets", "target", "length"))
        content = reader.meta["content"]
        edges = NeighbourGraph(offsets, target, length, content["bridges"])
        return RootGraph(sample, edges, content["n_neighbors"], content["copies"])

    @cached_property
    def embedding(self) -> RootEmbedding:  # type: ignore[override]
        with reading(self.folder.artifact("embedding")) as reader:
            return RootEmbedding(reader.read("y"), EmbeddingFacts(**reader.meta["content"]))

    def stored_rows(self, split: str) -> StoredRows:
        return self.folder.stored_rows(self.require("data")["digest"], self.data, split)

    def assemble(self) -> Model:
        levels = [self.current[f"level-{level + 1}"] for level in range(len(self.levels))]
        return self.folder.assemble(self.tree, levels, self.settings.recorded())

    def finish(self) -> Model:
        """The model goes to workers and to a file, so it leaves the rows behind."""
        return replace(super().finish(), link_rows=None, jobs=1)

    def _threads(self) -> int:
        return self.resources.jobs

    def _rows_to_link(self) -> RowSource:
        return self.held_rows or self.stored_rows("train")

    def _inherit(self, model: Model) -> Model:
        """Take the links and clusters of model.h5, if that has the same nodes.

        If it has only the same root, its clusters carry over unless they can be made again.
        """
        clustered = False
        with suppress(InputError), reading(self.folder.model, "model") as reader:
            if reader.meta["input"] == model.origin.digest:
                model = replace(model, links=read_links(reader))
                clustering, made_by = read_clustering(reader), reader.meta["settings"]
                return model.with_clusters(clustering, made_by["cluster"]) if clustering else model
            clustered = reader.has("clusters")
        model = super()._inherit(model)
        with suppress(InputError):
            if clustered and model.clustering is None:
                old = read_model(self.folder.model)
                same_root = np.array_equal(old.tree.level(1).x, model.tree.level(1).x)
                if same_root and (old.cluster_names or not self.settings.cluster.k):
                    return model.with_clusters_of(old)
        return model

    # Making them.

    def open_source(self, like: Schema | None) -> Shards:
        room, jobs = self.resources.reader_bytes, self.resources.jobs
        shards: Shards = plan_source(self.settings.data, room, like, jobs)
        if shards.n_shards == 1 and not self.workers.remote:  # show its blocks going by
            return OneShard(shards.schema, tracked(shards.blocks(0), "reading"))
        return shards

    def check_memory(self, preparation: Preparation, table: RawTable | None = None) -> None:
        if table and not (self.allowed.allow_fewer_rows or self.settings.data.generate):
            nightly.check_rows(self.folder, table.rows.count)
        memory.check_preparation(preparation, self.resources)

    def getting_kernels(self) -> AbstractContextManager[object]:
        if count := ahead.count_processes(self.resources.jobs, self.resources.room):
            announce_compilation()
            ahead.compile_ahead(count)
        return meanwhile(ahead.load_ahead, self.resources.jobs > 1)

    def scratch(self, reserved: float = 0) -> FolderScratch:
        """Use what is left beside `reserved` bytes. Workers in other processes see only files."""
        room = max(0, int(self.resources.left() - reserved))
        held = 0 if self.workers.remote else int(memory.HELD_SHARE * room)
        return FolderScratch(self.folder.work_folder(), room, held)

    def rows(self, reserved: float = 0) -> RowSource:
        """Hold the training rows in memory if they fit beside `reserved` bytes."""
        fit = memory.can_hold(self.settings, self.data, self.resources, reserved)
        if self.workers.remote or not fit:
            self.held_rows, self.routes = None, RouteCache()
        elif not self.held_rows:
            self.resources.tidy()
            self.held_rows = self.stored_rows("train").in_memory()
        return self.held_rows or self.stored_rows("train")

    def training(self, patches: Patches | None = None) -> Training:
        options = sizes.map_options(self.settings)
        need = memory.check_level(self.tree, patches, options, self.resources) if patches else 0
        self.accept()
        parts = self.rows(need), self.data.power, self.settings, self.workers, self.scratch(need)
        return Training(*parts, self.routes)

    def checkpoints(self) -> FolderCheckpoints:
        return FolderCheckpoints(self.folder.scratch, self._making, Packing.of(self.data))

    def _drop_checkpoints(self, name: str) -> None:
        for checkpoints in self.folder.scratch.glob(f"{name}-*"):
            shutil.rmtree(checkpoints, ignore_errors=True)

    def begin(self, step: Step) -> None:
        self._making, self._started = step, time.perf_counter()

    @contextmanager
    def saving(self, summary: str = "") -> Iterator[tuple[Writer, Meta]]:
        """Yield the writer of the artifact that was begun, and its description to add to."""
        name, own, given, before, fingerprint = self._making
        meta: Meta = {"fingerprint": fingerprint, "input": before, "own": own, "given": given}
        meta["settings"] = self.settings.recorded()
        with creating(self.folder.artifact(name), follow_link=False) as writer:
            yield writer, meta
            meta["made"] = provenance(time.perf_counter() - self._started, self.resources.jobs)
            meta = writer.seal(name.partition("-")[0], meta)
        self.current[name], seconds = meta, meta["made"]["seconds"]
        if summary:
            facts = {"stage": name, "seconds": seconds}
            log.info("%s: %s (%.1f s)", name, summary, seconds, extra=facts)

    def save_data(self, table: RawTable, facts: DataFacts, transforms: Transforms) -> None:
        memory.check_root(self.settings, facts, self.resources)
        stage_log.log_columns(facts, self.settings.data)
        summary = f"{facts.rows.train:,} training rows and {facts.rows.holdout:,} held out"
        with self.saving(summary) as (writer, meta):
            meta["files"] = [str(path) for path in source_files(self.settings.data)]
            meta["content"] = as_json(facts)
            if facts.schema.id:
                store_ids(writer, table.rows, self.workers)
            slabs = RowSlabs(writer, facts, table.rows)
            scaler = Scaler(table.rows, facts, transforms, self.settings.seed)
            reference, _ = scaler.run(self.workers, slabs.write, partial(_collect, writer))
            add_transforms(writer, transforms)
            add_reference(writer, reference)
            if self.content:
                self.content.check_unchanged()
            self.accept()

    def save_graph(self, graph: RootGraph) -> None:
        sample, edges, neighbours, copies = self.graph = graph
        with self.saving(stage_log.describe_graph(graph)) as (writer, meta):
            writer.put_all({"x": sample.x, "weight": sample.weight, "row": sample.first})
            writer.add_all({"offsets": edges.offsets, "target": edges.target})
            writer.add("length", edges.length)
            meta["content"] = {
                "points": len(sample.x),
                "copies": copies,
                "n_neighbors": neighbours,
                "bridges": edges.bridges,
            }

    def save_embedding(self, embedding: RootEmbedding) -> None:
        y, facts = self.embedding = embedding
        with self.saving(stage_log.describe_embedding(facts)) as (writer, meta):
            writer.put_all({"y": y})
            writer.add("eigenvalues", np.array(facts.eigenvalues))
            writer.add("residual_variance", np.array(facts.residual_variance))
            meta["content"] = as_json(facts)

    def save_level(self, level: Level, nodes: Nodes) -> None:
        super().save_level(level, nodes)
        for name in "graph", "embedding":  # the deeper levels need their memory
            vars(self).pop(name, None)
        with self.saving(stage_log.describe_level(level.facts)) as (writer, meta):
            writer.put_all(Packing.of(self.data).packed(nodes), "nodes/")
            meta["content"] = as_json(level.facts)
        self._drop_checkpoints(self._making.name)
