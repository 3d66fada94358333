"""The finished batches of an unfinished level, so that a stopped run goes on from them."""

from dataclasses import dataclass
from pathlib import Path

from hisosom_cli.hierarchy.level import FittedBatch, PatchBatch
from hisosom_cli.io.artifact import digest_of
from hisosom_cli.io.model_file import Packing, unpacked
from hisosom_cli.io.scratch import load_arrays, save_arrays
from hisosom_cli.neighbors.jit import source_digest
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.staleness import Step
from hisosom_cli.version import __version__


@dataclass(frozen=True)
class FolderCheckpoints:
    scratch: Path
    step: Step
    packing: Packing

    def _path(self, batch: PatchBatch) -> Path:
        """Another version would have fitted other maps, so it has another folder."""
        made_by = digest_of(self.step.fingerprint, __version__, source_digest("hierarchy"))
        name = f"{batch.first}-{batch.first + len(batch.patches.parent)}.batch"
        return self.scratch / f"{self.step.name}-{made_by[:16]}" / name

    def load(self, batches: list[PatchBatch]) -> dict[int, FittedBatch]:
        done = {}
        for batch in batches:
            if arrays := load_arrays(self._path(batch)):
                bridges = int(arrays.pop("bridges"))
                done[batch.first] = FittedBatch(unpacked(arrays), bridges)
        if done:
            log.info("%s: resuming after %d of %d batches", self.step.name, len(done), len(batches))
        return done

    def save(self, batch: PatchBatch, fitted: FittedBatch) -> None:
        arrays = self.packing.packed(fitted.nodes)
        save_arrays(self._path(batch), arrays | {"bridges": fitted.bridges})
