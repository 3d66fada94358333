"""The training commands: call the driver on a run folder, then publish the model."""

import shutil
from collections.abc import Sequence

import numpy as np

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.stop_rule import target_is_met
from hisosom_cli.io.artifact import reading
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.store import RunStore
from hisosom_cli.training import train


def run_stages(store: RunStore, stages: Sequence[str], last: bool = True) -> Model | None:
    """Run these stages, and return the model if that is now complete.

    `last` is false if further stages follow in this call, which may yet be refused.
    """
    try:
        train(store.open_source, store.settings, store, stages)
    except InputError:
        if "data" not in store.current and store.content:
            store.content.check_unchanged()  # a file that was being written is not at fault
        raise
    if not last and "refine" not in stages:
        return None
    store.accept()
    if "refine" in stages:
        _explain_stop(store)
    elif "train" not in stages or not store.find_levels():
        return None
    model = store.finish()
    publish(store.folder, model)
    if store.overwrite and "refine" in stages:
        _remove_orphans(store.folder)
    return model


def current_model(store: RunStore) -> Model:
    """Return the model of the levels that are current, published or not."""
    if not store.find_levels():
        log.info("further levels are missing or stale, and `refine` makes them")
    return store.finish()


def _explain_stop(store: RunStore) -> None:
    """Say so if the hierarchy ends short of what the settings ask for."""
    refine, tree = store.settings.refine, store.tree
    noise = sizes.target_noise(refine, store.data.power)
    targeted = noise is not None or refine.target_mqe is not None
    if targeted and not target_is_met(tree, noise, refine.target_mqe):
        log.warning("the target is not met: the levels, the budget or the patches' rows ran out")
    elif tree.depth < (refine.last_level or 0):
        why = "every map meets the target" if targeted else "no patch has the rows or the budget"
        log.info("level-%d is not made: %s", tree.depth + 1, why)


def publish(folder: RunFolder, model: Model) -> None:
    """Write model.h5, unless it holds this model. A sound one is kept as model.previous.h5."""
    old = None
    try:
        if folder.meta("model"):
            with reading(folder.model) as reader:
                reader.verify()
            old = reader.meta
    except DamagedError:
        log.warning("%s was damaged, and is written again from the levels", folder.model)
    if old and old["input"] == model.origin.digest:
        same_images = old["data"]["schema"].get("image_shape") == model.schema.image_shape
        same_names = old.get("clustering", {}).get("names") == model.cluster_names
        if same_images and (model.clusters is None or (old.get("id") == model.id and same_names)):
            return
    folder.publish(model, keep_old=old is not None)
    log.info("model: %s", folder.model, extra={"stage": "model"})
    if (start := model.levels[0].start) and start["changed_cluster"] is not None:
        log.info("%.1f%% of the rows changed cluster", 100 * start["changed_cluster"])


def _remove_orphans(folder: RunFolder) -> None:
    """Remove the deeper levels that grew from one which has been replaced."""
    digest = None
    for level in folder.levels_on_disk():
        try:
            meta = folder.meta(f"level-{level}")
        except DamagedError:
            meta = None
        if meta and (level == 1 or meta["input"] == digest):
            digest = meta["digest"]
        else:
            folder.artifact(f"level-{level}").unlink()
    for checkpoints in folder.scratch.glob("level-*"):
        shutil.rmtree(checkpoints, ignore_errors=True)


def log_clusters(model: Model) -> None:
    if clustering := model.clustering:
        leaves = model.tree.at_level(model.tree.depth)
        mass = np.bincount(model.describe(leaves).cluster, model.tree.nodes.mass[leaves])
        shares = [f"{share:.1%}" for share in mass[np.unique(clustering.cluster)] / mass.sum()]
        shown = ", ".join(shares if len(shares) <= 20 else [*shares[:20], "..."])
        shown += " of the rows" + (f", by {clustering.method}" if clustering.method else "")
        log.info("clusters: %d, with %s", len(shares), shown, extra={"stage": "cluster"})
