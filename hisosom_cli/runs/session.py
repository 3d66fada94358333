"""One call of the program: what its commands share, each opened when it is first needed.

Imports are late, so that a query loads neither the config's libraries nor the training kernels.
"""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hisosom_cli.errors import InputError
from hisosom_cli.io.parts import PartsFolder, check_parts
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.machine.resources import JOB_BYTES, Resources
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.workers import WorkerPool, check_workers
from hisosom_cli.streams.workers import Workers

if TYPE_CHECKING:
    from hisosom_cli.io.inputs import TableInput
    from hisosom_cli.io.readers import Source
    from hisosom_cli.model import Model
    from hisosom_cli.runs.store import Permissions, RunStore
    from hisosom_cli.settings.grid import Entry, Grid
    from hisosom_cli.settings.load import Change
    from hisosom_cli.settings.schema import Settings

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
    allow_drift: bool = False
    stages: Sequence[str] = ()  # the training stages that this call will run
    inputs: list[Path] = field(default_factory=list)  # the files that its commands read
    outputs: list[Path] = field(default_factory=list)  # the files that they write

    def __post_init__(self) -> None:
        super().__init__()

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
        """The entries of the sweep that the settings describe."""
        from hisosom_cli.settings import grid

        if not self._read[2]:
            raise InputError(
                "There is no grid to sweep. Give -c CONFIG with a section such as "
                "`sweep: {seed: [0, 1]}`, or -s 'sweep.seed=[0,1]'."
            )
        return grid.entries(*self._read)

    @cached_property
    def _named_folder(self) -> Path | None:
        if self.run_dir or not (self.config or self.overrides):
            return self.run_dir
        named = [change.value for change in self.given if change.key == ("run_dir",)]
        return Path(named[-1]) if named and isinstance(named[-1], str) else None

    @cached_property
    def folder(self) -> RunFolder:
        if self._named_folder is None:
            raise InputError("No run folder is named. Give -r DIR, or a config with run_dir.")
        return RunFolder(self._named_folder)

    def settings(self) -> "Settings":
        """Return those of the config or else of the folder, with the command line's on top."""
        from hisosom_cli.settings import load

        if self._read[2]:
            raise InputError(
                "These settings have a `sweep` section, so they describe many runs. Use the "
                "command `sweep`, or name one of its runs with -r alone."
            )
        remembered = not self.config and self._named_folder and self.folder.settings.exists()
        before = load.from_file(self.folder.settings) if remembered else []
        return load.settings_from([*before, *self.given])

    def check_settings(self) -> None:
        """Refuse a mistyped setting, even for a command that reads none."""
        _ = self.entries if self._read[2] else self.settings()

    @cached_property
    def pool(self) -> WorkerPool:
        """Its work folder is in the run folder or beside the output, which workers must see."""
        places = [self._named_folder, *(path.absolute().parent for path in self.outputs)]
        return self.enter_context(WorkerPool(self.resources.jobs, list(filter(None, places))))

    def workers(self) -> Workers:
        """A call that trains nothing goes to a cluster only if it says so itself.

        Otherwise a quick query would wait in the queue that the run's training once used.
        """
        asked = (self.config or self.overrides) and any(c.key[0] == "dask" for c in self.given)
        return self.pool.workers(self.settings().dask if self.stages or asked else None)

    @property
    def permissions(self) -> "Permissions":
        from hisosom_cli.runs.store import Permissions

        return Permissions(self.overwrite, self.allow_fewer_rows, self.allow_drift)

    def open_store(self, workers: Workers, check_source: bool) -> "RunStore":
        """Open the run without its lock."""
        from hisosom_cli.runs.content import Contents
        from hisosom_cli.runs.store import RunStore

        folder, settings = self.folder, self.settings()
        if not (settings.data.path or settings.data.generate):
            raise InputError(
                f"{folder.path} holds no run, and no data is named. Give -d FILE or -c CONFIG, "
                "and start with `graph` or `run`."
            )
        if self.config and folder.owns(self.config) and self.overrides:
            raise InputError(f"{self.config} is rewritten by the run. Leave out -c; it is implied.")
        contents = Contents() if check_source else None
        return RunStore(folder, settings, self.resources, workers, self.permissions, contents)

    @cached_property
    def store(self) -> "RunStore":
        """The run, locked until the call ends."""
        from threadpoolctl import threadpool_limits

        # Bad settings are refused before the folder is made.
        settings = self.open_store(self.pool.workers(None), False).settings
        if self.stages:
            check_workers(settings.dask)
        self.enter_context(self.folder.locked())
        self.enter_context(self.pool.within(self.folder.work_folder(), self.folder.path))
        self.enter_context(threadpool_limits(1))
        store = self.open_store(self.workers(), bool(self.stages))  # the last holder has finished
        store.check_ahead(self.stages)
        return store

    def table_input(
        self, source: "Source", id_column: str | None, what: str, shared: bool = True
    ) -> "TableInput":
        """Return an input for the command `what`. Unless it is `shared`, Dask is not used."""
        from hisosom_cli.io.inputs import TableInput
        from hisosom_cli.io.readers import STDIN

        shared &= not any(path == STDIN or path.is_fifo() for path in source.paths)
        workers = self.workers() if shared else self.pool.workers(None)
        source = replace(source, memory=self.resources.reader_bytes)
        return TableInput(
            source, id_column, workers, partial(log.warning, "%s"), what, self.resources.left()
        )

    def model(self, path: Path | None, output: Path | None) -> "Model":
        """Load the model in `path`, or the run's, for a command that will write `output`."""
        from hisosom_cli.io.model_file import read_model

        with suppress(OSError):  # reading it says what is wrong
            size = MODEL_COPIES * (path or self.folder.model).stat().st_size
            self.resources.require(size, "The model", "Export it with a lower --level")
        model = read_model(path) if path else self.folder.load_model()
        self.check_output(output, model)
        return model

    def beside_calibration(
        self, rows: "TableInput", model: "Model", classes: bool, scores: bool = False
    ) -> "TableInput":
        """Give the input's readers the room that the fits to the model's sample leave, if any."""
        from hisosom_cli.analysis.sample import bytes_to_calibrate

        need, limits = bytes_to_calibrate(model.tree, model.sample, classes, scores), self.resources
        limits.require(need + JOB_BYTES, "Calibrating the answers", "Train with data.reduce")
        memory = int(limits.reader_bytes * (limits.left() - need) / limits.room)
        return replace(rows, source=replace(rows.source, memory=memory))

    def data_files(self) -> list[Path]:
        """Find the data where the settings look for it now. It may have moved since training."""
        if not (self.config or (self.run_dir and self.folder.settings.exists())):
            return []
        from hisosom_cli.io.source import source_files

        return source_files(self.settings().data)

    def check_output(self, output: Path | None, model: Any = None) -> None:
        """Refuse an output that is a file of a run, an input, or one that `model` came from."""
        if output is None:
            return
        if isinstance(output, PartsFolder):
            check_parts(output)
        elif output.is_dir():
            raise InputError(f"{output} is a folder. Name a file in it.")
        read = [*self.inputs, *map(Path, self.data), *filter(None, [self.config])]
        if model and output.exists():
            start = model.origin.settings["train"].get("start")
            read += [*map(Path, filter(None, [start, *model.origin.files])), *self.data_files()]
        if output.exists() and any(
            path.exists() and (path.samefile(output) or path.parent.samefile(output))
            for path in read
        ):
            raise InputError(f"{output} is an input, and would be lost. Name another output.")
        RunFolder.check_not_an_artifact(output)
