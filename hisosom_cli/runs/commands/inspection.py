"""`inspect`: the state of each artifact, found without a lock and without changing anything."""

from pathlib import Path
from typing import Any

from hisosom_cli.errors import DamagedError, InputError
from hisosom_cli.io.artifact import Meta, reading
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.staleness import ROOT_STEPS, State, Step, state_of
from hisosom_cli.runs.store import RunStore

Facts = dict[str, Any]
_OF_WARM_START = ("model", "moved", "changed_node", "changed_cluster")
_BULKY = ("schema", "labels", "groups", "whole", "eigenvalues", "levels")


def _facts(path: Path, meta: Meta) -> Facts:
    content = meta.get("content") or {"nodes": sum(level["nodes"] for level in meta["levels"])}
    facts = {key: value for key, value in content.items() if key not in _BULKY}
    if start := facts.pop("start", None) or (meta.get("levels") or [{}])[0].get("start"):
        facts["start"] = {key: start[key] for key in _OF_WARM_START if start[key] is not None}
    facts |= {"id": meta["id"]} if "id" in meta else {}
    if "schema" in content:
        facts["columns"] = len(content["schema"]["names"])
    if facts.get("residual_variance") is not None:
        facts["residual_variance"] = (facts["residual_variance"] or [None])[-1]
    return {"bytes": path.stat().st_size, "facts": facts, "made": meta["made"]}


def inspect_file(path: Path) -> Facts:
    with reading(path) as reader:
        reader.verify()
        shapes, meta = reader.shapes(), reader.meta
    described = {"file": str(path), "kind": meta["kind"], "version": reader.version}
    return described | _facts(path, meta) | {"arrays": shapes, "settings": meta["settings"]}


def _state_after(folder: RunFolder, name: str, why: str, before: str | None = None) -> State:
    """Judge a file that is current only if it was made from the artifact with digest `before`."""
    try:
        meta = folder.meta(name)
    except DamagedError as error:
        return State("damaged", None, str(error))
    if meta is None or before is None or meta["input"] != before:
        return State("stale", meta, why) if meta else State("missing")
    return state_of(Step(name, {}, [], None, meta.get("fingerprint", "")), folder, verify=True)


def _states(store: RunStore) -> dict[str, State]:
    folder, states, last, whole = store.folder, {}, None, False
    try:
        for step in store.wanted_steps():
            state = states[step.name] = store.look_up(step, verify=True)
            if state.kind != "current" or state.meta is None:
                break
            last = state.meta["digest"]
        else:
            whole = True
    except InputError as error:  # the source cannot be read, so nothing can be compared with it
        states["data"] = _state_after(folder, "data", str(error))
    why = "the settings end above it" if whole else "an earlier stage is not current"
    for name in *ROOT_STEPS, *(f"level-{level}" for level in folder.levels_on_disk()):
        states[name] = states.get(name) or _state_after(folder, name, why)
    order = sorted(states, key=lambda name: int(name[6:]) if name.startswith("level-") else 0)
    return {name: states[name] for name in order} | {
        "model": _state_after(folder, "model", "it is of other levels", last if whole else None),
        "eval": _state_after(folder, "eval", "it is of other levels", last),
    }


def inspect_run(store: RunStore) -> Facts:
    stages, folder = [], store.folder
    for name, (kind, meta, why) in _states(store).items():
        if saved := len(list(folder.scratch.glob(f"{name}-*/*.batch"))):
            why = "; ".join(filter(None, [why, f"{saved} batches are checkpointed"]))
        stage = {"name": name, "state": kind, "why": why}
        stages.append(stage | _facts(folder.artifact(name), meta) if meta else stage)
    return {"run_dir": str(folder.path), "stages": stages, "settings": store.settings.plain()}
