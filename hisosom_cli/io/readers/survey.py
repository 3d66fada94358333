"""Facts about columns that the first rows only suggest: that one is empty, or counts the rows.

Each check reads on only as long as a suspect is left, which in most files is not at all.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.blocks import chunks_of
from hisosom_cli.io.readers.files import explained
from hisosom_cli.io.readers.table import EMPTY, HEAD_CELLS, LABEL_NAMES, Chunk, Request, Table

_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE]-\d+)?")
_CODE = re.compile(r"[A-Z][A-Za-z]")
_SHORT_WORDS = frozenset({"na", "no", "ok", "on", "up", "mr", "ms", "dr", "ja"})
_ID_LIKE = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]")
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


def find_named(table: Table, names: Sequence[str]) -> int | None:
    """The first column, or else array beside the data, with one of the lower-case `names`."""
    own = table.names if table.named and not table.plain else []
    lowered = [name.lower() for name in own + table.beside]
    found = next((lowered.index(name) for name in names if name in lowered), None)
    return found if found is None or own else len(table.names) + found


def auto_label(table: Table) -> int | None:
    return find_named(table, LABEL_NAMES) if table.label is None else table.label


def auto_id(table: Table) -> int | None:
    found = find_named(table, ["id"])
    if found is None and table.id is None and table.named:
        return next((i for i, name in enumerate(table.names) if _INDEX.fullmatch(name)), None)
    return table.id if found is None else found


def is_id_name(name: str) -> bool:
    return bool(_ID_LIKE.fullmatch(name) or _INDEX.fullmatch(name))


def first_chunk(table: Table, numbers: Sequence[int], texts: Sequence[int] = ()) -> Chunk | None:
    cells = max(HEAD_CELLS, 4 * len(table.names))
    return next(chunks_of(table, Request(numbers, texts, block_cells=cells)), None)


def counter_suspects(head: np.ndarray) -> np.ndarray:
    """Which columns start 0, 1, 2, ... or 1, 2, 3, ..."""
    return (head[1:] == head[:-1] + 1).all(axis=0) & ((head[0] == 0) | (head[0] == 1))


def starting_to_count(table: Table, positions: Sequence[int]) -> list[int]:
    """The same for columns that may hold text further down."""
    head = first_chunk(table, [], positions) if positions else None
    columns = zip(positions, head.texts, strict=True) if head else ()
    return [
        i
        for i, texts in columns
        if any(list(texts) == [str(start + n) for n in range(len(texts))] for start in (0, 1))
    ]


def still_counting(table: Table, positions: Sequence[int]) -> tuple[np.ndarray, int]:
    """Which columns rise by one to the end of the file, and the number of rows looked at."""
    alive, count, firsts = np.ones(len(positions), bool), 0, None
    try:
        for chunk in chunks_of(table, Request(positions)):
            firsts = chunk.x[0].astype(float) if firsts is None else firsts
            due = firsts + np.arange(count, count + len(chunk.x))[:, None]
            alive, count = alive & (chunk.x == due).all(axis=0), count + len(chunk.x)
            if not alive.any():
                break
    except InputError:  # if the cell is in a column that is trained on, reading reports it
        alive[:] = False
    return alive, count


def later_kinds(table: Table, positions: Sequence[int]) -> list[str | None]:
    """For columns that start empty: None if numbers follow, else why they are not numeric."""
    if table.later_kinds:
        with explained(table.where):
            return table.later_kinds(positions)
    kinds = {i: table.unusable.get(i) for i in positions}
    open_ = [i for i, why in kinds.items() if why in (None, EMPTY)]
    filled = np.zeros(len(open_), bool)
    for chunk in chunks_of(table, Request(open_)) if open_ else ():
        filled |= True if table.sparse else ~np.isnan(chunk.x).all(axis=0)
        if filled.all():
            break
    kinds |= {i: None if found else EMPTY for i, found in zip(open_, filled, strict=True)}
    return list(kinds.values())


def named_like_ids(table: Table, positions: Sequence[int]) -> list[int]:
    """The columns with a name like user_id whose first rows have no fractions."""
    suspects = [i for i in positions if is_id_name(table.names[i])]
    head = first_chunk(table, [], suspects) if suspects else None
    columns = zip(suspects, head.texts, strict=True) if head else ()
    return [i for i, texts in columns if any(texts) and not any(map(_FRACTION.fullmatch, texts))]


def na_is_code(values: Iterable[str]) -> bool:
    """Beside two-letter codes such as EU, NA is a place (or Na an element) and not a gap."""
    return any(_CODE.fullmatch(text) and text.lower() not in _SHORT_WORDS for text in values)
