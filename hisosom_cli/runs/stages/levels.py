"""`refine`: add levels until the stop rule holds (Algorithm 3), then publish the model."""

import shutil
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import count, pairwise

import numpy as np

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.refine import choose_patches, target_is_met
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.hierarchy import sizes
from hisosom_cli.runs import steps
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.stages.growth import RECORDED, store_level, summary
from hisosom_cli.runs.progress import log, tracked
from hisosom_cli.runs.steps import Step
from hisosom_cli.runs.stages.tasks import Done, LevelJob, Work, fit_batch, resumed, sort_shard
from hisosom_cli.io.artifact import Meta, reading
from hisosom_cli.io.model_file import Model, Packing
from hisosom_cli.io.scratch import Shards, Stash

BATCH_ROWS = 1 << 15
BATCH_CELLS = 1 << 21
MOST_BATCHES = 1024  # unless their rows would not fit in memory
MOST_SLICES = 2048  # batches times shards; fewer, larger shards keep it down


def wanted_levels(run: Experiment) -> Iterator[tuple[Step, Patches]]:
    """Each further level that the settings call for. The next is known once it is current."""
    power, root = run.need("data")["content"]["power"], run.need("level-1")
    for level in count(2):
        tree, before = run.tree(level - 1), run.current[f"level-{level - 1}"]["digest"]
        if level > (run.settings.refine.last_level or level) or tree.depth < level - 1:
            return
        rule = sizes.rule(run.settings, level, power, root["content"]["spread"])
        patches = choose_patches(tree, rule)
        if not len(patches.parent):
            return
        yield steps.level_step(level, run.settings, patches, before), patches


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
    noise = sizes.target_noise(refine, run.need("data")["content"]["power"])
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
    model = run.folder.assemble(run.tree(len(levels)), levels)
    model.meta["settings"] = run.recorded_settings()
    return model


def publish(run: Experiment) -> None:
    """Call when every wanted level is current."""
    model, sound = current_model(run), False
    try:
        if old := run.folder.meta("model"):
            with reading(run.folder.model) as reader:
                reader.verify()
            if old["input"] == model.meta["input"]:
                return
            sound = True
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


def _batches(run: Experiment, step: Step, patches: Patches) -> list[Work]:
    """The cuts depend on the patches alone, so a run can resume with other jobs or memory."""
    ends = np.cumsum(patches.used)
    size = min(max(BATCH_ROWS, ends[-1] // MOST_BATCHES), max(1, BATCH_CELLS // run.rows().width))
    cuts = [*np.unique((ends - patches.used) // size, return_index=True)[1].tolist(), len(ends)]
    folder = run.folder.scratch / f"{step.name}-{step.fingerprint[:16]}"
    return [Work(a, patches.part(a, b), folder / f"{a}-{b}.npz") for a, b in pairwise(cuts)]


def _job(run: Experiment, tree: Tree, n_patches: int, todo: list[Work]) -> LevelJob:
    rows, workers, folder = run.rows(), run.workers(), run.folder.work_folder()
    in_memory = run.can_hold(rows) and not workers.remote
    if in_memory:
        rows.hold()
    patch = np.full(len(tree.nodes.x) + 1, -1)
    for first, patches, _ in todo:
        patch[patches.parent] = first + np.arange(len(patches.parent))
    arrays = {"x": tree.nodes.x, "maps": tree.maps, "starts": tree.starts, "patch": patch}
    # A shard is in memory about three times while it is sorted.
    fitting = run.resources.room // (6 * run.resources.jobs * rows.step * rows.row_bytes)
    wanted = rows.n_blocks * len(todo) // MOST_SLICES
    fit = run.settings.below_root()[2]
    return LevelJob(
        rows=rows,
        tree=Stash(arrays, folder / "tree.npz" if workers.remote else None),
        n_patches=n_patches,
        shards=Shards(None if in_memory else folder, rows.gather(np.zeros(1, int)), n_patches),
        blocks_per_shard=max(1, min(wanted, fitting, 32, rows.n_blocks // (2 * workers.count))),
        recipe=sizes.recipe(run.settings),
        tau1=fit.tau1 if fit.algorithm == "ghsom" else None,
        seed=run.settings.seed,
        packing=Packing.of(run.need("data")["content"]),
    )


def _fitted(
    run: Experiment, tree: Tree, step: Step, patches: Patches
) -> Generator[Done, None, None]:
    """Each batch in turn, from its checkpoint or from the workers."""
    batches = _batches(run, step, patches)
    done = {work.first: found for work in batches if (found := resumed(work))}
    if done:
        log.info("%s: resuming after %d of %d batches", step.name, len(done), len(batches))
    if not (todo := [work for work in batches if work.first not in done]):
        yield from done.values()
        return
    job, workers = _job(run, tree, len(patches.parent), todo), run.workers()
    shards = workers.map(partial(sort_shard, job), range(job.n_shards))
    for _ in tracked(shards, f"{step.name}: sorting rows", job.n_shards):
        pass
    fits = tracked(workers.map(partial(fit_batch, job), todo), f"{step.name}: maps", len(todo))
    with closing(fits):
        for work in batches:
            yield done.pop(work.first) if work.first in done else next(fits)
    job.shards.close()


def _add_level(run: Experiment, level: int, step: Step, patches: Patches) -> None:
    tree, recipe = run.tree(level - 1), sizes.recipe(run.settings)
    sizes.check_level(tree, patches, recipe, run.resources)
    run.accept()
    facts = {name: getattr(recipe.training, name) for name in RECORDED} | {"bridges": 0}

    def counted(done: Done) -> Nodes:
        facts["bridges"] += done.bridges
        return done.nodes

    with run.making(step) as (writer, meta), closing(_fitted(run, tree, step, patches)) as fitted:
        stored = store_level(run, level, map(counted, fitted), int(patches.nodes.sum()), writer)
        meta["content"] = stored | facts
    run.report(step.name, summary(meta["content"]))
