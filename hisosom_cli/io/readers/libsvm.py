"""libsvm (SVMlight) text, read by scikit-learn: a label, then index:value for each cell."""

import io
import logging
import re
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from hisosom_cli.errors import InputError, needs
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.lines import Lines
from hisosom_cli.io.readers.stored import in_memory
from hisosom_cli.io.readers.table import Hints, Table, check_memory, check_width
from hisosom_cli.io.readers.types import Source

log = logging.getLogger("hisosom")

_LINES_JUDGED, _WORDS_JUDGED = 20, 30
_BYTES_A_CHARACTER = 4  # the text, and its indices and values twice over
_LINE = re.compile(r"(?:[-+.,eE0-9]+ )?(?:qid:\S+ )?((?:[0-9]+:(?:[-+.eE0-9]+|nan) )*+)(?:#.*)?")
_CLOCK_TIMES = re.compile(r"(?:[0-2]?[0-9]:[0-5][0-9](?:\.[0-9]+)? )*")
_DECLARED = re.compile(r"(?m)^# Column indices are (zero|one)-based")  # as scikit-learn writes


def is_libsvm(head: str, suffix: str) -> bool:
    """Go by the ending, or by first lines that are made of pairs, and not of times of day."""
    lines = [line for line in head.split("\n") if line.strip() and not line.startswith("#")]
    starts = [line.split(None, _WORDS_JUDGED)[:_WORDS_JUDGED] for line in lines[:_LINES_JUDGED]]
    pairs = [found[1] for words in starts if (found := _LINE.fullmatch(" ".join([*words, ""])))]
    shows = 2 * len(pairs) > len(starts) and not all(map(_CLOCK_TIMES.fullmatch, pairs))
    return shows or suffix in (".svm", ".libsvm", ".svmlight")


def _load(lines: Lines, source: Source) -> tuple[Any, np.ndarray]:
    """Give the rows, with their indices as they are written, and the labels."""
    library, data = needs("sklearn.datasets", "sklearn", lines.where), io.BytesIO()
    for piece in lines.pieces():
        data.write(piece.text.encode())
        need = _BYTES_A_CHARACTER * data.tell()
        check_memory(lines.where, need, source.memory, "Split it into several files")
    data.seek(0)
    try:
        return library.load_svmlight_file(data, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{lines.where} is not in the libsvm format ({str(error)[:100]}). Give each line a "
            "label without a weight, and then pairs such as 3:0.5 whose indices rise."
        ) from None


def open_lines(lines: Lines, source: Source, hints: Hints, stack: ExitStack) -> Table:
    from hisosom_cli.io.readers.sparse import held

    (x, labels), like, stated = _load(lines, source), hints.like, _DECLARED.search(lines.head)
    lowest, highest, classes = int(x.indices.min(initial=1)), x.shape[1] - 1, not (labels % 1).any()
    for path in () if like.file_names else source.paths[1:]:  # the first shard stands for all
        other, more = _load(Lines(path, source, hints, stack), source)
        lowest, highest = int(other.indices.min(initial=lowest)), max(highest, other.shape[1] - 1)
        classes = classes and not (more % 1).any()
    first = int(stated[1] == "one") if stated else like.first_index
    if (first is None and lowest and highest < len(like.names)) or lowest < (first or 0):
        raise InputError(
            f"{lines.where}: its indices may count from 0 or from 1, and the lowest is {lowest}. "
            "Add the first line '# Column indices are one-based', or the same with zero-based."
        )
    first = lowest if first is None else first
    width, label = highest + 1 - first, "label" if classes else "target"
    if like.file_names:
        width = len(like.names if like.first_index is None else like.file_names)
        roles = [like.label] if like.first_index is None else [like.label, like.weight, like.id]
        label = next((name for name in roles if name and not re.fullmatch(r"c\d+", name)), "target")
    check_width(lines.where, width, "Keep fewer features")
    if x.shape[1] > width + first:
        log.warning(
            "%s: the model has no columns past index %d, so those are not used",
            lines.where,
            width - 1 + first,
        )
    x.resize(len(labels), width + first)
    arrays = {"": held(x[:, first:]), label: in_memory(labels)}
    table = array_table(lines.where, arrays, replace(source, key=("",), transpose=False), hints)
    table.declared["first_index"] = first
    return table
