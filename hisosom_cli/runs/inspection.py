"""`inspect`: the state of each artifact, found without a lock and without changing anything."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.io.artifact import Meta, reading
from hisosom_cli.runs import steps
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.runs.stages import levels
from hisosom_cli.runs.steps import ROOT_STEPS, State, Step

Facts = dict[str, Any]
_OF_START = ("model", "moved", "changed_node", "changed_cluster")
_BULKY = ("schema", "labels", "groups", "eigenvalues", "levels")


def _facts(path: Path, meta: Meta) -> Facts:
    content = meta.get("content") or {"nodes": sum(level["nodes"] for level in meta["levels"])}
    facts = {key: value for key, value in content.items() if key not in _BULKY}
    if start := facts.pop("start", None) or (meta.get("levels") or [{}])[0].get("start"):
        facts["start"] = {key: start[key] for key in _OF_START if start[key] is not None}
    facts |= {"id": meta["id"]} if "id" in meta else {}
    if "schema" in content:
        facts["columns"] = len(content["schema"]["names"])
    if facts.get("residual_variance") is not None:
        facts["residual_variance"] = (facts["residual_variance"] or [None])[-1]
    return {"bytes": path.stat().st_size, "facts": facts, "made": meta["made"]}


def of_file(path: Path) -> Facts:
    with reading(path) as reader:
        reader.verify()
        shapes, version = reader.shapes(), reader.version
    meta = reader.meta
    described = {"file": str(path), "kind": meta["kind"], "version": version}
    return described | _facts(path, meta) | {"arrays": shapes, "settings": meta["settings"]}


def _as_found(run: Experiment, name: str, why: str, input_wanted: str | None = None) -> State:
    """The state of a file that is current only if it was made from `input_wanted`."""
    try:
        meta = run.folder.meta(name)
    except DamagedError as error:
        return State("damaged", None, str(error))
    if meta is None or meta["input"] != input_wanted or input_wanted is None:
        return State("stale", meta, why) if meta else State("missing")
    return steps.state_of(
        Step(name, {}, None, meta.get("fingerprint", "")), run.folder, verify=True
    )


def _wanted(run: Experiment) -> Iterator[Step]:
    yield from map(run.step, ROOT_STEPS)
    yield from (step for step, _ in levels.wanted_levels(run))


def _states(run: Experiment) -> dict[str, State]:
    states, last, whole = {}, None, False
    try:
        for step in _wanted(run):
            state = states[step.name] = steps.state_of(step, run.folder, verify=True)
            if state.kind != "current" or state.meta is None:
                break
            run.current[step.name], last = state.meta, state.meta["digest"]
        else:
            whole = True
    except InputError as error:  # the source cannot be read, so nothing can be compared with it
        states["data"] = _as_found(run, "data", str(error))
    why = "the settings end above it" if whole else "an earlier stage is not current"
    for name in *ROOT_STEPS, *(f"level-{level}" for level in run.folder.levels_on_disk()):
        states[name] = states.get(name) or _as_found(run, name, why)
    order = sorted(states, key=lambda name: int(name[6:]) if name.startswith("level-") else 0)
    return {name: states[name] for name in order} | {
        "model": _as_found(run, "model", "it is of other levels", last if whole else None),
        "eval": _as_found(run, "eval", "it is of other levels", last),
    }


def of_run(run: Experiment) -> Facts:
    stages = []
    for name, (kind, meta, why) in _states(run).items():
        stage = {"name": name, "state": kind, "why": why}
        if saved := len(list(run.folder.scratch.glob(f"{name}-*/*.batch"))):
            stage["why"] = f"{why}; " * bool(why) + f"{saved} batches are checkpointed"
        stages.append(stage | _facts(run.folder.artifact(name), meta) if meta else stage)
    return {"run_dir": str(run.folder.path), "stages": stages, "settings": run.settings.plain()}
