"""Add up a config file and `-s` options, and check the result against the schema."""

import glob
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

from pydantic import ValidationError

from hisosom_cli.errors import InputError
from hisosom_cli.settings.fields import Section
from hisosom_cli.settings.schema import PREVIOUS, Settings
from hisosom_cli.settings.text import Key, Parsed, parse_yaml, read_yaml, repeated

# Choosing one source of data replaces the other.
RIVALS: dict[Key, str] = {("data", "path"): "generate", ("data", "generate"): "path"}

# Pydantic's phrases, in the words of someone who writes YAML.
PLAINER = {
    "a valid integer": "a whole number",
    "a valid boolean": "true or false",
    "a valid string": "text",
    "a valid ": "a ",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
}


class Change(NamedTuple):
    """One value for one key. Later changes win."""

    key: Key
    value: Any
    place: str


def from_file(path: Path) -> list[Change]:
    return from_tree(read_yaml(path), path.absolute().parent, str(path))


def from_option(option: str) -> list[Change]:
    """Read the changes in `KEY=VALUE`."""
    key, equals, text = option.partition("=")
    place = f"-s {option}"
    if not (equals and key.strip()):
        raise InputError(f"{place}: write KEY=VALUE, as in -s train.nodes=100.")
    # These would be YAML's syntax, but as a whole value they can only be meant as they stand.
    literal = text in (",", "|", "\t", " ") or text.startswith(("*", "#", "%", "@"))
    value = text if literal else parse_yaml(text, place).value
    return from_tree(Parsed({key.strip(): value}, {}), Path.cwd(), place)


def from_tree(parsed: Parsed, base: Path, source: str) -> list[Change]:
    """Keys may be nested or dotted, in any case. Paths are taken from the folder `base`."""
    changes: dict[Key, Change] = {}
    for key, value, place in _walk(parsed.value, Settings, (), (), parsed.places, source):
        if key in changes:
            raise repeated(key, place)
        if key in (("run_dir",), ("data", "path")):
            value = _anchored(value, base)
        elif key == ("train", "start"):
            value = PREVIOUS if str(value).strip().lower() == PREVIOUS else _anchored(value, base)
        changes[key] = Change(key, value, place)
    path, generated = changes.get(("data", "path")), ("data", "generate", "name") in changes
    if path and path.value and generated:
        raise InputError(f"{path.place}: data has both path and generate. Keep one.")
    return list(changes.values())


def _anchored(value: Any, base: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(item, base) for item in value]
    if not isinstance(value, str) or value == "-":
        return value
    if (base / (path := Path(value).expanduser())).is_fifo():  # whose link leads to no file
        return str(base / path)
    pattern = re.search(r"[*?[]", value) and not (base / path).exists()
    return str(Path(glob.escape(str(base))) / path if pattern else (base / path).resolve())


def _section_in(annotation: Any) -> Any:
    """Return the section, or dict of sections, that a field holds; None for a plain value."""
    if get_origin(annotation) is dict:
        return annotation
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


def keys_of(section: Any = Settings, prefix: str = "") -> Iterator[str]:
    """Yield every dotted key; NAME stands for a name of the user's."""
    if get_origin(section) is dict:
        section, prefix = _section_in(get_args(section)[1]), f"{prefix}NAME."
        if section is None:
            yield prefix[:-1]
            return
    for name, field in section.model_fields.items():
        inner = _section_in(field.annotation)
        yield from keys_of(inner, f"{prefix}{name}.") if inner else [prefix + name]


