"""What each artifact depends on, and so whether the one on disk is current.

A stage is stale by the settings that the user gave, now or when it was made. A key that was left to
its default both times is not compared, so a better default never makes a stored run stale.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from hisosom_cli.errors import DamagedError
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.sizes import level_sizes
from hisosom_cli.io.artifact import Meta, digest_of, reading
from hisosom_cli.runs.content import CONTENT
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.settings.fields import Section
from hisosom_cli.settings.python import dotted
from hisosom_cli.settings.schema import PREVIOUS, Settings
from hisosom_cli.streams.workers import Workers

ROOT_STEPS = ("data", "graph", "embedding", "level-1")
START = "train.start"
_NO_EFFECT = {"path", "image_shape"}  # no artifact depends on these settings
_DEFAULTS = dotted(Settings().model_dump(mode="json"))
_NOT_IN_USE: tuple[Any, ...] = (None, False, "none", [], {})
_COMMANDS = {"data": "graph", "graph": "graph", "embedding": "embed", "level-1": "train"}


class Step(NamedTuple):
    """An artifact as the settings call for it."""

    name: str
    own: dict[str, Any]  # the settings that it depends on, by dotted key
    given: list[str]  # the keys among those that the user gave
    input: str | None  # the digest of the artifact before it
    fingerprint: str

    @classmethod
    def of(
        cls, name: str, own: dict[str, Any], before: str | None, given: Sequence[str] = ()
    ) -> "Step":
        return cls(name, own, sorted(given), before, digest_of(own, before))


class State(NamedTuple):
    kind: str  # current, missing, stale or damaged
    meta: Meta | None = None
    why: str = ""


def command_for(name: str) -> str:
    return _COMMANDS.get(name, "refine")


def _flatten(
    sections: dict[str, Section], without: set[str], settings: Settings
) -> tuple[dict[str, Any], list[str]]:
    """Return the seed and the sections' values by dotted key, and the keys that were given."""
    values, given = {"seed": settings.seed}, sorted(settings.model_fields_set & {"seed"})
    for prefix, section in sections.items():
        dumped = section.model_dump(mode="json", exclude=without)
        values |= {f"{prefix}.{key}": value for key, value in dumped.items()}
        given += dotted(section.model_dump(exclude=without, exclude_unset=True), f"{prefix}.")
    return values, given


def root_step(name: str, settings: Settings, facts: dict[str, Any], before: str | None) -> Step:
    """`facts` are what else the artifact depends on. They always count."""
    section = {"embedding": "embed", "level-1": "train"}.get(name, name)
    own, given = _flatten({section: getattr(settings, section)}, _NO_EFFECT, settings)
    return Step.of(name, own | facts, before, [*given, *facts])


def level_step(level: int, settings: Settings, patches: Patches, before: str) -> Step:
    """The stop rule counts only through the patches that it chose.

    So a stricter target leaves the levels that it does not change as they are.
    """
    names = "refine.graph", "refine.embed", "refine.train"
    below = dict(zip(names, settings.below_root(), strict=True))
    how, given = _flatten(below, {"nodes", "shape", "start"}, settings)
    rule, more = _flatten({"refine": settings.refine}, {"graph", "embed", "train"}, settings)
    nodes, budget = level_sizes(settings, level)
    rule |= {"refine.nodes": nodes or "auto", "refine.budget": budget}
    rule["refine.train.tau2"] = how.pop("refine.train.tau2")
    fingerprint = digest_of(how, before, patches.parent, patches.nodes, patches.used)
    return Step(f"level-{level}", how | rule, sorted({*given, *more}), before, fingerprint)


def describe_changes(old: dict[str, Any], new: dict[str, Any], given: Collection[str]) -> str:
    """Say how the `given` keys differ between two sets of settings; empty if they do not."""
    old, new, changes = dotted(old), dotted(new), []
    for key in sorted(given):
        then, now = old.get(key, _DEFAULTS.get(key)), new.get(key)
        if key not in old and now in _NOT_IN_USE:  # the setting is newer than the artifact
            continue
        if key == START and str(now).startswith(PREVIOUS):  # a run's own model is no new input
            continue
        if then != now:
            values = f"was {json.dumps(then)}, now {json.dumps(now)}".replace('"', "")
            changes.append(f"{key} {'has changed' if key == CONTENT else values}")
    return "; ".join(changes)


def changes_since(meta: Meta, step: Step) -> str:
    return describe_changes(meta["own"], step.own, {*meta.get("given", ()), *step.given})


def state_of(
    step: Step, folder: RunFolder, *, verify: bool, workers: Workers | None = None
) -> State:
    try:
        meta = folder.meta(step.name)
        if meta is None:
            return State("missing")
        if meta.get("fingerprint", "") != step.fingerprint:
            why = changes_since(meta, step)
            if why or meta["input"] != step.input:
                return State("stale", meta, why or "an earlier stage has been redone")
        if verify:
            with reading(folder.artifact(step.name)) as reader:
                reader.verify(workers)
    except DamagedError as error:
        return State("damaged", None, str(error))
    return State("current", meta)
