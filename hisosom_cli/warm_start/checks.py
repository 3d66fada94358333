"""What a new training must have in common with the model that it goes on from."""

from typing import Any

from hisosom_cli.analysis.trained import Trained
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.facts import StartFacts
from hisosom_cli.settings.schema import Settings

# The earlier model decides these. At its default, a setting leaves the choice to it.
INHERITED = {
    "data": ("scale", "transform", "cofactor", "metric", "reduce", "groups"),
    "embed": ("method", "dim"),
    "train": ("nodes", "shape", "lattice"),
}


def check_settings(old: Trained, settings: Settings) -> None:
    if any(how.startswith("interpolated") for how in old.origin.derived):
        raise InputError("train.start names an interpolated model. Name the one that it came from.")
    given, defaults = settings.recorded(), Settings().recorded()
    found: dict[str, Any] = {"scale": old.data.scale, "nodes": old.levels[0].nodes}
    for section, keys in INHERITED.items():
        for key in keys:
            value, default = given[section][key], defaults[section][key]
            earlier = old.origin.settings[section].get(key, default)
            if key == "groups":  # an older release recorded fewer keys of each
                earlier = {name: value.get(name, {}) | group for name, group in earlier.items()}
            if value not in (default, earlier, found.get(key, default)):
                raise InputError(
                    f"{section}.{key} is {value}, but the model in train.start was made with "
                    f"{earlier}. Leave {section}.{key} out to go on from that model, or set "
                    "train.start to null to start afresh."
                )


def in_words(start: StartFacts) -> str:
    """How far a map has moved."""
    text = (
        f"went on from model {start['model']}: the root's nodes moved {start['moved']:.2g} times "
        f"the quantization error on average; {start['changed_node']:.1%} of the rows changed node"
    )
    if start["changed_cluster"] is not None:
        text += f", and {start['changed_cluster']:.1%} cluster"
    return text + ("" if start["embedding"] else "; the embedding is new")
