"""Stages that the runs of a sweep have in common are made by one, and linked into the others.

A register holds a folder for each fingerprint, with a lock and the names of the runs that have the
artifact. It holds no data, so any run, or the register itself, can be deleted between calls.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import Meta, Writer, reading
from hisosom_cli.io.atomic import replacing
from hisosom_cli.runs.folder import RunFolder, link_or_copy
from hisosom_cli.runs.lock import holding
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.staleness import Step, state_of
from hisosom_cli.runs.store import RunStore

REGISTER = ".hisosom-stages"


class SharingStore(RunStore):
    @cached_property
    def claim(self) -> ExitStack:
        """The lock on the stage that is being made. There is one at most, and so no deadlock."""
        return ExitStack()

    def _page(self, step: Step) -> Path:
        name = f"graph-{self.graph_size(self.settings)}" if step.name == "graph" else step.name
        page = self.folder.path.parent / REGISTER / f"{name}-{step.fingerprint}"
        page.mkdir(parents=True, exist_ok=True)
        return page

    def _offer(self, step: Step) -> None:
        (self._page(step) / self.folder.path.name).touch()
        self.claim.close()

    def is_current(self, step: Step) -> bool:
        if super().is_current(step):
            self._offer(step)
            return True

        def wait(holder: str) -> None:
            log.info("%s.h5: waiting for %s, which is making it", step.name, holder)

        self.claim.enter_context(holding(self._page(step) / ".lock", wait))
        for other in sorted(self._page(step).glob("[!.]*")):
            if self._borrow(step, RunFolder(self.folder.path.parent / other.name)):
                log.info("%s.h5 is shared with %s", step.name, other.name)
                self._offer(step)
                self.accept()
                return True
        return False

    def _borrow(self, step: Step, other: RunFolder) -> bool:
        # The other run may have been deleted, damaged or redone, even this moment.
        with suppress(InputError, FileNotFoundError, LookupError):
            if (found := state_of(step, other, verify=True)).kind != "current":
                return False
            with replacing(self.folder.artifact(step.name), follow_link=False) as partial:
                link_or_copy(other.artifact(step.name), partial)
                with reading(partial) as reader:
                    if reader.meta["digest"] != (found.meta or {})["digest"]:
                        raise LookupError(step.fingerprint)
            self.look_up(step, verify=False)
        return step.name in self.current

    @contextmanager
    def saving(self, summary: str = "") -> Iterator[tuple[Writer, Meta]]:
        with super().saving(summary) as made:
            yield made
        self._offer(self._making)
