"""`sweep`: run the entries of a grid, each in a run folder of its own, and compare them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from hisosom_cli.errors import HisosomError, InputError, TryAgainError
from hisosom_cli.io.provenance import forget_peak_memory
from hisosom_cli.io.source import source_files
from hisosom_cli.io.tables import Columns, table_writer
from hisosom_cli.runs.commands.evaluate import evaluate_run
from hisosom_cli.runs.commands.train import run_stages
from hisosom_cli.runs.content import Contents
from hisosom_cli.runs.failures import EXPLAINED, explained
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.lock import holding
from hisosom_cli.runs.machine.resources import Resources
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.store import Permissions
from hisosom_cli.runs.sweep import comparison
from hisosom_cli.runs.sweep.comparison import Outcome
from hisosom_cli.runs.sweep.sharing import REGISTER, SharingStore
from hisosom_cli.runs.workers import WorkerPool, check_workers
from hisosom_cli.settings.grid import Entry
from hisosom_cli.training import STAGES


class Sweep:
    def __init__(
        self,
        folder: Path,
        entries: list[Entry],
        resources: Resources,
        pool: WorkerPool,
        allowed: Permissions,
    ) -> None:
        self._folder, self.entries, self._resources = folder, entries, resources
        self._pool, self._allowed, self._contents = pool, allowed, Contents()
        self._now: dict[str, Outcome] = {}  # of this call, which may be unable to record them
        self.failures: list[HisosomError] = []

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
        """Run all entries, or one. A failure is logged and kept in `failures`."""
        last = len(self.entries) - 1
        if index is not None and index > last:
            raise InputError(f"--index is {index}, but the sweep's entries are 0 to {last}.")
        chosen = list(enumerate(self.entries)) if index is None else [(index, self.entries[index])]
        for _, entry in chosen:
            self._check(entry)
        # An entry that got the whole process killed must not keep those after it from running.
        chosen.sort(key=lambda e: self._recorded(e[1])["status"] == "started")
        for number, entry in chosen:
            log.info("entry %d of 0 to %d: %s", number, last, entry.name)
            self._attempt(entry)
        self._pool.close()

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
        if not again and self._recorded(entry)["status"] != "stale":
            with suppress(OSError):
                comparison.record(self._folder, entry, outcome)

    def _train(self, entry: Entry) -> None:
        forget_peak_memory()
        folder, workers = (
            RunFolder(self._folder / entry.name),
            self._pool.workers(entry.settings.dask),
        )
        parts = self._resources, workers, self._allowed, self._contents
        store = SharingStore(folder, entry.settings, *parts)
        with folder.locked(), store.claim, threadpool_limits(1):
            store.check_ahead(STAGES)
            if store.overwrite or self._recorded(entry)["status"] != "stale":
                comparison.record(self._folder, entry, {"status": "started"})
            model, stages = run_stages(store, STAGES), list(store.current.values())
            assert model
            lines = evaluate_run(store, model)["levels"]
            comparison.record(self._folder, entry, comparison.finished(lines, stages))

    def _content(self, entry: Entry) -> str | None:
        """Hash an entry's files. Where they are out of reach, its figures stand."""
        if entry.settings.data.path:
            with suppress(InputError):
                files = partial(source_files, entry.settings.data)
                return self._contents.of(files, lambda _: self._pool.workers(None)).digest
        return None

    def _recorded(self, entry: Entry) -> Outcome:
        return comparison.recorded(self._folder, entry, partial(self._content, entry))

    def table(self) -> Columns:
        outcomes = [self._now.get(entry.name) or self._recorded(entry) for entry in self.entries]
        return comparison.table(self.entries, outcomes)

    def write_table(self, path: Path) -> Columns:
        """Write under a lock, so that the last of an array's jobs has seen all the others."""
        (self._folder / REGISTER).mkdir(parents=True, exist_ok=True)
        with holding(self._folder / REGISTER / ".table", lambda _: None):
            columns = self.table()
            with table_writer(path) as write:
                write(columns)
        log.info("table: %s", path)
        return columns


def final_error(failures: Sequence[HisosomError], alone: bool) -> HisosomError:
    """Choose what ends the call: 75 only if trying again can finish it, or a lone entry's code."""
    again = all(isinstance(failure, TryAgainError) for failure in failures)
    kind = type(failures[0]) if alone else TryAgainError if again else HisosomError
    count = f"{len(failures)} entries" if len(failures) > 1 else "1 entry"
    return kind(f"{count} of the sweep did not finish; see above. The same command tries again.")
