"""`sweep`: run the entries of a grid, each in a run folder of its own, and compare them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hisosom_cli.analysis.evaluation.scores import Asked
from hisosom_cli.errors import HisosomError, InputError, TryAgainError
from hisosom_cli.io.outputs import check_ending
from hisosom_cli.io.provenance import forget_peak_memory
from hisosom_cli.io.source import source_files
from hisosom_cli.io.tables import TABLE_ENDINGS, Columns, table_writer
from hisosom_cli.runs.answers import evaluate as evaluation
from hisosom_cli.runs.content import Contents
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.failures import EXPLAINED, explained
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.lock import holding
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.session import TRAINING, Session
from hisosom_cli.runs.sweep import comparison
from hisosom_cli.runs.sweep.comparison import Outcome
from hisosom_cli.runs.sweep.sharing import REGISTER, SharingExperiment
from hisosom_cli.runs.upgrade.origin import kept_defaults
from hisosom_cli.runs.workers import check_workers
from hisosom_cli.settings.dask import Dask
from hisosom_cli.settings.grid import Entry
from hisosom_cli.settings.schema import Data, Settings
from hisosom_cli.streams.workers import Workers


class _EntrySession(Session):
    """One entry's call, on the sweep's workers."""

    def __init__(self, sweep: Session, entry: Entry, contents: Contents) -> None:
        super().__init__(
            run_dir=sweep.folder.path / entry.name,
            jobs=sweep.jobs,
            memory=sweep.memory,
            overwrite=sweep.overwrite,
            allow_fewer_rows=sweep.allow_fewer_rows,
            stages=TRAINING,
        )
        self._sweep, self._entry, self._contents = sweep, entry, contents
        self.resources = sweep.resources

    def settings(self) -> Settings:
        return self._entry.settings

    def new_experiment(self, *parts: Any) -> Experiment:
        run = SharingExperiment(*parts)
        run.contents = self._contents
        self.enter_context(run.claim)
        return run

    def workers_for(self, settings: Dask | None) -> Workers:
        return self._sweep.workers_for(settings)


def _with_kept_defaults(entry: Entry, folder: Path) -> Entry:
    data = entry.settings.data
    kept = {key[-1]: value for key, value, _ in kept_defaults(RunFolder(folder / entry.name))}
    values = {name: value for name, value in kept.items() if name not in data.model_fields_set}
    data = Data.model_validate(data.model_dump(exclude_unset=True) | values)
    return entry._replace(settings=entry.settings.model_copy(update={"data": data}))


class Sweep:
    def __init__(self, session: Session, output: Path | None) -> None:
        self._session, entries, self._folder = session, session.entries, session.folder.path
        self.entries = [_with_kept_defaults(entry, self._folder) for entry in entries]
        self._contents = Contents()
        self._output = output or self._folder / "sweep.csv"
        self._now: dict[str, Outcome] = {}  # of this call, which may be unable to record them
        self.failures: list[HisosomError] = []
        check_ending(output, TABLE_ENDINGS)
        sources = {entry.settings.data.path: entry.settings.data for entry in self.entries}
        session.inputs += [path for data in sources.values() for path in source_files(data)]
        session.check_output(self._output)

    def _check(self, entry: Entry) -> None:
        data = entry.settings.data
        if not (data.path or data.generate):
            raise InputError(f"{entry.name}: no data is named. Give -d FILE, or set data.path.")
        if not (self._folder / entry.name / "data.h5").exists():
            for path in source_files(data):
                if not path.exists():
                    raise InputError(f"{entry.name}: {path} does not exist. Correct data.path.")
        check_workers(entry.settings.dask)

    def run(self, index: int | None) -> None:
        """All entries, or one. A failure is logged and kept in `failures`."""
        last = len(self.entries) - 1
        if index is not None and index > last:
            raise InputError(f"--index is {index}, but the sweep's entries are 0 to {last}.")
        chosen = list(enumerate(self.entries)) if index is None else [(index, self.entries[index])]
        for _, entry in chosen:
            self._check(entry)
        # An entry that got the whole process killed must not keep those after it from running.
        chosen.sort(key=lambda e: comparison.recorded(self._folder, e[1])["status"] == "started")
        for number, entry in chosen:
            log.info("entry %d of 0 to %d: %s", number, last, entry.name)
            self._attempt(entry)
        self._session.release_workers()

    def _attempt(self, entry: Entry) -> None:
        try:
            self._train(entry)
            return
        except EXPLAINED as error:
            failure = explained(error)
            log.error("%s: %s", entry.name, failure)
        except Exception as error:
            failure = HisosomError(f"A fault in hisosom: {error!r}")
            log.exception("%s: this is a fault in hisosom. Please report it.", entry.name)
        self.failures.append(failure)
        again = isinstance(failure, TryAgainError)
        outcome = {"status": "postponed" if again else "failed", "error": str(failure)}
        self._now[entry.name] = outcome
        # What is recorded may be another process's, or be about a result that is still there.
        if not again and self._outcome_on_disk(entry) != "stale":
            with suppress(OSError):
                comparison.record(self._folder, entry, outcome)

    def _train(self, entry: Entry) -> None:
        forget_peak_memory()
        with _EntrySession(self._session, entry, self._contents) as session:
            run = session.run
            if session.overwrite or self._outcome_on_disk(entry) != "stale":
                comparison.record(self._folder, entry, {"status": "started"})
            for stage in TRAINING:
                session.train(stage)
            stages = list(run.current.values())
            lines = evaluation.of_run(run, session.stages_now(), Asked())["levels"]
            comparison.record(self._folder, entry, comparison.finished(lines, stages))

    def _outcome_on_disk(self, entry: Entry) -> str | None:
        return self._recorded(entry).get("status")

    def _recorded(self, entry: Entry) -> Outcome:
        outcome = comparison.recorded(self._folder, entry)
        if outcome["status"] == "done" and entry.settings.data.path:
            with suppress(InputError):  # where the data is out of reach, the figures stand
                now = self._contents.of(entry.settings.data, lambda _: self._session.threads())
                if comparison.content_of(self._folder, entry, outcome) not in now.known_as:
                    return {"status": "stale"}
        return outcome

    def _outcome(self, entry: Entry) -> Outcome:
        return self._now.get(entry.name) or self._recorded(entry)

    def table(self) -> Columns:
        return comparison.table(self.entries, list(map(self._outcome, self.entries)))

    def write_table(self) -> Columns:
        """Under a lock, so that the last of an array's jobs to write has seen all the others."""
        (self._folder / REGISTER).mkdir(parents=True, exist_ok=True)
        with holding(self._folder / REGISTER / ".table", lambda _: None):
            columns = self.table()
            with table_writer(self._output) as write:
                write(columns)
        log.info("table: %s", self._output)
        return columns


def verdict(failures: Sequence[HisosomError], alone: bool) -> HisosomError:
    """What ends the call: 75 only if trying again can finish it, and a lone entry's own code."""
    again = all(isinstance(failure, TryAgainError) for failure in failures)
    kind = type(failures[0]) if alone else TryAgainError if again else HisosomError
    count = f"{len(failures)} entries" if len(failures) > 1 else "1 entry"
    return kind(f"{count} of the sweep did not finish; see above. The same command tries again.")
