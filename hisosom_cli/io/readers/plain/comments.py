"""Tell a comment from a row whose first cell starts with #, such as a colour or an order number."""

import re
from collections.abc import Iterable
from enum import Enum

from hisosom_cli.io.readers.cells import is_missing, is_quantity
from hisosom_cli.io.readers.plain.dialect import Record

_TAG = re.compile(r"#+[^\s#].*|#+", re.DOTALL)  # no space after the #
_NUMBERED_TAG = re.compile(r"#[\w-]*\d[\w-]*")


class Hashed(Enum):
    ROW = "row"
    COMMENT = "comment"
    EITHER = "either"


def judge_hashed(record: Record, width: int, numeric: Iterable[int], first_is_text: bool) -> Hashed:
    """What a record that starts with # is, in a table with these `numeric` columns."""
    cells = [cell.strip() for cell in record.cells]
    if len(cells) < width or any(cells[width:]):
        return Hashed.COMMENT
    numbers = any(map(is_quantity, cells[1:]))
    filled = (cells[i] for i in numeric if 0 < i < width and not is_missing(cells[i]))
    words = not all(map(is_quantity, filled))
    if not numbers and (words or " " in cells[0]):
        return Hashed.COMMENT
    line = record.line_text.lstrip()
    if line.startswith('"'):
        return Hashed.ROW
    if not first_is_text:
        return Hashed.ROW if _NUMBERED_TAG.fullmatch(cells[0]) else Hashed.COMMENT
    if _TAG.fullmatch(cells[0]) and not re.match(r"#+ ", line):
        return Hashed.ROW
    return Hashed.COMMENT if words or line.startswith("## ") else Hashed.EITHER
