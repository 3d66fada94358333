"""Words just above the rows that may not match them in number: names, or a title."""

import re

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.cells import is_quantity
from hisosom_cli.io.readers.plain.dialect import SPACES, Record
from hisosom_cli.io.readers.plain.header.sample import (
    FEWEST_COMPARED,
    Sample,
)

_PROSE_WORDS = frozenset({"the", "of", "by", "for", "from", "with", "and", "on", "is", "are"})
_ID_WORDS = re.compile(r"(.*[ _.])?(id|index|row|key|n|no|nr|time|year)", re.IGNORECASE)


def _is_prose(words: list[str]) -> bool:
    """Whether words with spaces between them read as a title, and not as names."""
    if any(word.lower() in _PROSE_WORDS or word.endswith((":", ",", ".")) for word in words):
        return True
    rest = [word for word in words[1:] if not word.isdigit()]
    lower = all(word.isalpha() and word.islower() for word in rest)
    return words[0].istitle() and lower and max(map(len, words)) > 2


def are_row_names(above: Record, first: Record, sample: Sample) -> bool:
    """R writes no name above its row names, which are distinct, and text unless it is told."""
    rows = [first, *sample.below(first)]
    leading = [row.cells[0] for row in rows]
    if all(row.line_text.lstrip().startswith('"') for row in [above, *rows]):
        return len(set(leading)) == len(leading)
    counted = len(leading) > 1 and leading == [str(i + 1) for i in range(len(leading))]
    if len(above.cells) < 2 or len(set(leading)) < len(leading):
        return False
    # What is left of 1, 2, 3, ... after filtering. With commas, R gives the column a name.
    numbered = len(leading) >= FEWEST_COMPARED and all(map(str.isdigit, leading))
    unnamed = "," not in above.line_text and not _ID_WORDS.fullmatch(above.cells[0])
    return counted or 0 in sample.text or (numbered and unnamed)


def _uneven_header(above: Record, names: int, first: Record, where: str) -> InputError:
    return InputError(
        f"{where}, line {above.line}: the header has {names} names, but line {first.line} has "
        f"{len(first.cells)} columns. Make them agree; numbers with commas need quotes. If that "
        "line is a title, leave a blank line under it or set data.header to false."
    )


def other_width(above: Record, first: Record, sample: Sample, delimiter: str) -> list[str] | None:
    """Names from a line of words just above the rows that has not their width."""
    cells = above.cells
    prose = delimiter == SPACES and '"' not in above.line_text and _is_prose(cells)
    if len(cells) == sample.width - 1 and not prose and are_row_names(above, first, sample):
        return ["", *cells]
    words = all(cells) and not any(map(is_quantity, cells))
    if len(cells) == 1 and sample.width == 2 and delimiter == "," and " " not in cells[0]:
        if all(re.fullmatch(r"-?\d+,\d+", ",".join(row)) for row in sample.body):
            raise InputError(
                f"{sample.where}, line {first.line}: {shown(','.join(first.cells))} may be one "
                "number or two. Set data.decimal to ',' for one, or data.delimiter for two."
            )
    elif words and not prose and len(cells) >= max(2, sample.width / 2):
        raise _uneven_header(above, len(cells), first, sample.where)
    return None


def comment_names(above: Record, first: Record, sample: Sample, spaced: bool) -> list[str] | None:
    """Names from a comment just above the rows, as NumPy's savetxt writes them."""
    word = above.cells[0].lstrip("# ")
    whole = word or not spaced
    cells = [word, *above.cells[1:]] if whole else above.cells[1:]
    if len(cells) == sample.width > 1 and sample.is_heading(cells):
        return cells
    if len(cells) < 3 or abs(len(cells) - sample.width) > max(1, sample.width // 10):
        return None
    names = all(cell and not is_quantity(cell) and " " not in cell for cell in cells)
    plain_words = all(cell.isalpha() and len(cell) > 1 for cell in cells)
    if names and len(cells) != sample.width and not (spaced and (plain_words or _is_prose(cells))):
        raise _uneven_header(above, len(cells), first, sample.where)
    return None
