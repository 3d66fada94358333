"""Settings as Python gives them: a mapping with the keys of a config."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hisosom_cli.errors import InputError
from hisosom_cli.settings.load import Change, from_tree, settings_from
from hisosom_cli.settings.schema import Settings
from hisosom_cli.settings.text import Parsed

_HOLDOUT = ("data", "holdout")
_FOR_RUNS = (("run_dir",), ("dask",), ("data", "path"), ("data", "generate"))


def _plain(value: Any) -> Any:
    """NumPy's scalars and arrays, tuples, ranges and paths, as YAML would have them."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def dotted(given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as dotted ones, so that two mappings can be merged."""
    flat: dict[str, Any] = {}
    for key, value in given.items():
        nested = isinstance(value, Mapping) and value
        flat |= dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def settings_of(given: Mapping[str, Any]) -> Settings:
    """Unlike a config's, these hold no rows out unless they say so."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"settings is a {type(given).__name__}. Give a dict such as {{'seed': 1}}."
        )
    changes = from_tree(Parsed(_plain(given), {}), Path.cwd(), "settings")
    for key, value, _ in changes:
        if value and (key[:1] in _FOR_RUNS or key[:2] in _FOR_RUNS):
            raise InputError(f"settings: {'.'.join(key)} is for the commands. Leave it out.")
    if all(change.key != _HOLDOUT for change in changes):
        changes.append(Change(_HOLDOUT, 0, "settings"))
    return settings_from(changes)
