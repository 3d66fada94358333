"""The first records of a table, among which its header is sought."""

from hisosom_cli.io.readers.cells import filled, is_plain, is_quantity
from hisosom_cli.io.readers.plain.comments import Hashed, judge_hashed
from hisosom_cli.io.readers.plain.dialect import Record, starts_with_hash, usual_width

BODY_ROWS = 30  # of these, the last ones, which show the columns that hold numbers
FEWEST_COMPARED = 5  # rows that must differ from the first for it to be taken for a header


class Sample:
    """The first records, and which columns hold numbers further down."""

    def __init__(self, rows: list[Record], where: str) -> None:
        self.rows, self.where = rows, where
        self.width = usual_width([row.cells for row in rows])
        full = [row.cells for row in rows if len(row.cells) == self.width and any(row.cells)]
        self.body = full[len(full) // 2 :][-BODY_ROWS:]
        self.numeric, self.text = [], []
        for position, column in enumerate(map(filled, zip(*self.body, strict=True))):
            if column and (is_plain(column) or 2 * sum(map(is_quantity, column)) >= len(column)):
                self.numeric.append(position)
            elif column:
                self.text.append(position)
        self.used = max(self.numeric + self.text, default=self.width - 1) + 1

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many numbers and words a row has in the numeric columns."""
        found = filled([cells[i] for i in self.numeric if i < len(cells)])
        numbers = sum(map(is_quantity, found))
        return numbers, len(found) - numbers

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.used and not any(cells[self.width :])

    def is_row(self, cells: list[str]) -> bool:
        """Whether a line is too full of numbers to be a title or a 'name, value' note."""
        count = sum(map(bool, cells))
        enough = count > 2 or count >= self.used
        return self.fits(cells) and enough and 2 * self.count(cells)[0] > len(self.numeric)

    def is_heading(self, cells: list[str]) -> bool:
        numbers, words = self.count(cells)
        lone = sum(map(bool, cells)) == 1 < self.used and bool(cells[0])
        return self.fits(cells) and words > numbers and 2 * words >= len(self.numeric) and not lone

    def is_title(self, cells: list[str]) -> bool:
        found = list(filled(cells))
        numbers = sum(map(is_quantity, found))
        if not self.fits(cells):
            return len(found) > numbers and (2 * numbers <= len(found) or not is_quantity(found[0]))
        return self.used > 1 and found == cells[:1] and not numbers and 0 in self.numeric

    def below(self, record: Record) -> list[Record]:
        return [row for row in self.rows if row.line > record.line and any(row.cells)]


def split_comments(found: list[Record]) -> tuple[list[Record], list[Record], bool]:
    """The rows, the comments, and whether the first column is text."""
    rows = [Record(line, list(map(str.strip, cells)), text) for line, cells, text in found]
    others = [row for row in rows if not starts_with_hash(row.cells[0])]
    leading = filled([row.cells[0] for row in others[len(others) // 2 :]][-BODY_ROWS:])
    first_is_text = 2 * sum(map(is_quantity, leading)) < max(len(leading), 1)
    if len(others) in (0, len(rows)):
        return rows, [], first_is_text
    width = usual_width([row.cells for row in others])

    def is_row(row: Record) -> bool:
        if not starts_with_hash(row.cells[0]):
            return True
        verdict = judge_hashed(row, width, range(width), first_is_text)
        return verdict == Hashed.ROW and any(map(is_quantity, row.cells[1:]))

    return list(filter(is_row, rows)), [row for row in rows if not is_row(row)], first_is_text
