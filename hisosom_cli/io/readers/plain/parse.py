"""Parse the pieces of a text table.

Arrow parses every piece that is plain, without holding the GIL. A piece with anything unusual
(comments, units, a bad cell) is cut up in Python, which knows more spellings and names the line.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import MISSING, Style, unescaped
from hisosom_cli.io.readers.plain.dialect import SPACES
from hisosom_cli.io.readers.plain.layout import Layout
from hisosom_cli.io.readers.plain.lines import Piece
from hisosom_cli.io.readers.plain.spelling import BadCell, Spelling
from hisosom_cli.io.readers.table import Chunk

_WORTH_ARROW = 20_000  # characters; less is parsed sooner than Arrow is imported
_TOO_WIDE_FOR_ARROW = 4000  # columns; it sets aside about 24 kB for each
_NO_MARK = "\x01"  # while the decimal mark is not settled, Arrow must take only whole numbers
_NULLS = [
    pad + spelling
    for word in MISSING
    for spelling in {word, word.upper(), word.title(), word.replace("nan", "NaN")}
    for pad in ("", " ")
]
_HASHED_LINE = re.compile(r'\n[ \t"]*#')
_PADDING = " \t\n\u00a0"


def _cleaned(column: Sequence[str]) -> np.ndarray:
    """Texts without their padding, and without the apostrophe that guards a formula."""
    joined = "".join(column)
    if any(character in joined for character in _PADDING + "'"):
        column = [
            unescaped(cell) if "'" in cell else cell for cell in (c.strip(_PADDING) for c in column)
        ]
    return np.fromiter(column, object, len(column))


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _arrow_texts(column: Any) -> np.ndarray:
    from hisosom_cli.io.arrow import as_vector

    (array,) = column.chunks
    if hasattr(array, "dictionary"):
        return _cleaned(array.dictionary.to_pylist())[as_vector(array.indices)]
    return _cleaned(array.to_pylist())


class Parser:
    """Reads the same columns from piece after piece.

    `styles` has the columns to read as numbers. Those `texts` that are `repetitive` are turned
    into Python strings once for each distinct value.
    """

    def __init__(
        self,
        layout: Layout,
        spelling: Spelling,
        styles: Mapping[int, Style],
        texts: Sequence[int],
        repetitive: Collection[int] = (),
    ) -> None:
        self.layout, self.spelling, self.styles, self.texts = layout, spelling, styles, texts
        self._repetitive = repetitive
        self._bare = all(style.bare for style in styles.values())
        self._options: dict[str, list[Any]] = {}

    def parse(self, piece: Piece) -> Chunk:
        chunk = None
        narrow = len(self.layout.names) < _TOO_WIDE_FOR_ARROW
        if self._bare and narrow and len(piece.text) > _WORTH_ARROW:
            chunk = self._by_arrow(piece)
        return chunk or self._by_cell(piece)

    def _by_cell(self, piece: Piece) -> Chunk:
        places, rows = self.layout.rows(piece)
        x = None
        if self._bare:
            x = self.spelling.quick([row[i] for row in rows for i in self.styles])
        if x is None:
            x = self._by_column(places, rows)
        texts = [_cleaned([row[i] for row in rows]) for i in self.texts]
        return Chunk(x.reshape(len(rows), len(self.styles)), texts, None, places)

    def _by_column(self, places: list[int], rows: list[list[str]]) -> np.ndarray:
        x, bad = np.empty((len(rows), len(self.styles))), []
        for index, (position, style) in enumerate(self.styles.items()):
            try:
                x[:, index] = self.spelling.numbers(
                    [row[position] for row in rows], position, style
                )
            except BadCell as cell:
                bad.append((cell.row, position, cell.problem))
        if bad:
            row, position, problem = min(bad)
            raise InputError(f"{self.layout.place(places[row], position)}: {problem}")
        return x

    def _plain_text(self, text: str) -> str | None:
        """The text as Arrow should see it, or None if Arrow would read it differently."""
        delimiter, quoted = self.layout.delimiter, '"' in text
        if "#" in text and _HASHED_LINE.search("\n" + text):
            return None
        if quoted and "\\" in text and '\\"' in text:
            return None
        if self.layout.tidy and "=" in text:
            return None  # SOM_PAK's weight= and fixed=
        if delimiter == SPACES:
            single = _single_spaced(text)
            return None if quoted and len(single) + text.count("\t") != len(text) else single
        padded = quoted and (f'{delimiter} "' in text or '  "' in text or '\n "' in "\n" + text)
        return None if padded else text

    def _conversions(self, mark: str) -> list[Any]:
        """Arrow's options. A column that is wanted as numbers and as text takes two readings."""
        import pyarrow as pa
        from pyarrow import csv

        coded = pa.dictionary(pa.int32(), pa.string())
        numbers = {str(i): pa.float64() for i in self.styles}
        texts = {str(i): coded if i in self._repetitive else pa.string() for i in self.texts}
        return [
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=_NULLS + ["x"] * (self.layout.tidy is not None),
                decimal_point=mark,
            )
            for types in ([numbers, texts] if numbers.keys() & texts.keys() else [numbers | texts])
        ]

    def _by_arrow(self, piece: Piece) -> Chunk | None:
        """Parse a piece in which each line is one plain row; None if it is not such a piece."""
        import pyarrow as pa
        from pyarrow import csv

        from hisosom_cli.io.arrow import as_matrix

        text, mark = self._plain_text(piece.text), self.spelling.mark or _NO_MARK
        if text is None or not (self.styles or self.texts):
            return None
        if mark not in self._options:
            self._options[mark] = self._conversions(mark)
        data = text.encode()
        names = [str(i) for i in range(len(self.layout.names))]
        reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 2)
        parsing = csv.ParseOptions(delimiter=self.layout.delimiter)
        if not data.endswith(b"\n"):
            data += b"\n"
        try:
            tables = [
                csv.read_csv(pa.BufferReader(data), reading, parsing, conversion)
                for conversion in self._options[mark]
            ]
        except pa.ArrowInvalid:
            return None
        count = tables[0].num_rows
        if count != piece.breaks + (not piece.text.endswith("\n")):
            return None  # blank lines, or a cell of several lines
        x = as_matrix(tables[0].select(range(len(self.styles))))
        x = x if self.styles else np.empty((count, 0))
        if self._has_blank_row(text, x):
            return None
        texts = [_arrow_texts(tables[-1].column(str(i))) for i in self.texts]
        return Chunk(x, texts, None, range(piece.line, piece.line + count))

    def _has_blank_row(self, text: str, x: np.ndarray) -> bool:
        if self.layout.query and len(self.layout.names) > 1:
            return False
        suspects = np.flatnonzero(np.isnan(x[:, :1]).all(axis=1))
        suspects = suspects[np.isnan(x[suspects]).all(axis=1)]
        lines = text.split("\n") if len(suspects) else []
        return any(not lines[i].strip(f' \t"{self.layout.delimiter}') for i in suspects.tolist())
