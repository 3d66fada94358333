"""Where the rows of a text table are, and how its lines are cut into cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.plain.comments import Hashed, judge_hashed
from hisosom_cli.io.readers.plain.dialect import Record, records, starts_with_hash
from hisosom_cli.io.readers.plain.lines import Piece


@dataclass
class Layout:
    where: str
    delimiter: str
    names: list[str]
    start: int  # the first line to read
    query: bool  # then a row of separators alone counts
    padding: int = 0  # last cells that a row may lack
    numeric: Sequence[int] = ()  # the columns that hold numbers, or nothing so far
    first_is_text: bool = False
    tidy: Callable[[list[str]], list[str]] | None = None  # SOM_PAK's own rule for a line
    expected_rows: int | None = None
    unit: str = "line"  # "column" in a table that has been turned

    def place(self, line: int, position: int | None = None) -> str:
        column = "" if position is None else f", column {shown(self.names[position])}"
        return f"{self.where}, {self.unit} {line}{column}"

    def records(self, piece: Piece) -> Iterator[Record]:
        """The records that are rows, whatever their width."""
        for record in records(piece.text, self.delimiter, piece.line, self.where):
            cells = record.cells
            if "#" in cells[0] and starts_with_hash(cells[0]) and self.is_comment(record):
                continue
            if self.query or cells[0].strip() or any(map(str.strip, cells)):
                yield record._replace(cells=self.tidy(cells)) if self.tidy else record

    def rows(self, piece: Piece) -> tuple[list[int], list[list[str]]]:
        """The line numbers and cells of the rows, all of the table's width."""
        found, width = list(self.records(piece)), len(self.names)
        cells = [row.cells if len(row.cells) == width else self._fitted(row) for row in found]
        return [row.line for row in found], cells

    def is_comment(self, record: Record) -> bool:
        if self.tidy:
            return True
        width = len(self.names) - self.padding
        verdict = judge_hashed(record, width, self.numeric, self.first_is_text)
        if verdict == Hashed.EITHER:
            raise InputError(
                f"{self.place(record.line)}: {shown(record.cells[0].strip())} may start a row or a "
                "comment. Put that cell in quotes for a row, or start the line with '## '."
            )
        return verdict == Hashed.COMMENT

    def _fitted(self, record: Record) -> list[str]:
        cells, width = record.cells, len(self.names)
        short = len(cells) < width - self.padding and any(map(str.strip, cells))
        if short or any(map(str.strip, cells[width:])):
            raise InputError(
                f"{self.place(record.line)}: {len(cells)} cells where the table has "
                f"{width - self.padding}, starting with {shown(cells[0].strip())}. Fix or delete "
                "the line, quote cells that hold the separator, or set data.delimiter."
            )
        return (cells + [""] * width)[:width]
