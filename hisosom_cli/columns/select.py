"""The language for choosing columns: names, positions, ranges and the names of joined arrays."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cached_property

from hisosom_cli.columns.schema import Schema
from hisosom_cli.errors import InputError, listed, shown

_POSITIONS = re.compile(r"([0-9]+)(?:\s*(?:-|\.\.)\s*([0-9]+))?")


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


class Finder:
    """Looks up positions in a list of column names. `aliases` maps other names to those."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> None:
        self.names = names
        self._exact = {name: position for position, name in enumerate(names)}
        for alias, name in (aliases or {}).items():
            if name in self._exact:
                self._exact.setdefault(alias, self._exact[name])

    @cached_property
    def _loose(self) -> dict[str, set[int]]:
        loose: dict[str, set[int]] = {}
        for name, position in self._exact.items():
            loose.setdefault(folded(name), set()).add(position)
        return loose

    def exact(self, name: str) -> int | None:
        return self._exact.get(name)

    def named(self, name: str) -> int | None:
        """The column of that name, or else the only one that differs in case and padding."""
        if name in self._exact:
            return self._exact[name]
        loose = self._loose.get(folded(name), set())
        return min(loose) if len(loose) == 1 else None

    def array(self, key: str) -> list[int]:
        """The columns key0, key1, ..."""
        found: list[int] = []
        while (position := self.exact(f"{key}{len(found)}")) is not None:
            found.append(position)
        return found

    def select(self, item: str | int, context: str) -> list[int]:
        """The positions that one item stands for. `context` starts any message."""
        text = str(item).strip()
        if isinstance(item, str):
            if (position := self.exact(item)) is not None:
                return [position]
            if array := self.array(text):
                return array
            if (position := self.named(item)) is not None:
                return [position]
        if re.fullmatch(r"-[0-9]+", text) and -int(text) <= len(self.names):
            return [int(text) % len(self.names)]
        if match := _POSITIONS.fullmatch(text):
            first, last = int(match[1]), int(match[2] or match[1])
        elif ".." in text:
            first, last = (self._end(end.strip(), context) for end in text.split("..", 1))
        else:
            raise self._unknown(text, context)
        if max(first, last) >= len(self.names):
            raise InputError(
                f"{context}: there is no column {max(first, last)}. "
                f"Positions run from 0 to {len(self.names) - 1}."
            )
        if first > last:
            raise InputError(f"{context}: the range {shown(text)} runs backwards. Swap its ends.")
        return list(range(first, last + 1))

    def select_all(self, spec: Sequence[str | int], context: str) -> list[int]:
        return list(dict.fromkeys(i for item in spec for i in self.select(item, context)))

    def _end(self, name: str, context: str) -> int:
        if (position := self.named(name)) is None:
            raise self._unknown(name, context)
        return position

    def _unknown(self, name: str, context: str) -> InputError:
        from difflib import get_close_matches

        nearest = get_close_matches(name, self.names, 1, 0.5)
        advice = (
            f"Did you mean {shown(nearest[0])}?" if nearest else f"There are {listed(self.names)}."
        )
        if "," in name and all(self.named(part) is not None for part in name.split(",")):
            advice = f"A list needs brackets, as in [{shown(name)[1:-1]}]."
        return InputError(f"{context}: there is no column {shown(name)}. {advice}")


def select_columns(spec: Sequence[str | int], schema: Schema) -> list[int]:
    """Indices into `schema.names`, in the order asked for, each once.

    Positions count the training file's columns. A range passes over those not trained on.
    """
    finder = Finder(schema.file_names, schema.aliases)
    indices = {name: index for index, name in enumerate(schema.names)}
    chosen: list[int] = []
    for item in spec:
        names = [schema.file_names[i] for i in finder.select(item, "Choosing columns")]
        found = [indices[name] for name in names if name in indices]
        if not found:
            roles = {schema.label: "the label", schema.id: "the id", schema.weight: "the weight"}
            why = roles.get(names[0]) or schema.left_out.get(names[0], "left out")
            raise InputError(
                f"Choosing columns: {shown(names[0])} is not trained on ({why}). "
                f"Choose among {listed(schema.names)}."
            )
        chosen += found
    return list(dict.fromkeys(chosen))
