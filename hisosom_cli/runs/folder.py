"""The run folder: the names of its files, its lock, and its model."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path

from hisosom_cli.errors import DamagedError, InputError, TryAgainError
from hisosom_cli.hierarchy.facts import Anchors
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.io.artifact import Meta, Reader, creating, pinned, reading
from hisosom_cli.io.atomic import PARTIAL, even_if_stopped, remove_abandoned, replacing
from hisosom_cli.io.model_file import add_model, described_model, read_model, read_nodes
from hisosom_cli.io.rows import StoredRows
from hisosom_cli.model import Model
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.runs.lock import holding, other_holder
from hisosom_cli.runs.progress import log

_OURS = re.compile(
    r"(data|graph|embedding|level-\d+|eval|model|model\.previous)\.h5|hisosom-run\.yaml|\.hisosom-.*"
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "hisosom-run.yaml"
        self.scratch = path / ".hisosom-scratch"
        self._lock = path / ".hisosom-lock"
        self.model = self.artifact("model")
        self.report = path / "report.html"

    def artifact(self, name: str) -> Path:
        return self.path / f"{name}.h5"

    def owns(self, path: Path) -> bool:
        """Say whether `path` has one of the names that training writes to."""
        return any(
            form.parent.resolve() == self.path.resolve() and _OURS.fullmatch(form.name)
            for form in (path, path.resolve())
        )

    @classmethod
    def check_not_an_artifact(cls, output: Path) -> None:
        beside = cls(output.resolve().parent)
        if beside.owns(output) and beside.settings.exists():
            raise InputError(f"{output} is a name that the run there uses. Name another output.")

    def remember(self, settings: Meta) -> None:
        import yaml

        text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True).encode()
        if not self.settings.exists() or self.settings.read_bytes() != text:
            with replacing(self.settings, follow_link=False) as partial:
                partial.write_bytes(text)

    def levels_on_disk(self) -> list[int]:
        found = (re.fullmatch(r"level-([1-9]\d*)\.h5", p.name) for p in self.path.glob("level-*"))
        return sorted(int(match[1]) for match in found if match)

    def meta(self, name: str) -> Meta | None:
        """Return an artifact's description, or None if there is no such file."""
        if not self.artifact(name).exists():
            return None
        try:
            with reading(self.artifact(name), re.split(r"[-.]", name)[0]) as reader:
                return reader.meta
        except DamagedError:
            if self.settings.exists():
                raise
            raise InputError(
                f"{self.artifact(name)} is in the way, and is not from a run in this folder. "
                "Move it, or choose another folder with -r."
            ) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The kernel drops the lock when its holder dies."""

        def give_up(holder: str) -> None:
            raise TryAgainError(f"{self.path} is in use by {holder}. Try again later.")

        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(holding(self._lock, give_up))
            except (PermissionError, FileExistsError, NotADirectoryError) as error:
                raise InputError(
                    f"{self.path}: {error.strerror}. Choose a folder with -r."
                ) from None
            self._tidy()
            stack.enter_context(even_if_stopped(self._tidy))
            stack.callback(self._tidy)
            yield

    def check_idle(self) -> None:
        """Exit with 75 during a retraining, when the files may well not go together."""
        if holder := other_holder(self._lock):
            raise TryAgainError(f"{self.path} is being retrained by {holder}. Try again later.")

    def _tidy(self) -> None:
        """Remove what an earlier writer left half done. Checkpoints stay."""
        for partial in self.path.glob(f".*{PARTIAL}"):
            if _OURS.fullmatch(partial.name[1:].rsplit(".", 2)[0]):
                partial.unlink(missing_ok=True)
        remove_abandoned(self.path)
        for partial in self.scratch.glob(f"level-*/.*{PARTIAL}"):
            partial.unlink(missing_ok=True)
        shutil.rmtree(self.scratch / "work", ignore_errors=True)
        with suppress(OSError):
            self.scratch.rmdir()

    def saved_evaluation(self, model: Model) -> list[Meta] | None:
        """Return the lines in eval.h5, if it is sound and is about this model."""
        try:
            meta = self.meta("eval")  # it has no arrays, so this checks all of it
        except DamagedError:
            log.warning("%s is damaged, and is not used", self.artifact("eval"))
            return None
        return meta["content"]["levels"] if meta and meta["input"] == model.origin.digest else None

    def stored_rows(self, digest: str, facts: DataFacts, split: str) -> StoredRows:
        """Open the rows of this version of data.h5. Once it is replaced, reading them exits 75."""
        return StoredRows(pinned(self.artifact("data"), digest), facts, split)

    def model_rows(self, model: Model) -> list[StoredRows] | None:
        """Return the training and held-out rows, if the folder still has those of `model`."""
        meta, digest = self.meta("data"), model.origin.data_digest
        if meta is None or meta["digest"] != digest:
            return None
        return [self.stored_rows(digest, model.data, split) for split in ("train", "holdout")]

    def work_folder(self) -> Path:
        """Name a new folder for files of no use to a later call. Stray workers do not know it."""
        return self.scratch / "work" / os.urandom(4).hex()

    def assemble(self, tree: Tree, levels: Sequence[Meta], settings: Meta) -> Model:
        """Return the model of `tree`, whose levels' descriptions are `levels`."""
        with reading(self.artifact("data")) as data:
            model = self._assembled(data, tree, levels, settings)
        return model.with_images(settings["data"]["image_shape"])

    def _assembled(self, data: Reader, tree: Tree, levels: Sequence[Meta], settings: Meta) -> Model:
        with reading(self.artifact("graph")) as graph:
            x, row = graph.read("x"), graph.read("row")
        with reading(self.artifact("embedding")) as embedding:
            anchors = Anchors(x, embedding.read("y"), row)
        chain = [data.meta, graph.meta, embedding.meta, levels[0]]
        if any(after["input"] != before["digest"] for before, after in pairwise(chain)):
            raise TryAgainError(f"{self.path} was retrained while it was read. Try again.")
        meta = {
            "input": levels[-1]["digest"],
            "data": data.meta["content"],
            "data_digest": data.meta["digest"],
            "files": data.meta["files"],
            "embedding": embedding.meta["content"],
            "levels": [level["content"] for level in levels[: tree.depth]],
            "settings": settings,
            "made": levels[-1]["made"],
        }
        if data.meta["own"].get("data.image_shape"):  # format version 1 put the setting there
            meta["data"]["schema"]["image_shape"] = None
        embedded = levels[0]["content"]["embedded"]
        return described_model(tree, data, anchors if embedded else None, meta)

    def publish(self, model: Model, keep_old: bool) -> None:
        with creating(self.model, follow_link=False) as writer:
            add_model(writer, model)
            if keep_old:
                with replacing(self.artifact("model.previous"), follow_link=False) as partial:
                    link_or_copy(self.model, partial)

    def with_rows(self, model: Model) -> Model:
        """Let a model of this run be linked by its training rows, if data.h5 still holds them."""
        splits = None if model.links else self.model_rows(model)
        return replace(model, link_rows=splits[0]) if splits else model

    def load_model(self) -> Model:
        """Load the published model, or before there is one, the finished levels."""
        if self.model.exists():
            return read_model(self.model)
        digest, nodes, levels = None, [], []
        for name in "data", "graph", "embedding":
            meta = self.meta(name)
            digest = meta["digest"] if meta and meta["input"] == digest else "broken"
        for level in count(1):
            if not self.artifact(f"level-{level}").exists():
                break
            with reading(self.artifact(f"level-{level}"), "level") as reader:
                if reader.meta["input"] != digest:
                    break
                nodes.append(read_nodes(reader))
            levels.append(reader.meta)
            digest = reader.meta["digest"]
        if not levels:
            raise InputError(
                f"{self.path} holds no trained map. Train one there with the command `run`, or "
                "name a model file."
            )
        return self.assemble(Tree.of(nodes), levels, levels[-1]["settings"])


def link_or_copy(source: Path, target: Path) -> None:
    """Published files never change, so a hard link is as good as a copy where there are any."""
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy(source, target)
