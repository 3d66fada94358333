"""One experiment in its folder: skip what is current, guard what is not, record what is made."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from hisosom_cli.errors import DamagedError, InputError, listed
from hisosom_cli.hierarchy.fit import Stages
from hisosom_cli.hierarchy.level import Training
from hisosom_cli.hierarchy.passes.sorting import RouteCache
from hisosom_cli.hierarchy.root import RootGraph
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.io.artifact import Meta, Writer, creating, reading
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.facts import data_facts
from hisosom_cli.io.model_file import read_nodes
from hisosom_cli.io.provenance import provenance
from hisosom_cli.io.rows import StoredRows
from hisosom_cli.io.scratch import FolderScratch
from hisosom_cli.io.source import source_files
from hisosom_cli.model import Model
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.runs import nightly, steps
from hisosom_cli.runs.content import Content, Contents
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine import memory
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.steps import CONTENT, ROOT_STEPS, START, State, Step
from hisosom_cli.runs.upgrade import origin, verdict
from hisosom_cli.runs.workers import WithProgress
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import ArrayRows, RowSource
from hisosom_cli.streams.workers import Threads, Workers

CHECKED_BY_CALLER = 1 << 28  # bytes; that takes less time than workers need to start


@dataclass
class Experiment:
    folder: RunFolder
    settings: Settings
    resources: Resources
    overwrite: bool
    workers: Callable[[], Workers]  # a cluster starts only if there is work for it
    check_source: bool = True  # false: trust that the files which data.h5 names have not changed
    locked: bool = False
    allow_fewer_rows: bool = False
    contents: Contents = field(default_factory=Contents)
    current: dict[str, Meta] = field(default_factory=dict)
    trees: dict[int, Tree] = field(default_factory=dict)  # the deepest so far, by its level
    held_rows: ArrayRows | None = None
    graph: RootGraph | None = None  # from when it is made until the root is
    _routes: RouteCache = field(default_factory=RouteCache)
    _remembered: bool = False

    @cached_property
    def content(self) -> Content | None:
        """Of the source's files. None if it has none, or if data.h5 stands in for them."""
        data = self.settings.data
        files = source_files(data)
        for path in files:
            if self.folder.owns(path):
                raise InputError(f"{path} has a name that this run writes to. Move or rename it.")
        gone = not any(path.exists() for path in files)
        if not files or (not self.check_source and self._holds_source()):
            return None
        # data.h5 holds every row, so a run goes on where its source is out of reach.
        if gone and not self.overwrite and self._holds_source():
            log.warning("%s is not there, so the rows in data.h5 are used", listed(data.path))
            return None
        return self.contents.of(data, self._checkers)

    def _holds_source(self) -> bool:
        known = self.folder.meta("data")
        return bool(known and known["settings"]["data"]["path"] == list(self.settings.data.path))

    def _checkers(self, size: int) -> Workers:
        """No cluster is started just to find that this many bytes have not changed."""
        if size < CHECKED_BY_CALLER and self.folder.artifact("data").exists():
            return WithProgress(Threads(self.resources.jobs))
        return self.workers()

    def reading_source(self) -> AbstractContextManager[None]:
        return self.content.being_read() if self.content else nullcontext()

    @cached_property
    def _data_step(self) -> Step:
        stored, digest = None, self.content.digest if self.content else None
        with suppress(DamagedError):
            stored = self.folder.meta("data")
        if stored and self.settings.data.path and not self.content:
            digest = stored["own"][CONTENT]
        step = steps.root_step("data", self._own("data") | {CONTENT: digest}, None)
        if stored and verdict.is_released(stored):
            reread = self._reread if self.locked else None
            with suppress(DamagedError):  # `state_of` reports it
                return verdict.data_step(step, self.folder, stored, self.content, reread)
        return step

    def _reread(self) -> str:
        from hisosom_cli.runs.upgrade.rereading import difference

        path, workers = self.folder.artifact("data"), self.workers()
        room, scratch = self.resources.reader_bytes, self.scratch(workers.remote)
        return difference(path, self.settings, room, scratch, workers)

    def _own(self, name: str) -> dict[str, Any]:
        return steps.root_settings(name, self.settings) | {START: self._start_key}

    @cached_property
    def _start_key(self) -> str | None:
        return nightly.start_key(self)

    @cached_property
    def start(self) -> Model | None:
        """The model in train.start. It is loaded only if something has to be made."""
        return nightly.start_model(self)

    @cached_property
    def stages(self) -> Stages:
        return nightly.stages_for(self)

    def step(self, name: str) -> Step:
        """One of `ROOT_STEPS`. Those before it must be current."""
        if name == "data":
            return self._data_step
        before = self.need(ROOT_STEPS[ROOT_STEPS.index(name) - 1])["digest"]
        return steps.root_step(name, self._own(name), before)

    def need(self, name: str) -> Meta:
        """The description of an earlier stage's artifact."""
        if name not in self.current:
            if name == "data" and not self.folder.artifact(name).exists():
                state = State("missing")
            else:
                state = steps.state_of(self.step(name), self.folder, verify=False)
            if state.kind != "current" or state.meta is None:
                raise self._refusal(name, state)
            self.current[name] = state.meta
        return self.current[name]

    def _refusal(self, name: str, state: State) -> InputError:
        path, command = self.folder.artifact(name), steps.command_for(name)
        if state.kind == "damaged":
            return DamagedError(state.why)
        if state.kind == "missing":
            return InputError(f"{path} is not there yet. Run `{command}` first, or `run` for all.")
        return InputError(
            f"{path} was made from other settings or data: {state.why}. To replace it, give these "
            f"settings to `{command}` or `run` with --overwrite. To keep it, choose another "
            "folder with -r."
        )

    def check_ahead(self, commands: Sequence[str]) -> None:
        """Refuse now what a later stage of this call would refuse."""
        levels = (f"level-{level}" for level in self.folder.levels_on_disk())
        for name in *ROOT_STEPS[:-1], *levels, "eval", "model", "model.previous":
            # Once the folder has settings, someone else's file would pass for a damaged one.
            with suppress(DamagedError):
                self.folder.meta(name)
        for name in ROOT_STEPS:
            if self.overwrite or steps.command_for(name) not in commands:
                continue
            meta = self.folder.meta(name)
            if meta is None:
                continue
            step = self._data_step if name == "data" else Step(name, self._own(name), None, "")
            if why := step.outdated or steps.changes(meta["own"], step.own):
                raise self._refusal(name, State("stale", meta, why))

    def is_done(self, step: Step) -> bool:
        """Whether the step can be skipped. If not, it may be made."""
        if step.name in self.current:
            return True
        path = self.folder.artifact(step.name)
        checkers = self._checkers(path.stat().st_size) if path.exists() else None
        state = steps.state_of(step, self.folder, verify=True, workers=checkers)
        if state.kind == "current" and state.meta:
            log.info("%s.h5 is current", step.name, extra={"stage": step.name})
            self.current[step.name] = state.meta
        elif state.kind != "missing" and not self.overwrite:
            raise self._refusal(step.name, state)
        return state.kind == "current"

    def accept(self) -> None:
        """The call has passed its checks, so the folder takes its settings as its own."""
        if self._remembered:
            return
        if "data" in self.current and "level-1" not in self.current:
            _ = self.start  # settings that do not go with it must not be remembered
            memory.check_root(self.settings, self.data, self.resources, frozenset(self.current))
        self.remember(self.settings)

    def remember(self, settings: Settings) -> None:
        self.settings = settings
        origin.keep_origin(self.folder)
        text = yaml.safe_dump(settings.plain(), sort_keys=False, allow_unicode=True).encode()
        if not self.folder.settings.exists() or self.folder.settings.read_bytes() != text:
            with replacing(self.folder.settings, follow_link=False) as partial:
                partial.write_bytes(text)
        self._remembered = True

    @contextmanager
    def making(self, step: Step) -> Iterator[tuple[Writer, Meta]]:
        """Yield the artifact's writer, and its description for the stage to add `content` to."""
        started = time.perf_counter()
        meta = {"fingerprint": step.fingerprint, "input": step.input, "own": step.own}
        meta["settings"] = self.settings.recorded()
        with creating(self.folder.artifact(step.name), follow_link=False) as writer:
            yield writer, meta
            if step.name == "data" and self.content:
                self.content.check_unchanged()
            meta["made"] = provenance(time.perf_counter() - started, self.resources.jobs)
            meta = writer.seal(step.name.partition("-")[0], meta)
        self.current[step.name] = meta

    def report(self, name: str, summary: str) -> None:
        meta = self.current[name]
        facts = {"stage": name, "seconds": meta["made"]["seconds"]}
        log.info("%s: %s (%.1f s)", name, summary, facts["seconds"], extra=facts)

    @cached_property
    def data(self) -> DataFacts:
        return data_facts(self.need("data")["content"])

    def stored_rows(self, split: str) -> StoredRows:
        return self.folder.stored_rows(self.need("data")["digest"], self.data, split)

    def rows(self) -> RowSource:
        return self.held_rows or self.stored_rows("train")

    def scratch(self, remote: bool, reserved: float = 0) -> FolderScratch:
        """With what is left beside `reserved` bytes. Workers in other processes see only files."""
        room = max(0, int(self.resources.left() - reserved))
        held = 0 if remote else int(memory.HELD_SHARE * room)
        return FolderScratch(self.folder.work_folder(), room, held)

    def training(self, reserved: float = 0) -> Training:
        """For a stage that needs `reserved` bytes for itself."""
        workers = self.workers()
        if workers.remote or not memory.can_hold(
            self.settings, self.data, self.resources, reserved
        ):
            self.held_rows, self._routes = None, RouteCache()
        elif not self.held_rows:
            self.resources.tidy()
            self.held_rows = self.stored_rows("train").in_memory()
        scratch = self.scratch(workers.remote, reserved)
        return Training(self.rows(), self.data.power, self.settings, workers, scratch, self._routes)

    def tree(self, level: int) -> Tree:
        """Of the current levels down to `level`."""
        if level not in self.trees:
            with reading(self.folder.artifact(f"level-{level}")) as reader:
                nodes = read_nodes(reader)
            self.trees = {
                level: self.tree(level - 1).deeper(nodes) if level > 1 else Tree.of([nodes])
            }
        return self.trees[level]
