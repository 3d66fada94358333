"""YAML as nested dicts and lists of text.

PyYAML's own typing reads `1e-3` as text, `no` as false, `010` as 8 and `1:30` as 90, and lets a
repeated key win. So only its parser is used, and the schema gives each value its type.
"""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hisosom_cli.errors import InputError

MAX_BYTES = 4 << 20
MAX_VALUES = 1_000_000  # aliases can make a short file endless
NULLS = ("", "~", "null")
Key = tuple[str, ...]


class Parsed(NamedTuple):
    value: Any
    places: dict[Key, str]  # where each key was written, for messages


def read_yaml(path: Path) -> Parsed:
    """The mapping in a file."""
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the config's path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is too large for a config. Data files are given with -d.")
    value, places = parse_yaml(content, str(path))
    if not isinstance(value, dict | None):
        raise InputError(f"{path} is not a config of `key: value` lines. Data is given with -d.")
    return Parsed(value or {}, places)


def parse_yaml(content: str | bytes, source: str) -> Parsed:
    reader = _Reader(source, numbered=isinstance(content, bytes))
    try:
        node = yaml.compose(content, yaml.BaseLoader)
        return Parsed(None if node is None else reader.value(node, ()), reader.places)
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, (error.context, error.problem)))
        raise InputError(
            f"{reader.place(error.problem_mark)}: not valid YAML ({problem}). Indent with spaces, "
            "start titles and notes with #, and quote a value that holds one of : # [ ] { } *"
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not plain UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{source} is nested without end. Remove the alias that loops.") from None


class _Reader:
    def __init__(self, source: str, numbered: bool) -> None:
        self.source, self.numbered, self.left = source, numbered, MAX_VALUES
        self.places: dict[Key, str] = {}

    def place(self, mark: Any) -> str:
        return f"{self.source}, line {mark.line + 1}" if self.numbered and mark else self.source

    def value(self, node: yaml.Node, key: Key) -> Any:
        self.left -= 1
        if self.left < 0:
            raise InputError(f"{self.source} has over {MAX_VALUES:,} values. Use fewer aliases.")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value.lower() in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, key) for item in node.value]
        return self._mapping(node, key)

    def _mapping(self, node: yaml.Node, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for name, item in node.value:
            place = self.place(name.start_mark)
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be one word. Remove the brackets.")
            if name.value in own:
                raise repeated((*key, name.value), place)
            self.places[(*key, name.value)] = place
            own[name.value] = self.value(item, (*key, name.value))
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise InputError(f"{self.places[(*key, '<<')]}: << takes an alias of a mapping.")
            own = base | own
        return own


def repeated(key: Key, place: str) -> InputError:
    return InputError(f"{place}: the key {'.'.join(key)} is repeated. Keep one, with all under it.")
