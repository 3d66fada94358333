"""One call of the program: what its commands share, each opened when it is first needed.

Imports are late, so that a query loads neither the config's libraries nor the training kernels.
"""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import temporary_folder
from hisosom_cli.io.parts import PartsFolder, check_parts
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.workers import OnDemand, Places, WithProgress, check_workers
from hisosom_cli.streams.workers import Threads, Workers

if TYPE_CHECKING:
    from hisosom_cli.io.scratch import FolderScratch
    from hisosom_cli.model import Model
    from hisosom_cli.runs.experiment import Experiment
    from hisosom_cli.runs.folder import RunFolder
    from hisosom_cli.settings.dask import Dask
    from hisosom_cli.settings.grid import Entry, Grid
    from hisosom_cli.settings.load import Change
    from hisosom_cli.settings.schema import Settings

TRAINING = ("graph", "embed", "train", "refine")
MODEL_COPIES = 2.5  # times its file: wider integers, and an index over the nodes


@dataclass
class Session(ExitStack):
    config: Path | None = None
    data: Sequence[str] = ()
    run_dir: Path | None = None
    overrides: Sequence[str] = ()  # KEY=VALUE
    jobs: int | None = None
    memory: int | None = None
    overwrite: bool = False
    allow_fewer_rows: bool = False
    stages: Sequence[str] = ()  # all of `TRAINING` that this call will run
    inputs: list[Path] = field(default_factory=list)  # files that its commands read
    outputs: list[Path] = field(default_factory=list)  # and those that they write

    def __post_init__(self) -> None:
        super().__init__()
        self._clusters: dict[str, OnDemand] = {}  # by their settings
        self._locked = False

    @cached_property
    def resources(self) -> Resources:
        return Resources.within(self.jobs, self.memory)

    @cached_property
    def _read(self) -> "tuple[list[Change], list[Change], Grid]":
        """The settings in the config, those on the command line, and a sweep's grid from both."""
        from hisosom_cli.settings import grid, load
        from hisosom_cli.settings.text import Parsed

        in_file, swept = grid.read_config(self.config) if self.config else ([], {})
        options: list[Change] = []
        for changes, axes in map(grid.read_option, self.overrides):
            options, swept = options + changes, swept | axes
        if self.data:
            options += load.from_tree(Parsed({"data.path": list(self.data)}, {}), Path.cwd(), "-d")
        return in_file, options, swept

    @property
    def given(self) -> "list[Change]":
        return [*self._read[0], *self._read[1]]

    @cached_property
    def entries(self) -> "list[Entry]":
        """Of the sweep that the settings describe."""
        from hisosom_cli.settings import grid

        if not self._read[2]:
            raise InputError(
                "There is no grid to sweep. Give -c CONFIG with a section such as "
                "`sweep: {seed: [0, 1]}`, or -s 'sweep.seed=[0,1]'."
            )
        return grid.entries(*self._read)

    @cached_property
    def folder(self) -> "RunFolder":
        path = self.run_dir
        if path is None and (self.config or self.overrides):
            named = [change.value for change in self.given if change.key == ("run_dir",)]
            path = Path(named[-1]) if named and isinstance(named[-1], str) else None
        if path is None:
            raise InputError("No run folder is named. Give -r DIR, or a config with run_dir.")
        from hisosom_cli.runs.folder import RunFolder

        return RunFolder(path)

    def settings(self) -> "Settings":
        from hisosom_cli.runs.upgrade.origin import kept_defaults
        from hisosom_cli.settings import load

        if self._read[2]:
            raise InputError(
                "These settings have a `sweep` section, so they describe many runs. Use the "
                "command `sweep`, or name one of its runs with -r alone."
            )
        remembered = not self.config and self.folder.settings.exists()
        before = load.from_file(self.folder.settings) if remembered else kept_defaults(self.folder)
        return load.settings_from([*before, *self.given])

    def check_settings(self) -> None:
        """Even a command that reads no settings should not pass over a mistyped one."""
        from hisosom_cli.settings import load

        if self._read[2]:
            _ = self.entries
        elif self.config or not self.run_dir:
            load.settings_from(self.given)
        else:
            self.settings()

    def viewed(self) -> "Experiment":
        """The experiment, to look at without its lock."""
        settings, folder = self.settings(), self.folder
        if not (settings.data.path or settings.data.generate):
            raise InputError(
                f"{folder.path} holds no run, and no data is named. Give -d FILE or -c CONFIG, "
                "and start with `graph` or `run`."
            )
        if self.config and folder.owns(self.config) and self.overrides:
            raise InputError(f"{self.config} is rewritten by the run. Leave out -c; it is implied.")
        return self.new_experiment(folder, settings, self.resources, self.overwrite, self.threads)

    def new_experiment(self, *parts: Any) -> "Experiment":
        from hisosom_cli.runs.experiment import Experiment

        return Experiment(*parts)

    @cached_property
    def run(self) -> "Experiment":
        """The experiment, locked until the call ends."""
        from threadpoolctl import threadpool_limits

        settings = self.viewed().settings  # bad ones are refused before the folder is made
        if self.stages:
            check_workers(settings.dask)
        self.enter_context(self.folder.locked())
        self._locked = True
        run = self.viewed()  # the last holder may have changed them since
        run.check_source, run.locked = bool(self.stages), True
        run.allow_fewer_rows = self.allow_fewer_rows
        run.workers = lambda: self.workers_for(run.settings.dask if self.stages else self._dask)
        self.enter_context(threadpool_limits(1))
        run.check_ahead(self.stages)
        return run

    def threads(self) -> Workers:
        """For work that is too small for a cluster, or that only this process can read."""
        return WithProgress(Threads(self.resources.jobs))

    def workers(self) -> Workers:
        """Threads or Dask's workers, for any command. A cluster starts with its first task."""
        return self.run.workers() if self.stages else self.workers_for(self._dask)

    @cached_property
    def _dask(self) -> "Dask | None":
        """A call that trains nothing goes to a cluster only if it says so itself.

        Otherwise a quick query would wait in the queue that the run's training once used.
        """
        if not (self.config or self.overrides) or all(c.key[0] != "dask" for c in self.given):
            return None
        from hisosom_cli.settings import load

        return (self.settings() if self.run_dir else load.settings_from(self.given)).dask

    def workers_for(self, settings: "Dask | None") -> Workers:
        if settings is None or settings.scheduler == "threads":
            return self.threads()
        if (key := repr(settings)) not in self._clusters:
            self._clusters[key] = OnDemand(settings, self.resources.jobs, self._places)
        return WithProgress(self._clusters[key])

    def _places(self) -> Places:
        work = self.work_folder
        logs = (self.folder.path if self._locked else work.parent) / "dask-logs"
        if not (self._locked or logs.exists()):  # then they are kept only to explain a failure
            self.push(lambda failure, *_: None if failure else shutil.rmtree(logs, True))
        self.callback(self.release_workers)  # before their folder goes
        return Places(work, logs)

    def release_workers(self) -> None:
        """End the cluster, whose machines would idle through what follows."""
        for cluster in self._clusters.values():
            cluster.close()

    @cached_property
    def work_folder(self) -> Path:
        """An empty folder that lasts for this call and that workers can write. It needs no lock.

        It is in the run folder, or else beside the output, since workers must see those anyway.
        """
        if self._locked:  # the next holder clears this after a kill, on whichever machine
            return self.enter_context(temporary_folder(self.folder.work_folder()))
        named = [path.absolute().parent for path in self.outputs]
        with suppress(InputError):
            named.insert(0, self.folder.path)
        usable = (path for path in (*named, Path.cwd()) if os.access(path, os.W_OK))
        return self.enter_context(temporary_folder(next(usable, Path(tempfile.gettempdir()))))

    def scratch(self) -> "FolderScratch":
        """Files in `work_folder`, in which a task can leave arrays for another or the caller."""
        from hisosom_cli.io.scratch import FolderScratch

        return FolderScratch(self.work_folder, self.resources.room, 0)

    def train(self, stage: str) -> None:
        from hisosom_cli.runs.stages import levels, root

        run = self.run
        work = root.graph, root.embed, root.train, levels.refine
        work[TRAINING.index(stage)](run)
        if stage == self.stages[-1]:
            run.accept()
            if stage == "train" and levels.finished_levels(run):
                levels.publish(run)

    def stages_now(self) -> "Model":
        """The model of the levels that are current, published or not."""
        from hisosom_cli.runs.stages import levels

        if not levels.finished_levels(self.run):
            log.info("further levels are missing or stale, and `refine` makes them")
        return levels.current_model(self.run)

    def model(self, path: Path | None, output: Path | None) -> "Model":
        """The model in `path`, or the run's, for a command that will write `output`."""
        from hisosom_cli.io.model_file import read_model

        with suppress(OSError):  # reading it says what is wrong
            size = (path or self.folder.model).stat().st_size
            self.resources.require(
                MODEL_COPIES * size, "The model", "Export it with a lower --level"
            )
        return self.guarded(read_model(path) if path else self.folder.load_model(), output)

    def guarded(self, model: "Model", output: Path | None) -> "Model":
        self.inputs += map(Path, model.origin.files)
        if output and output.exists():
            self.inputs += self.data_files()
        self.check_output(output)
        return model

    def data_files(self) -> list[Path]:
        """Where the settings look for the data now. It may have moved since the training."""
        if not (self.config or (self.run_dir and self.folder.settings.exists())):
            return []
        from hisosom_cli.io.source import source_files

        return source_files(self.settings().data)

    def check_output(self, output: Path | None) -> None:
        """No output may replace something that was read, or a file of a run."""
        if output is None:
            return
        from hisosom_cli.runs.folder import RunFolder

        if isinstance(output, PartsFolder):
            check_parts(output)
        elif output.is_dir():
            raise InputError(f"{output} is a folder. Name a file in it.")
        read = [*self.inputs, *map(Path, self.data), *([self.config] if self.config else [])]
        if output.exists() and any(
            path.exists() and (path.samefile(output) or path.parent.samefile(output))
            for path in read
        ):
            raise InputError(f"{output} is an input, and would be lost. Name another output.")
        beside = RunFolder(output.resolve().parent)
        if beside.owns(output) and beside.settings.exists():
            raise InputError(f"{output} is a name that the run there uses. Name another output.")
