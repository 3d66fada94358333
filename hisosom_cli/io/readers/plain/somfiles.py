"""The headers of the SOM world's own text formats: SOM_PAK and ESOM .lrn."""

import io
import re
from functools import partial
from itertools import islice
from typing import NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import is_number
from hisosom_cli.io.readers.plain.dialect import SPACES
from hisosom_cli.io.readers.plain.layout import Layout
from hisosom_cli.io.readers.plain.lines import Lines
from hisosom_cli.io.readers.table import KEY, Hints, check_width, unique_names

_DIMENSION = re.compile(r"([1-9]\d{0,8})(\s+(hexa|rect)\b.*)?")
_LINES_JUDGED = 50
_QUALIFIERS = ("weight=", "fixed=")


class Special(NamedTuple):
    layout: Layout
    named: bool
    unused: dict[int, str]
    label: int | None = None
    key: int | None = None


def _content(sample: str, count: int) -> list[tuple[int, str]]:
    """The first lines that are neither blank nor comments, with their numbers."""
    lines = enumerate(map(str.strip, io.StringIO(sample)), 1)
    return list(
        islice(((n, line) for n, line in lines if line and not line.startswith("#")), count)
    )


def _som_pak_cells(dim: int, labelled: bool, cells: list[str]) -> list[str]:
    values = ["" if cell in ("x", "X") else cell for cell in cells[:dim]]
    if len(values) < dim or not labelled:
        return values
    return [*values, " ".join(word for word in cells[dim:] if not word.startswith(_QUALIFIERS))]


def _has_labels(lines: Lines, start: int, dim: int) -> bool:
    """Often only a few rows have a label, so the first lines cannot rule one out."""
    for piece in [lines.head(start)] if lines.once else lines.pieces(start):
        rows = (line.split() for line in piece.text.split("\n"))
        longer = (words for words in rows if len(words) > dim and not words[0].startswith("#"))
        if any(_som_pak_cells(dim, True, words)[dim] for words in longer):
            return True
    return False


def find_som_pak(lines: Lines, hints: Hints, usual_ending: bool) -> Special | None:
    """None unless the first line is a dimension that the next lines bear out.

    Under another ending the number may count the rows instead, so more is asked for.
    """
    content = _content(lines.sample, _LINES_JUDGED)
    if len(content) < 2 or not (match := _DIMENSION.fullmatch(content[0][1])):
        return None
    dim, start = int(match[1]), content[0][0] + 1
    rows = [line.split() for _, line in content[1:]]
    fitting = sum(len(row) >= dim and (is_number(row[0]) or row[0] in "xX") for row in rows)
    if 2 * fitting <= len(rows):
        return None
    if dim == 1 and not match[2] and all(len(row) == 1 and row[0].isdigit() for row in rows):
        return None  # a column of whole numbers that starts with 1
    heading = re.search(r"^#(?:n|att)[ \t]+(.*)", lines.sample, re.MULTILINE)
    unsure = dim == 1 or any(is_number(word) for row in rows for word in row[dim : dim + 1])
    if unsure and not (usual_ending or heading or match[2]):
        return None
    check_width(lines.where, dim)
    labelled = _has_labels(lines, start, dim)
    given = heading[1].split() if heading else []
    named = len(given) == dim
    names = unique_names((given if named else [""] * dim) + ["label"] * labelled)
    layout = Layout(lines.where, SPACES, names, start, hints.query)
    layout.tidy = partial(_som_pak_cells, dim, labelled)
    return Special(layout, named, {dim: "labels"} if labelled else {}, dim if labelled else None)


def find_lrn(lines: Lines, hints: Hints) -> Special | None:
    """Read the % lines: rows, columns, column types (9 key, 1 data, 3 class, 0 unused), names."""
    content = _content(lines.sample, _LINES_JUDGED)
    top = [(number, line[1:].strip()) for number, line in content[:4] if line.startswith("%")]
    if not top:
        return None
    heads = [line for _, line in top]
    if len(top) < 4 or not all(re.fullmatch(r"[0-9\s]+", line) for line in heads[:3]):
        raise InputError(
            f"{lines.where}, line {top[0][0]}: an .lrn file starts with four % lines: the number "
            "of rows, the number of columns, their types and their names. Complete them."
        )
    types = heads[2].split()
    names = [name.strip() for name in heads[3].split("\t")]
    names = names if len(names) == len(types) else heads[3].split()
    # Some writers leave the key out of the count.
    counts = (len(types), len(types) - types.count("9"))
    if int(heads[1].split()[0]) not in counts or len(names) != len(types):
        raise InputError(
            f"{lines.where}, line {top[1][0]}: {heads[1]} columns are promised, but there are "
            f"{len(types)} types and {len(names)} names. Make the % lines agree."
        )
    rows = [line for _, line in content[4:]]
    spaced = all(len(line.split()) == len(types) != line.count("\t") + 1 for line in rows[:2])
    delimiter = SPACES if spaced or not any("\t" in line for line in rows) else "\t"
    layout = Layout(lines.where, delimiter, unique_names(names), top[3][0] + 1, hints.query)
    layout.expected_rows = int(heads[0].split()[0])
    reasons = {"9": KEY, "3": "the .lrn class"}
    unused = {i: reasons.get(t, "marked unused") for i, t in enumerate(types) if t != "1"}
    label, key = (types.index(kind) if kind in types else None for kind in "39")
    return Special(layout, True, unused, label, key)
