"""The headers of the SOM world's own text formats: SOM_PAK and ESOM .lrn."""

import re
from functools import partial
from typing import NamedTuple

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import is_number
from hisosom_cli.io.readers.dialect import SPACES, is_remark
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.table import KEY, Hints, check_width, unique_names
from hisosom_cli.io.readers.textrows import Layout

_DIMENSION = re.compile(r"([1-9]\d{0,8})(\s+(hexa|rect)\b.*)?")
_QUALIFIERS = ("weight=", "fixed=")


class Special(NamedTuple):
    layout: Layout
    named: bool
    unused: dict[int, str]
    label: int | None = None
    key: int | None = None


def _content(sample: str) -> list[tuple[int, str]]:
    lines = enumerate(sample.split("\n"), 1)
    return [
        (number, line.strip()) for number, line in lines if line.strip() and not is_remark(line)
    ]


def _som_pak_cells(dim: int, labelled: bool, cells: list[str]) -> list[str]:
    values = ["" if cell in ("x", "X") else cell for cell in cells[:dim]]
    if len(values) < dim or not labelled:
        return values
    return [*values, " ".join(word for word in cells[dim:] if not word.startswith(_QUALIFIERS))]


def find_som_pak(lines: Lines, hints: Hints) -> Special | None:
    """None unless the first line is a dimension that the next lines bear out."""
    content = _content(lines.sample)
    if len(content) < 2 or not (match := _DIMENSION.fullmatch(content[0][1])):
        return None
    dim, start = int(match[1]), content[0][0] + 1
    rows = [line.split() for _, line in content[1:50]]
    fitting = sum(len(row) >= dim and (is_number(row[0]) or row[0] in "xX") for row in rows)
    if 2 * fitting <= len(rows):
        return None
    if dim == 1 and not match[2] and all(len(row) == 1 and row[0].isdigit() for row in rows):
        return None  # a column of whole numbers that starts with 1
    check_width(lines.where, dim)
    # Often only a few rows have a label, so the first lines cannot rule one out.
    labelled = any(
        any(_som_pak_cells(dim, True, words)[dim:])
        for _, text in lines.pieces(start, 1 << 20)
        for line in text.split("\n")
        if len(words := line.split()) > dim and not is_remark(line)
    )
    heading = re.search(r"^#(?:n|att)[ \t]+(.*)", lines.sample, re.MULTILINE)
    given = heading[1].split() if heading else []
    named = len(given) == dim
    names = unique_names((given if named else [""] * dim) + ["label"] * labelled)
    layout = Layout(SPACES, names, start, hints.query, tidy=partial(_som_pak_cells, dim, labelled))
    return Special(layout, named, {dim: "labels"} if labelled else {}, dim if labelled else None)


def find_lrn(lines: Lines, hints: Hints) -> Special | None:
    """Read the % lines: rows, columns, column types (9 key, 1 data, 3 class, 0 unused), names."""
    content = _content(lines.sample)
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
    names = [name.strip() for name in heads[3].split("\t" if "\t" in heads[3] else None)]
    if not int(heads[1].split()[0]) == len(types) == len(names):
        raise InputError(
            f"{lines.where}, line {top[1][0]}: {heads[1]} columns are promised, but there are "
            f"{len(types)} types and {len(names)} names. Make the % lines agree."
        )
    delimiter = "\t" if any("\t" in line for _, line in content[4:6]) else SPACES
    layout = Layout(delimiter, unique_names(names), top[3][0] + 1, hints.query)
    layout.expected_rows = int(heads[0].split()[0])
    reasons = {"9": KEY, "3": "the .lrn class"}
    unused = {i: reasons.get(t, "marked unused") for i, t in enumerate(types) if t != "1"}
    label, key = (types.index(kind) if kind in types else None for kind in "39")
    return Special(layout, True, unused, label, key)
