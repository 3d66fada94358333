"""The SOM world's own text formats: SOM_PAK, and ESOM's .lrn."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers.cells import EMPTY, is_number
from hisosom_cli.io.readers.dialect import SPACES
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.rows import TextRows
from hisosom_cli.io.readers.table import KEY, Chunk, Hints, Request, Table, check_width
from hisosom_cli.io.readers.top import Top
from hisosom_cli.io.readers.types import Source

_DIMENSION = re.compile(r"([1-9][0-9]{0,8})(\s+(hexa|rect)\b.*)?")
_LINES_JUDGED = 50


def _content(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither blank nor comments, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return ((number, line) for number, line in lines if line and not line.startswith("#"))


def _label(words: list[str]) -> str:
    return " ".join(word for word in words if not word.startswith(("weight=", "fixed=")))


def _as_tabs(dim: int, labelled: bool, line: str) -> str:
    words = line.split()
    cells = ["NaN" if word in ("x", "X") else word for word in words[:dim]]
    if labelled and len(words) >= dim:
        cells.append('"' + _label(words[dim:]).replace('"', '""') + '"')
    return "" if words[0].startswith("#") else "\t".join(cells)


def _declare(table: Table, unused: dict[int, str]) -> Table:
    """The format says which columns are numbers, so no other guess stands."""
    table.unusable = {i: why for i, why in table.unusable.items() if why == EMPTY} | unused
    return table


def open_som_pak(lines: Lines, source: Source, hints: Hints, usual_ending: bool) -> Table | None:
    """Return None unless the first line is a dimension that the next lines bear out.

    Under another ending the number may count the rows instead, so more is asked for.
    """
    content = list(islice(_content(lines.head), _LINES_JUDGED))
    if len(content) < 2 or not (match := _DIMENSION.fullmatch(content[0][1])):
        return None
    dim, start, rows = int(match[1]), content[0][0] + 1, [line.split() for _, line in content[1:]]
    fitting = sum(len(row) >= dim and bool(row[0] in "xX" or is_number(row[0])) for row in rows)
    heading = re.search(r"(?m)^#(?:n|att)[ \t]+(.*)", lines.head)
    whole_numbers = dim == 1 and all(len(row) == 1 and row[0].isdigit() for row in rows)
    unsure = dim == 1 or any(is_number(word) for row in rows for word in row[dim : dim + 1])
    doubtful = whole_numbers or (unsure and not usual_ending and not heading)
    if 2 * fitting <= len(rows) or (doubtful and not match[2]):
        return None
    check_width(lines.where, dim)
    # Often only a few rows have a label, so the first lines cannot rule one out.
    everything = (line for p in lines.pieces(start, look=True) for _, line in _content(p.text))
    labelled = any(_label(line.split()[dim:]) for line in everything)
    given = heading[1].split() if heading else []
    names = given if len(given) == dim else [f"c{i}" for i in range(dim)]
    top = Top([*names, "label"] if labelled else names, start, {})
    table = TextRows(lines, "\t", top, source, hints, partial(_as_tabs, dim, labelled)).table
    table.named, table.label = len(given) == dim, dim if labelled else None
    return _declare(table, {dim: "labels"} if labelled else {})


def open_esom(lines: Lines, source: Source, hints: Hints) -> Table | None:
    """Read the % lines: rows, columns, column types (9 key, 1 data, 3 class, 0 unused), names."""
    content = list(islice(_content(lines.head), _LINES_JUDGED))
    heads = [line[1:].strip() for _, line in content[:4] if line.startswith("%")]
    if not heads:
        return None
    counts = [re.fullmatch(r"([0-9]{1,18})(\s[0-9\s]*)?", line) for line in heads[:2]]
    types, names = heads[-2:][0].split(), [name.strip() for name in heads[-1].split("\t")]
    names = names if len(names) == len(types) else heads[-1].split()
    promised = [int(match[1]) for match in counts if match and len(heads) == 4]
    # Some writers leave the key out of the count.
    widths = [len(types)], [len(types) - types.count("9")]
    if promised[1:] not in widths or not 0 < len(names) == len(types):
        raise InputError(
            f"{lines.where}, line {content[0][0]}: an .lrn file starts with four % lines: the "
            "number of rows, the number of columns, their types and their names. Make them agree."
        )
    rows = [line for _, line in content[4:]]
    spaced = all(len(line.split()) == len(types) != line.count("\t") + 1 for line in rows[:2])
    delimiter = SPACES if spaced or not any("\t" in line for line in rows) else "\t"
    table = TextRows(lines, delimiter, Top(names, content[3][0] + 1, {}), source, hints).table
    unchecked = table.read

    def read(request: Request) -> Iterator[Chunk]:
        count = 0
        for chunk in unchecked(request):
            count += len(chunk.places)
            yield chunk
        if count != promised[0]:
            raise InputError(
                f"{lines.where}: the first % line promises {promised[0]:,} rows, but there are "
                f"{count:,}. Correct that line, or copy the file again."
            )

    table.read = read
    table.label, table.id = (types.index(kind) if kind in types else None for kind in "39")
    reasons = {"9": KEY, "3": "the .lrn class"}
    unused = {i: reasons.get(kind, "marked unused") for i, kind in enumerate(types) if kind != "1"}
    return _declare(table, unused)
