"""Flow Cytometry Standard 2.0 to 3.1.

FlowIO reads the keywords and scales the values. It would load all events at once, so they are
read here, a block at a time.
"""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.bands import raw_array
from hisosom_cli.io.readers.files import explained, named_file, needs
from hisosom_cli.io.readers.stored import Stored, fits_float32
from hisosom_cli.io.readers.table import Chunk, Hints, Request, Table, unique_names
from hisosom_cli.io.readers.types import Source

_BYTE_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}
_TYPES = {("F", 32): "f4", ("D", 64): "f8"} | {("I", 8 * n): f"u{n}" for n in (1, 2, 4, 8)}
_TIME_NAMES = ("time", "hdr-t")  # the latter on Miltenyi's instruments
_SPILLOVER_KEYS = ("spillover", "spill")
_EXPORT_AGAIN = "Export it as FCS 3.1, in list mode and floating point."


def _data_set(path: Path, where: str, keys: tuple[str, ...]) -> tuple[Any, int]:
    """FlowIO's keywords of the data set that is asked for, and its place in the file."""
    flowio = needs("flowio", "fcs", where)
    found, offset = [], 0
    with explained(where, flowio.exceptions.FlowIOException, IndexError):
        while True:
            flow = flowio.FlowData(
                str(path), only_text=True, ignore_offset_discrepancy=True, nextdata_offset=offset
            )
            found.append((flow, offset))
            if (step := int(flow.text.get("nextdata", 0))) <= 0:
                break
            offset += step
    numbers: list[tuple[str, ...]] = [(str(number),) for number in range(len(found))]
    if keys in numbers or (not keys and len(found) == 1):
        return found[numbers.index(keys) if keys else 0]
    if len(found) == 1:
        raise InputError(
            f"{where} holds one data set. Remove data.key; data.columns chooses columns."
        )
    held = ", ".join(f"{n} ({flow.event_count:,} events)" for n, (flow, _) in enumerate(found))
    raise InputError(f"{where} holds several data sets. Name one with data.key: {held}.")


def _event_type(flow: Any, where: str) -> np.dtype:
    text = flow.text
    order = _BYTE_ORDERS.get(text["byteord"].replace(" ", ""))
    stated = [
        (text.get(f"p{n}datatype", flow.data_type).strip().upper(), text[f"p{n}b"].strip())
        for n in range(1, flow.channel_count + 1)
    ]
    types = [_TYPES.get((letter, int(bits) if bits.isdecimal() else 0)) for letter, bits in stated]
    if text.get("mode", "L").strip().upper() != "L" or order is None or None in types:
        raise InputError(
            f"{where} stores histograms, text, or numbers of an unusual width or byte order. "
            f"{_EXPORT_AGAIN}"
        )
    return np.dtype([("", f"{order}{kind}") for kind in types])


