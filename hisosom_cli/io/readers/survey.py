"""Facts about columns that the first rows only suggest: that one is empty, or counts the rows.

Each check reads on only as long as a suspect is left, which in most files is not at all.
"""

import re
from collections.abc import Sequence

import numpy as np

from hisosom_cli.io.readers.blocks import chunks_of, no_rows
from hisosom_cli.io.readers.cells import is_missing, why_not_numeric
from hisosom_cli.io.readers.table import EMPTY, LABEL_NAMES, Request, Table

_HEAD_CELLS = 1 << 16
_FEWEST_COUNTED = 3
_ID_LIKE = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z]I[dD]")
_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__")


def find_named(table: Table, names: Sequence[str]) -> int | None:
    """The first column, or else array beside the data, with one of the lower-case `names`."""
    own = table.names if table.named and not table.plain else [""] * len(table.names)
    lowered = [name.lower() for name in own + table.beside]
    return next((lowered.index(name) for name in names if name in lowered), None)


def auto_label(table: Table) -> int | None:
    return find_named(table, LABEL_NAMES) if table.label is None else table.label


def auto_id(table: Table) -> int | None:
    found = find_named(table, ["id"])
    if found is None and table.id is None and table.named:
        return next((i for i, name in enumerate(table.names) if _INDEX.fullmatch(name)), None)
    return table.id if found is None else found


def is_id_name(name: str) -> bool:
    return bool(_ID_LIKE.fullmatch(name) or _INDEX.fullmatch(name))


def first_rows(table: Table, positions: Sequence[int]) -> np.ndarray:
    cells = max(_HEAD_CELLS, 4 * len(table.names))
    for chunk in chunks_of(table, Request(positions, block_cells=cells)):
        return chunk.x.astype(float)
    raise no_rows(table.where)


def counters(table: Table, positions: Sequence[int], head: np.ndarray) -> list[int]:
    """The columns that run 0, 1, 2, ... or 1, 2, 3, ... to the end of the file."""
    steady = (head[1:] == head[:-1] + 1).all(axis=0) & ((head[0] == 0) | (head[0] == 1))
    suspects, firsts = np.asarray(positions)[steady], head[0, steady]
    if not suspects.size:
        return []
    alive, count = np.ones(len(suspects), bool), 0
    for chunk in chunks_of(table, Request(suspects.tolist())):
        expected = firsts + np.arange(count, count + len(chunk.x))[:, None]
        alive &= (chunk.x == expected).all(axis=0)
        count += len(chunk.x)
        if not alive.any():
            break
    return suspects[alive].tolist() if count >= _FEWEST_COUNTED else []


def later_kinds(table: Table, positions: Sequence[int]) -> dict[int, str | None]:
    """For columns that start empty: None if numbers follow, else why they are not numeric."""
    kinds: dict[int, str | None] = dict.fromkeys(positions, EMPTY)
    if not positions:
        return kinds
    request = Request(positions) if table.plain else Request([], positions)
    for chunk in chunks_of(table, request):
        for index, position in enumerate(positions):
            if kinds[position] != EMPTY:
                continue
            if table.plain:
                kinds[position] = EMPTY if np.isnan(chunk.x[:, index]).all() else None
            else:
                texts = map(str.strip, set(chunk.texts[index]))
                kinds[position] = why_not_numeric([text for text in texts if not is_missing(text)])
        if EMPTY not in kinds.values():
            break
    return kinds
