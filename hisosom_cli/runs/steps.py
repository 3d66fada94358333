"""What each artifact depends on, and so whether the one on disk is current."""

import json
from typing import Any, NamedTuple

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.sizes import level_sizes
from hisosom_cli.io.artifact import Meta, digest_of, reading
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.settings.schema import PREVIOUS, Group, Settings
from hisosom_cli.streams.workers import Workers

ROOT_STEPS = ("data", "graph", "embedding", "level-1")
NO_EFFECT = ("path", "image_shape")  # settings that no artifact depends on
START = "train.start"
CONTENT = "the data's content"
_DEFAULTS = Settings().model_dump(mode="json")
_COMMANDS = {"data": "graph", "graph": "graph", "embedding": "embed", "level-1": "train"}


class Step(NamedTuple):
    """An artifact as the settings call for it."""

    name: str
    own: dict[str, Any]  # the settings that it depends on, by dotted key
    input: str | None  # the digest of the artifact before it
    fingerprint: str
    outdated: str = ""  # why the file on disk is stale, even if all of these match it


class State(NamedTuple):
    kind: str  # current, missing, stale or damaged
    meta: Meta | None = None
    why: str = ""


def command_for(name: str) -> str:
    return _COMMANDS.get(name, "refine")


def _flat(prefix: str, section: Any, *without: str) -> dict[str, Any]:
    values = section.model_dump(mode="json", exclude=set(without))
    return {f"{prefix}.{key}": value for key, value in values.items()}


def _default(key: str) -> Any:
    value: Any = _DEFAULTS
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def root_settings(name: str, settings: Settings) -> dict[str, Any]:
    """All that the artifact depends on, but for the data's content."""
    section = {"embedding": "embed", "level-1": "train"}.get(name, name)
    return {"seed": settings.seed} | _flat(section, getattr(settings, section), *NO_EFFECT)


def root_step(name: str, own: dict[str, Any], before: str | None) -> Step:
    return Step(name, own, before, digest_of(own, before))


def level_step(level: int, settings: Settings, patches: Patches, before: str) -> Step:
    """The stop rule counts only through the patches that it chose.

    So a stricter target leaves the levels that it does not change as they are.
    """
    graph, embed, fit = settings.below_root()
    how = {"seed": settings.seed} | _flat("refine.graph", graph) | _flat("refine.embed", embed)
    how |= _flat("refine.train", fit, "nodes", "shape", "start", "tau2")
    nodes, budget = level_sizes(settings, level)
    rule = _flat("refine", settings.refine, "graph", "embed", "train")
    rule |= {"refine.nodes": nodes or "auto", "refine.budget": budget}
    rule["refine.train.tau2"] = fit.tau2
    fingerprint = digest_of(how, before, patches.parent, patches.nodes, patches.used)
    return Step(f"level-{level}", how | rule, before, fingerprint)


def _with_whole_groups(own: dict[str, Any]) -> dict[str, Any]:
    blank = Group.model_construct().model_dump(mode="json")
    return own | {"data.groups": {name: blank | g for name, g in own["data.groups"].items()}}


def changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    """In words; empty if there are none.

    A setting that is newer than an artifact counts as having had its default there. So a new
    setting's default must mean what was done before it existed.
    """
    before = {key: old.get(key, _default(key)) for key in new}
    if str(new.get(START)).startswith(PREVIOUS):
        before[START] = new[START]
    if "data.groups" in new:
        before, new = _with_whole_groups(before), _with_whole_groups(new)
    return "; ".join(
        f"{key} has changed"
        if key == CONTENT
        else f"{key} was {json.dumps(before[key])}, now {json.dumps(value)}".replace('"', "")
        for key, value in new.items()
        if before[key] != value
    )


def state_of(
    step: Step, folder: RunFolder, *, verify: bool, workers: Workers | None = None
) -> State:
    try:
        meta = folder.meta(step.name)
        if meta is None:
            return State("missing")
        if step.outdated:
            return State("stale", meta, step.outdated)
        # Another version has other fingerprints for the same settings, so those are compared too.
        if meta.get("fingerprint", "") != step.fingerprint:
            why = changes(meta["own"], step.own)
            if why or meta["input"] != step.input:
                return State("stale", meta, why or "an earlier stage has been redone")
        if verify:
            with reading(folder.artifact(step.name)) as reader:
                reader.verify(workers)
    except DamagedError as error:
        return State("damaged", None, str(error))
    return State("current", meta)
