"""`refine`: add levels until the stop rule holds (Algorithm 3), then publish the model."""

import shutil
from collections import deque
from collections.abc import Iterator

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy import sizes
from hisosom_cli.hierarchy.facts import LevelFacts
from hisosom_cli.hierarchy.fit import plan_level
from hisosom_cli.hierarchy.level import fit_level
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.stop_rule import target_is_met
from hisosom_cli.hierarchy.tree import Nodes
from hisosom_cli.io.artifact import Meta, reading
from hisosom_cli.io.facts import as_json, level_facts
from hisosom_cli.io.model_file import Packing
from hisosom_cli.model import Model
from hisosom_cli.runs import steps
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.machine import memory
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.stages.checkpoints import FolderCheckpoints
from hisosom_cli.runs.stages.clusters import with_clusters
from hisosom_cli.runs.steps import Step


def wanted_levels(run: Experiment) -> Iterator[tuple[Step, Patches]]:
    """Each further level that the settings call for. The next is known once it is current."""
    last = run.need("level-1")
    levels = [level_facts(last["content"])]
    while patches := plan_level(run.tree(len(levels)), levels, run.settings, run.data.power):
        step = steps.level_step(len(levels) + 1, run.settings, patches, last["digest"])
        yield step, patches
        last = run.current[step.name]
        levels.append(level_facts(last["content"]))


def refine(run: Experiment) -> None:
    for level, (step, patches) in enumerate(wanted_levels(run), 2):
        if not run.is_done(step):
            _add_level(run, level, step, patches)
        for checkpoints in run.folder.scratch.glob(f"{step.name}-*"):
            shutil.rmtree(checkpoints, ignore_errors=True)
    run.accept()
    _explain_stop(run)
    publish(run)
    if run.overwrite:
        _remove_orphans(run)


def _current_levels(run: Experiment) -> list[Meta]:
    return [meta for name, meta in run.current.items() if name.startswith("level-")]


def _explain_stop(run: Experiment) -> None:
    """Say so if the hierarchy ends short of what the settings ask for."""
    refine, tree = run.settings.refine, run.tree(len(_current_levels(run)))
    noise = sizes.target_noise(refine, run.data.power)
    targeted = noise is not None or refine.target_mqe is not None
    if targeted and not target_is_met(tree, noise, refine.target_mqe):
        log.warning("the target is not met: the levels, the budget or the patches' rows ran out")
    elif tree.depth < (refine.last_level or 0):
        why = "every map meets the target" if targeted else "no patch has the rows or the budget"
        log.info("level-%d is not made: %s", tree.depth + 1, why)


def finished_levels(run: Experiment) -> bool:
    """Find the levels that are current, without making any. True if no more are wanted."""
    for step, _ in wanted_levels(run):
        if step.name not in run.current:
            state = steps.state_of(step, run.folder, verify=False)
            if state.kind == "damaged":
                raise DamagedError(state.why)
            if state.kind != "current" or state.meta is None:
                return False
            run.current[step.name] = state.meta
    return True


def current_model(run: Experiment) -> Model:
    levels = _current_levels(run)
    model = run.folder.assemble(run.tree(len(levels)), levels, run.settings.recorded())
    return with_clusters(run.folder, model, run.settings.cluster)


def publish(run: Experiment) -> None:
    """Call when every wanted level is current."""
    model, sound = current_model(run), False
    try:
        if old := run.folder.meta("model"):
            with reading(run.folder.model) as reader:
                reader.verify()
            sound = old["input"] != model.origin.digest  # and so worth keeping
            same_images = old["data"]["schema"]["image_shape"] == model.schema.image_shape
            if not sound and same_images and (model.clusters is None or old.get("id") == model.id):
                return
    except DamagedError:
        log.warning("%s was damaged, and is written again from the levels", run.folder.model)
    run.folder.publish(model, keep_old=sound)
    log.info("model: %s", run.folder.model, extra={"stage": "model"})


def _remove_orphans(run: Experiment) -> None:
    """Deeper levels that grew from one which has been replaced can never be used again."""
    digest = None
    for level in run.folder.levels_on_disk():
        try:
            meta = run.folder.meta(f"level-{level}")
        except DamagedError:
            meta = None
        if meta and (level == 1 or meta["input"] == digest):
            digest = meta["digest"]
        else:
            run.folder.artifact(f"level-{level}").unlink()
    for checkpoints in run.folder.scratch.glob("level-*"):
        shutil.rmtree(checkpoints, ignore_errors=True)


def _add_level(run: Experiment, level: int, step: Step, patches: Patches) -> None:
    tree, packing = run.tree(level - 1), Packing.of(run.data)
    patches, start = run.stages.start_level(tree, patches, run.settings)
    need = memory.check_level(tree, patches, sizes.map_options(run.settings), run.resources)
    run.accept()
    checkpoints = FolderCheckpoints(run.folder.scratch, step, packing)
    with run.making(step) as (writer, meta):
        made: deque[Nodes] = deque(maxlen=1)  # the level's own nodes, with no padding of y
        tree, facts = fit_level(run.training(need), tree, patches, checkpoints, made.append, start)
        writer.put_all(packing.packed(made.pop()), "nodes/")
        run.trees, meta["content"] = {level: tree}, as_json(facts)
    run.report(step.name, summary(facts))


def summary(facts: LevelFacts) -> str:
    maps, snr, bridges = facts.maps, facts.routed_snr_db, facts.bridges
    text = f"{facts.nodes:,} new nodes in {maps:,} map{'s' * (maps != 1)}"
    text += "" if snr is None else f", {snr:.1f} dB on the routed rows"
    return text + (f"; gaps bridged in their graphs: {bridges:,}" if bridges else "")