def _walk(
    tree: dict[str, Any], section: Any, key: Key, written: Key, places: dict[Key, str], place: str
) -> Iterator[Change]:
    for name, value in tree.items():
        here = places.get((*written, name), place)
        head, dot, rest = name.partition(".")
        if get_origin(section) is dict:
            inner = _section_in(get_args(section)[1])
        elif (head := head.lower().replace("-", "_")) in section.model_fields:
            inner = _section_in(section.model_fields[head].annotation)
        else:
            raise _unknown((*key, name), section, here)
        if dot and inner is None:
            raise _unknown((*key, name), section, here)
        value = {rest: value} if dot else value
        if inner and isinstance(value, dict) and value:
            yield from _walk(value, inner, (*key, head), (*written, name), places, here)
        elif inner and value:
            dotted, example = ".".join((*key, head)), next(keys_of(inner))
            form = f"`{example}: ...`, with a space after the colon"
            form = f"-s {dotted}.{example}=..." if here.startswith("-s ") else form
            raise InputError(f"{here}: {dotted} is a section. Set a key in it, such as {form}.")
        else:
            yield Change((*key, head), None if inner else value, here)


def _unknown(key: Key, section: Any, place: str) -> InputError:
    name, known = ".".join(key), list(keys_of())
    beside = list(getattr(section, "model_fields", ()))
    nearest = [".".join((*key[:-1], word)) for word in get_close_matches(key[-1], beside, 1, 0.7)]
    same_name = [other for other in known if other.endswith(f".{key[-1]}")]
    nearest += sorted(same_name, key=lambda other: not other.startswith(f"{key[0]}."))
    nearest += get_close_matches(name, known, 1, 0)
    return InputError(f"{place}: there is no key {name}. Did you mean {nearest[0]}?")


def _apply(tree: dict[str, Any], change: Change) -> None:
    for name in change.key[:-1]:
        tree = tree.setdefault(name, {})
    if change.value is None and _is_section(change.key):
        tree.pop(change.key[-1], None)  # an empty section is its defaults
    else:
        tree[change.key[-1]] = change.value


def _is_section(key: Key) -> bool:
    section: Any = Settings
    for name in key:
        named = get_origin(section) is dict
        section = _section_in(
            get_args(section)[1] if named else section.model_fields[name].annotation
        )
    return section is not None


def settings_from(changes: Sequence[Change]) -> Settings:
    tree: dict[str, Any] = {}
    for change in changes:
        _apply(tree, change)
        if change.value and change.key[:2] in RIVALS:
            tree["data"].pop(RIVALS[change.key[:2]], None)
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise _invalid(error, changes) from None


def _plainer(complaint: str) -> str:
    """Return what one of pydantic's complaints says that a value should be."""
    if "should have at least 1 item" in complaint:
        return "at least one item"
    complaint = (
        complaint.split(" should be ", 1)[-1].split(", unable")[0].split(", got a number")[0]
    )
    for phrase, words in PLAINER.items():
        complaint = complaint.replace(phrase, words)
    return complaint


def _takes_a_list(problems: Sequence[Any], key: Key) -> bool:
    return any(p["loc"][: len(key)] == key and 0 in p["loc"] for p in problems)


def _invalid(error: ValidationError, changes: Sequence[Change]) -> InputError:
    problems = error.errors()
    where = problems[0]["loc"]
    for key, value, place in reversed(changes):
        if where[: len(key)] == key:
            # A union gives one complaint for each of its members.
            own = [p["msg"] for p in problems if p["loc"][: len(key)] == key]
            wanted = " or ".join(dict.fromkeys(map(_plainer, own)))
            shown = "empty" if value is None else repr(value)[:80]
            if isinstance(value, str) and "," in value and _takes_a_list(problems, key):
                wanted += f"; a list needs brackets, as in [{value[:40]}]"
            return InputError(f"{place}: {'.'.join(key)} is {shown}. It should be {wanted}.")
    missing = problems[0]["type"] == "missing"
    inside = where[:-1] if missing else where
    place = next(c.place for c in reversed(changes) if c.key[: len(inside)] == inside)
    problem = "is missing. Add it" if missing else problems[0]["msg"].removeprefix("Value error, ")
    return InputError(f"{place}: {'.'.join(map(str, where))} {problem}.")
