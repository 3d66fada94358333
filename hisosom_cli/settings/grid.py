"""The `sweep` section: lists of values, whose every combination is one entry."""

import json
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.settings import load
from hisosom_cli.settings.load import Change
from hisosom_cli.settings.schema import Settings
from hisosom_cli.settings.text import Key, Parsed, parse_yaml, read_yaml, repeated

SECTION, CASES = "sweep", "cases"
MOST_ENTRIES = 10_000
LONGEST_NAME = 160


class Choice(NamedTuple):
    value: Any  # as it was written
    changes: list[Change]


Grid = dict[str, list[Choice]]


class Entry(NamedTuple):
    name: str  # its folder's; made from its own values alone, so that a grid can grow
    values: dict[str, str]
    settings: Settings


def _is_grid(key: str) -> bool:
    return key.strip().lower().partition(".")[0] == SECTION


def read_config(path: Path) -> tuple[list[Change], Grid]:
    """A config's ordinary settings, and its grid."""
    tree, places = read_yaml(path)
    plain = Parsed({key: value for key, value in tree.items() if not _is_grid(key)}, places)
    swept = Parsed({key: value for key, value in tree.items() if _is_grid(key)}, places)
    base = path.absolute().parent
    return load.from_tree(plain, base, str(path)), _grid(swept, base, str(path))


def read_option(option: str) -> tuple[list[Change], Grid]:
    """The same for `KEY=VALUE`."""
    key, equals, text = option.partition("=")
    if not (equals and _is_grid(key)):
        return load.from_option(option), {}
    place = f"-s {option}"
    return [], _grid(Parsed({key.strip(): parse_yaml(text, place).value}, {}), Path.cwd(), place)


def _axes(parsed: Parsed, written: Key, place: str) -> Iterator[tuple[str, Any, str]]:
    """Keys may be nested or dotted, down to their lists."""
    key = ".".join(written).partition(".")[2]
    if isinstance(parsed.value, dict) and key.lower() != CASES:
        for name, value in parsed.value.items():
            here = parsed.places.get((*written, name), place)
            yield from _axes(Parsed(value, parsed.places), (*written, name), here)
    elif not key:
        raise InputError(f"{place}: sweep needs keys with lists under it, such as `seed: [0, 1]`.")
    else:
        yield key, parsed.value, place


def _grid(parsed: Parsed, base: Path, source: str) -> Grid:
    grid: Grid = {}
    for key, values, place in _axes(parsed, (), source):
        if (axis := key.lower().replace("-", "_")) in grid:
            raise repeated((SECTION, key), place)
        if axis != CASES:
            values = values if isinstance(values, list) else [values]
            trees = [(value, {key: value}) for value in values]
        elif isinstance(values, dict) and all(isinstance(v, dict | None) for v in values.values()):
            trees = [(name, tree or {}) for name, tree in values.items()]
        else:
            raise InputError(
                f"{place}: sweep.cases names sets of settings, as in `som: {{embed.method: none}}`."
            )
        if not trees:
            raise InputError(f"{place}: sweep.{key} has no values. List some, as in [[], [7]].")
        grid[axis] = [
            Choice(value, load.from_tree(Parsed(tree, {}), base, place)) for value, tree in trees
        ]
        if any(change.key == ("run_dir",) for _, changes in grid[axis] for change in changes):
            raise InputError(f"{place}: a sweep names its runs' folders itself. Remove run_dir.")
    return grid


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return "null" if value is None else value


def _folder_name(values: dict[str, Any]) -> str:
    """Safe in a shell and on any file system. Where that loses something, a digest is added."""

    def word(value: Any) -> str:
        flat = isinstance(value, list) and all(isinstance(item, str) for item in value)
        return "+".join(value) or "none" if flat else _shown(value)

    words = {key: word(value) for key, value in sorted(values.items())}
    safe = {
        re.sub(r"[^a-z0-9_.]+", "_", key): re.sub(r"[^a-z0-9_.+-]+", "_", text.lower()).strip("_.")
        for key, text in words.items()
    }
    name = ",".join(f"{key}={text}" for key, text in safe.items())
    if safe == words and len(name) <= LONGEST_NAME:
        return name
    return f"{name[:LONGEST_NAME]}-{zlib.crc32(json.dumps(values, sort_keys=True).encode()):08x}"


def _check_rivals(grid: Grid, overrides: Sequence[Change]) -> None:
    """A key that two hands set would make the table name values that were not used."""
    owners = {change.key: change.place for change in overrides}
    for axis, choices in grid.items():
        own = {change.key: change.place for _, changes in choices for change in changes}
        for key in own.keys() & owners.keys():
            raise InputError(
                f"{own[key]}: sweep.{axis} varies {'.'.join(key)}, which {owners[key]} sets as "
                "well. Keep one; -s sweep.KEY=[...] replaces a list of the grid."
            )
        owners |= dict.fromkeys(own, f"sweep.{axis}")


def entries(base: Sequence[Change], overrides: Sequence[Change], grid: Grid) -> list[Entry]:
    """Every entry, checked against the schema. The grid's last key varies fastest."""
    if (count := math.prod(map(len, grid.values()))) > MOST_ENTRIES:
        raise InputError(f"The sweep has {count:,} entries. Cut it to {MOST_ENTRIES:,} or fewer.")
    _check_rivals(grid, overrides)
    found: dict[str, Entry] = {}
    for choices in product(*grid.values()):
        values = {axis: choice.value for axis, choice in zip(grid, choices, strict=True)}
        own = [change for choice in choices for change in choice.changes]
        if (name := _folder_name(values)) in found:
            raise InputError(f"The sweep has the entry {name} twice. List each value once.")
        shown = {axis: _shown(value) for axis, value in values.items()}
        found[name] = Entry(name, shown, load.settings_from([*base, *overrides, *own]))
    return list(found.values())
