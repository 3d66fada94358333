"""The input's own columns, handed on as Arrow arrays whose types lose nothing in any shard."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.arrow import from_column, from_texts, from_vector
from hisosom_cli.io.readers.cells import BadCell, Style, as_texts, filled, tidied, to_numbers
from hisosom_cli.io.readers.files import explained
from hisosom_cli.io.readers.table import BLOCK_CELLS, HEAD_CELLS, Request, Table

_INTEGERS = re.compile(r"(?:(?:0|-?[1-9][0-9]{0,18}+)\n)*+")
_DECIMALS = re.compile(r"(?:-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?+(?:[eE][-+][0-9]++)?+\n)*+")
# Whole numbers of 16 digits may not fit in a float, and none is written with more than 17.
_TOO_LONG = re.compile(r"(?m)^-?(?:[0-9]{16,}|[0.]*+(?:[0-9]\.?){18,})$")

# What has been seen of a column: Arrow types, and for text the marks that `_traits` gives.
Seen = set[Any]


def _traits(table: Table, column: Any) -> Seen:
    """Say which type a column without one allows, and how many decimals its numbers have."""
    kinds = set(map(type, column)) - {type(None)} if isinstance(column, list | tuple) else {str}
    texts, mark = list(set(as_texts(column))), table.declared["mark"]
    if not (cells := filled(texts, table.missing)):
        return {"words"} if any(texts) else set()
    if kinds == {bool} or (str in kinds and not table.plain_text):
        return {pa.string() if str in kinds else pa.bool_()}
    joined = "\n".join([*cells, ""])
    if mark != "." and str in kinds:  # a point is then none of the number's
        joined = joined.replace(".", "x").replace(",", "." if mark else "x")
    long = {"long"} if _TOO_LONG.search(joined) else set()
    if _INTEGERS.fullmatch(joined) and not (long and max(abs(int(c)) for c in cells) >> 63):
        return {pa.int64(), *long}
    lengths = {len(cell.partition(".")[2]) for cell in joined.split()} - {0}
    zero = {"last zero"} if re.search(r"\.[0-9]+0\n", joined) else set()
    return {pa.float64(), *lengths, *zero, *long} if _DECIMALS.fullmatch(joined) else {pa.string()}


def _as_arrow(table: Table, column: Any) -> Any:
    """Give a column with a type as an Arrow array, and None for one without."""
    if isinstance(column, list | tuple) or getattr(column, "dtype", np.dtype(int)).kind in "OSUV":
        with explained(table.where):  # stored text may be no Unicode
            return None if "mark" in table.declared else from_texts(as_texts(column))
    return None if table.plain_text else from_column(column)


def survey(table: Table, seen: dict[int, Seen], trained: Collection[int]) -> None:
    """Add to what is `seen` of some columns. Those without types are read while one is in doubt."""
    doubtful, untyped = {i for i in seen if pa.string() not in seen[i]}, "mark" in table.declared
    request = Request([], list(seen), BLOCK_CELLS if untyped else HEAD_CELLS)
    for chunk in table.chunks(request) if doubtful else ():
        for i, column in zip(seen, chunk.columns, strict=True):
            if i in doubtful:
                array = _as_arrow(table, column)
                seen[i] |= _traits(table, column) if array is None else {array.type}
        settled = {i: {pa.string(), pa.float64()} if i in trained else {pa.string()} for i in seen}
        if not untyped or not (doubtful := {i for i in doubtful if not seen[i] & settled[i]}):
            break


def common_type(seen: Seen, trained: bool) -> Any:
    """Choose the type of a column for all shards: its own, a wider one, or else text."""
    types = sorted((kind for kind in seen if isinstance(kind, pa.DataType)), key=str)
    # 1.1 and 1.10 are two versions, but one number.
    versions = "last zero" in seen and sum(type(trait) is int for trait in seen) > 1
    if not types:
        return pa.string() if seen and not trained else pa.float64()
    if pa.float64() not in types or not ("long" in seen or (versions and not trained)):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("", kind)]) for kind in types]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    return pa.string()


def _parsed(table: Table, column: Any, kind: Any) -> Any:
    """Read a column without a type, whose cells `survey` has found to be numbers."""
    if isinstance(column, pa.Array) and table.declared["mark"] == ".":
        with suppress(pa.ArrowInvalid):
            return column.cast(kind)
    values = column if isinstance(column, list | tuple) else as_texts(column)
    x = to_numbers(
        values, Style(table.declared["mark"], missing=table.missing, grouped=lambda: True)
    )
    exact = np.array(as_texts(column), object) if kind == pa.int64() else x
    return from_vector(np.where(np.isnan(x), 0, exact).astype(kind.to_pandas_dtype()), np.isnan(x))


def convert(table: Table, column: Any, field: Any) -> Any:
    """Give a column of a chunk the type of `field`, or refuse it if a value would change."""
    array, kind = _as_arrow(table, column), field.type
    if array is not None and array.type == kind:
        return array
    if kind == pa.string():
        texts = as_texts(column)
        return from_texts(tidied(texts) if table.plain_text else [text or None for text in texts])
    try:
        return _parsed(table, column, kind) if array is None else array.cast(kind)
    except (ValueError, TypeError, NotImplementedError, BadCell):
        raise InputError(
            f"{table.where}: the column {shown(field.name)} has values that do not fit in the "
            f"{kind} that other rows need. Give it one type, or read one file at a time."
        ) from None
