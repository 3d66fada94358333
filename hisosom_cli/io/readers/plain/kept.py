"""Choose the types in which a text file's own columns are handed on, so that nothing is lost."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.table import Request

_INTEGER, _FLOAT, _TEXT = np.dtype(np.int64), np.dtype(np.float64), np.dtype(object)
_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,18}+)\n)*+")
_DECIMALS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:[eE][-+][0-9]++)?+\n)*+")
_CODE = re.compile(r"^(?:0[0-9]|[-+]?[0-9]{16,}$)", re.MULTILINE)
_LAST_ZERO = re.compile(r"\.[0-9]+0\n")


class _Column:
    """What the cells seen so far allow. A `trained` column is known to hold only numbers."""

    def __init__(self, trained: bool, mark: Callable[[], str]) -> None:
        self._trained, self._mark = trained, mark
        self._kind: np.dtype = _INTEGER
        self._filled = self._worded = False
        self._coded = False  # zero-padded, or too long for a float
        self._last_zero = False
        self._decimals: set[int] = set()

    def see(self, column: Sequence[str]) -> None:
        filled = cells.filled(column)
        self._filled |= bool(filled)
        self._worded |= not filled and any(column)
        joined = "\n".join([*filled, ""])
        whole = _INTEGERS.fullmatch(joined) is not None
        if whole and re.search("[0-9]{19}", joined):
            whole = all(abs(int(cell)) < 1 << 63 for cell in filled)
        self._coded |= _CODE.search(joined) is not None
        if self._kind == _INTEGER and whole:
            return
        if self._trained:
            exact = not cells.usual_unit(filled)
        else:
            pointed = joined.replace(",", ".")
            exact = _DECIMALS.fullmatch(pointed) is not None and self._spelt_alike(pointed)
            exact = exact and all(mark == self._mark() for mark in ".," if mark in joined)
        self._kind = _FLOAT if exact and not self._coded else _TEXT

    def _spelt_alike(self, joined: str) -> bool:
        """False for versions such as 1.1 and 1.10, which are one number."""
        self._last_zero |= _LAST_ZERO.search(joined) is not None
        if len(self._decimals - {0}) < 2:
            self._decimals |= {len(cell.partition(".")[2]) for cell in joined.split()}
        return not self._last_zero or len(self._decimals - {0}) < 2

    @property
    def settled(self) -> bool:
        return self._kind == _TEXT or (self._trained and self._kind == _FLOAT)

    @property
    def kind(self) -> np.dtype:
        only_words = self._worded and not self._filled and not self._trained
        return _TEXT if only_words else self._kind


def find_types(
    head: Sequence[Sequence[str]],
    request: Request,
    read_texts: Callable[[Sequence[int]], Iterator[Sequence[np.ndarray]]],
    mark: Callable[[], str],
) -> list[np.dtype]:
    """int64, float64 or object for each kept column. The file is read while one is in doubt."""
    trained = set(request.numbers)
    columns = {i: _Column(i in trained, mark) for i in request.kept}
    for position, column in columns.items():
        column.see(head[position])
    doubtful = {i: column for i, column in columns.items() if not column.settled}
    for texts in read_texts(list(doubtful)) if doubtful else ():
        for column, found in zip(doubtful.values(), texts, strict=True):
            if not column.settled:
                column.see(list(set(found.tolist())))
        if all(column.settled for column in doubtful.values()):
            break
    return [columns[i].kind for i in request.kept]


def typed(texts: np.ndarray, kind: np.dtype) -> np.ndarray:
    """A column of texts as it is, or as masked integers."""
    if kind.kind == "O":
        return texts
    try:
        return np.ma.masked_array(texts.astype(kind), np.zeros(len(texts), bool))
    except ValueError:
        gaps = np.fromiter(map(cells.is_missing, texts), bool, len(texts))
        return np.ma.masked_array(np.where(gaps, "0", texts).astype(kind), gaps)
