"""Tables whose columns declare no type: text, sheets and JSON. Their first cells are judged."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice, takewhile
from typing import Any

from hisosom_cli.io.readers import cells
from hisosom_cli.io.readers.cells import EMPTY, Style, as_texts, count_marks, filled
from hisosom_cli.io.readers.dialect import Record
from hisosom_cli.io.readers.frames import Batches, ColumnBatch, Field, frame_table
from hisosom_cli.io.readers.table import INDEX, Hints, Table, check_width, no_rows
from hisosom_cli.io.readers.top import END_ROWS, Top, check_end, find_top, is_comment
from hisosom_cli.io.readers.types import Source
from hisosom_cli.io.readers.vectors import count_lengths

SAMPLE_ROWS = 1000  # cells by which a column is judged to be numbers or text
_TOP_OF_GRID = 100  # rows among which a sheet's header is sought
_SCALES = ("%", "k", "M", "bn")  # a query may not leave these out: 0.35 and 35 may both mean 35%


def _listed(column: Any) -> Sequence[Any]:
    return column if isinstance(column, Sequence) else column.to_pylist()


def _strings(values: Sequence[Any], source: Source) -> Sequence[str]:
    """Give the filled cells that are text. Stored numbers say nothing of how text is written."""
    return filled([value for value in values if type(value) is str], source.missing)


class Spelling:
    """How one file writes its numbers: their decimal mark, and each column's unit.

    The mark holds for the whole file, whatever the order of its rows. The first rows usually
    prove it, and otherwise `scan` is searched. That gives the text cells of the fields named.
    """

    def __init__(self, scan: Batches, source: Source, hints: Hints) -> None:
        self._scan, self._source, self._hints = scan, source, hints
        self.mark = "."  # "" where it is open

    def _columns(self, keys: list[Any]) -> Iterator[list[Sequence[str]]]:
        for batch in self._scan([], keys, SAMPLE_ROWS, True):
            yield [_strings(_listed(batch.columns[key]), self._source) for key in keys]

    def settle(
        self, heads: dict[Any, Sequence[str]], delimiter: str, may_differ: Any
    ) -> str | None:
        """Find the mark. Return it for later shards and queries, or "" to have them asked.

        `may_differ()` tells cheaply whether any cell can be unlike those of an English file.
        """
        inherited = self._hints.like.decimal
        votes = count_marks(islice(heads.values(), SAMPLE_ROWS))
        unsure = not (self._source.decimal or votes["."] or votes[","]) and may_differ()
        for columns in self._columns(list(heads)) if unsure else ():
            votes += count_marks(columns)
            if votes["."] or votes[","]:
                break
        if self._source.decimal or votes["."] or votes[","]:
            self.mark = self._source.decimal or ("," if votes[","] > votes["."] else ".")
            return self.mark
        if inherited:  # unlike the training file, one with commas between cells may be English
            self.mark = "" if inherited == "," == delimiter and not votes["1,000"] else inherited
        elif votes["1,000"] or (delimiter == ";" and votes["1.000"] and votes["whole"]):
            self.mark = ""  # semicolons come from the countries that write a thousand as 1.000
        return inherited or (None if delimiter in ("", ",") else "")

    def is_grouped(self, key: Any) -> bool:
        """In a column with cells like 0.125 and none like 1,234.5, a 1,234 is a slip."""

        def has(pattern: str) -> bool:
            return any(re.search(pattern, "\n".join(cells)) for (cells,) in self._columns([key]))

        mark, other = (",", ".") if self.mark == "," else (".", ",")
        known = self.mark in (self._source.decimal, self._hints.like.decimal)
        return known or has(rf"\d[{other}]\d{{3}}[.,]") or not has(rf"[{mark}]\d{{3}}")

    def table(
        self,
        where: str,
        heads: Mapping[Any, Sequence[Any]],
        names: Sequence[str],
        batches: Batches,
        delimiter: str = "",
        may_differ: Any = None,
    ) -> Table:
        """Make the table of the fields whose first cells are `heads`."""
        source, query, grouped = self._source, self._hints.query, cache(self.is_grouped)
        fields, units, written, keys = [], dict[int, str](), {}, list[Any]()
        for (key, head), name in zip(heads.items(), names, strict=True):
            kinds = set(map(type, head)) - {type(None)}
            texts = (
                head if kinds == {str} else as_texts(head[:1] if kinds <= {int, float} else head)
            )
            why, unit = cells.judge(found := filled(texts, source.missing))
            shapes = count_lengths(head) if list in kinds else {}
            lengths = max(shapes, key=shapes.__getitem__, default=())
            why = None if lengths else cells.BOOLEANS if kinds == {bool} else why
            if why == EMPTY or (not why and str in kinds):
                written[key] = found if kinds == {str} else _strings(head, source)
            units |= {len(keys): unit} if unit else {}
            check_width(where, len(keys) + math.prod(lengths))
            fields.append(Field(key, name, why, lengths))
            keys += [key] * math.prod(lengths)

        def style(position: int, trained: str | None) -> Style:
            own = table.units.get(position, "")
            due = own if trained is None else trained
            bare = not due or "[" in (due[:1], own[:1]) or (query and due not in _SCALES)
            unit = due or (own if query and own not in _SCALES else "")
            return Style(
                self.mark, unit.strip("[]"), bare, source.missing, partial(grouped, keys[position])
            )

        table = frame_table(where, fields, batches, style)
        table.named, table.guessed, table.units = any(names), True, units
        table.declared["decimal"] = self.settle(written, delimiter, may_differ or written.__len__)
        table.declared["mark"] = self.mark
        return table


def apply_top(table: Table, top: Top, row_word: str) -> Table:
    """Add what the header says: units, and that filled columns without a name are an index."""
    table.plain_text, table.row_word = True, row_word
    table.units = {i: f"[{unit}]" for i, unit in top.units.items()} | table.units
    width, why = len(top.names), table.unusable.get
    index = list(takewhile(lambda i: not top.names[i] and why(i) != EMPTY, range(width)))
    if table.named and index:
        table.id = 0
        table.unusable |= {i: INDEX for i in index[1:] if 2 * len(index) <= width}
    ends = takewhile(lambda i: not top.names[i] and why(i) == EMPTY, range(width - 1, 0, -1))
    table.padding = len(list(ends))
    return table


def values_table(
    where: str, parsed: Callable[[], Iterable[ColumnBatch]], source: Source, hints: Hints
) -> Table:
    """Make a table of batches whose fields are Python values or Arrow arrays.

    A field's key is its name, or its position and its name. A first pass finds the fields, since
    any batch may bring a new one.
    """
    heads: dict[Any, list[Any]] = {}
    for batch in parsed():
        for key, column in batch.columns.items():
            if len(head := heads.setdefault(key, [])) < SAMPLE_ROWS:
                head += islice(
                    (value for value in _listed(column) if value is not None), SAMPLE_ROWS
                )
        check_width(where, len(heads))

    def batches(
        numbers: list[Any], own: list[Any], rows: int, _bare: bool
    ) -> Iterator[ColumnBatch]:
        for places, columns, *_ in parsed():
            found = {key: columns.get(key, [None] * len(places)) for key in numbers + own}
            for span in (slice(start, start + rows) for start in range(0, len(places), rows)):
                yield ColumnBatch(
                    places[span], {key: column[span] for key, column in found.items()}
                )

    if not heads:
        raise no_rows(where)
    names = [key if isinstance(key, str) else key[1] for key in heads]
    return Spelling(batches, source, hints).table(where, heads, names, batches)


def grid_table(where: str, rows: dict[int, Sequence[Any]], source: Source, hints: Hints) -> Table:
    """Make a table of numbered rows of Python values: a sheet, or text that is turned."""

    def as_written(number: int) -> Record:
        """Give a row as a line in which text is quoted, and so is not taken for a number."""
        typed = not source.transpose  # in a turned table the first cells are no more than names
        quotes = ",".join('""' if typed and v and type(v) is str else "" for v in rows[number])
        return Record(number, cells.tidied(as_texts(rows[number])), quotes)

    def is_row(row: Record) -> bool:
        return (hints.query or any(row.cells)) and not is_comment(
            row, len(top.names), top.first_is_text
        )

    word, numbers = "column" if source.transpose else "row", list(rows)
    top = find_top(
        list(map(as_written, numbers[:_TOP_OF_GRID])), ",", source, hints, f"{where}, {word}"
    )
    numbers = [number for number in numbers if number >= top.start]
    check_end([(n, rows[n]) for n in numbers[-END_ROWS:]], f"{where}, {word}", hints.query)
    # Only a row that starts with nothing, or with #, can be blank or a comment.
    numbers = [
        n
        for n in numbers
        if type(rows[n][0]) is float or str(rows[n][0] or "")[:1].isalnum() or is_row(as_written(n))
    ]
    flat = list(chain.from_iterable(map(rows.__getitem__, numbers)))
    columns = {key: flat[key[0] :: len(top.names)] for key in enumerate(top.names)}
    return apply_top(
        values_table(where, lambda: [ColumnBatch(numbers, columns)], source, hints), top, word
    )