def _data_start(flow: Any, size: int) -> int:
    """Where the events begin. Many writers put their end one byte late, which does no harm."""
    start, stop = flow.header["data_start"], flow.header["data_stop"]
    if flow.version != "2.0":
        if start not in (0, int(flow.text["begindata"])):
            raise ValueError("the header and the keywords differ on where the events begin")
        start, stop = int(flow.text["begindata"]), int(flow.text["enddata"])
    if size and not 0 <= stop + 1 - start - size < max(2, size // flow.event_count):
        raise ValueError("the events do not fill their segment")
    return start


def _events(flow: Any, offset: int, path: Path, where: str, stack: ExitStack) -> Stored:
    """The values as they are stored. An integer's bits above its range are not part of it."""
    record, stream = _event_type(flow, where), stack.enter_context(path.open("rb"))
    start = offset + _data_start(flow, flow.event_count * record.itemsize)
    records = raw_array(lambda _: stream, start, (flow.event_count,), record)
    types = [record[name] for name in record.names or ()]
    dtype = np.result_type(*types)
    masks = {
        index: min((1 << (int(top) - 1).bit_length()) - 1, np.iinfo(kind).max)
        for index, (kind, top) in enumerate(zip(types, flow.pnr_values, strict=True))
        if kind.kind == "u" and top >= 1
    }

    def values(block: np.ndarray) -> np.ndarray:
        for index, mask in masks.items():
            block[f"f{index}"] &= mask
        return structured_to_unstructured(block, dtype)

    return replace(records.converted(values, dtype), shape=(flow.event_count, len(types)))


def _unmixing(flow: Any, where: str) -> tuple[list[int], np.ndarray]:
    """The channels that the spillover matrix covers, and its inverse."""
    stated = next((flow.text[key] for key in _SPILLOVER_KEYS if flow.text.get(key, "").strip()), "")
    if not stated:
        raise InputError(f"{where} has no spillover matrix. Remove data.compensate.")
    channels = [name.strip() for name in flow.pnn_labels]
    places = {str(n): n - 1 for n in range(1, len(channels) + 1)}
    places |= {name: index for index, name in enumerate(channels)}
    first, *cells = (cell.strip() for cell in stated.strip(", ").split(","))
    try:
        count = int(first)
        matrix = np.array(cells[count:], float).reshape(count, count)
        return [places[name] for name in cells[:count]], np.linalg.inv(matrix)
    except (ValueError, KeyError):
        raise InputError(
            f"{where}: the spillover matrix {shown(stated)} is not an invertible matrix of the "
            "file's channels. Export compensated data, and remove data.compensate."
        ) from None


def _scaled(flow: Any, unmixing: tuple[list[int], np.ndarray] | None, block: np.ndarray) -> Any:
    """With gains and logarithmic amplifiers undone, and then the spillover."""
    some = copy.copy(flow)
    some.events = block
    values = some.as_array()
    if unmixing:
        channels, inverse = unmixing
        # Row by row, so that the rounding does not depend on the size of a block.
        values[:, channels] = (np.take(values, channels, 1)[:, None] @ inverse)[:, 0]
    return values


def _names(flow: Any, known: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The columns' names, and the name for each channel. `known` is the latter in training.

    A marker that several channels measure is told apart by the channel.
    """
    channels = [name.strip() for name in flow.pnn_labels]
    markers = [
        marker.strip() or known.get(channel, channel)
        for marker, channel in zip(flow.pns_labels, channels, strict=True)
    ]
    counts = Counter(markers)
    names = unique_names(
        f"{marker} ({channel})" if counts[marker] > 1 and marker != channel else marker
        for marker, channel in zip(markers, channels, strict=True)
    )
    # A channel that measured another marker in training must not stand in for that one.
    aliases = {
        channel: name
        for channel, name in zip(channels, names, strict=True)
        if channel and channel not in names and known.get(channel, name) == name
    }
    return names, aliases


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where, path = str(path), named_file(path, stack)
    if source.transpose:
        raise InputError(f"{where} holds events, which cannot be turned. Remove data.transpose.")
    flow, offset = _data_set(path, where, source.key)
    if not flow.event_count:
        raise InputError(f"{where} has no events. Leave this file out.")
    raw = _events(flow, offset, path, where, stack)
    unmixing = _unmixing(flow, where) if source.compensate else None
    changed = {n - 1 for n, c in flow.channels.items() if c["pne"][0] > 0 or c["png"] not in (0, 1)}
    changed |= {flow.time_index, *(unmixing[0] if unmixing else ())}
    scaled = raw.converted(lambda block: _scaled(flow, unmixing, block), float)
    plain, table = (
        array_table(where, {"": a}, Source(source.paths), Hints()) for a in (raw, scaled)
    )
    read_scaled = table.read

    def read(request: Request) -> Iterator[Chunk]:
        asked = [*request.numbers, *request.texts, request.weight, *request.kept]
        unchanged = changed.isdisjoint(position for position in asked if position is not None)
        return plain.read(request) if unchanged else read_scaled(request)

    names, aliases = _names(flow, hints.like.aliases if hints.like else {})
    times = [i for i, name in enumerate(flow.pnn_labels) if name.strip().lower() in _TIME_NAMES]
    return replace(
        table,
        names=names,
        named=True,
        read=read,
        unit="event",
        narrow=frozenset(range(len(names)) if fits_float32(raw.dtype) else ()) - changed,
        unusable=dict.fromkeys(times, "time"),
        aliases=aliases,
    )
