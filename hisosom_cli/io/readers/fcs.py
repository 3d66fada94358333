"""Flow Cytometry Standard 2.0 to 3.2, in list mode.

FlowIO is not used. It loads all events at once, loses the keywords after an empty value and those
of the supplemental segment, and applies amplifiers where the standard says that none applies.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from hisosom_cli.errors import InputError, shown
from hisosom_cli.io.readers.arrays import array_table
from hisosom_cli.io.readers.bands import raw_array
from hisosom_cli.io.readers.files import named_file, refusal
from hisosom_cli.io.readers.stored import Stored, fits_float32
from hisosom_cli.io.readers.table import Hints, Table, check_width, told_apart
from hisosom_cli.io.readers.types import Source

_HEADER_BYTES = 58
_BYTE_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}
_TYPES = {("F", "32"): "f4", ("D", "64"): "f8", ("I", "24"): "V3"}
_TYPES |= {("I", str(8 * size)): f"u{size}" for size in (1, 2, 4, 8)}
# Miltenyi's instruments record clocks and counters of events and of volume as HDR-T, HDR-CE, ...
_CLOCK = re.compile(r"(?i)time([\W_].*|\d*|stamp|[lm]sw)|hdr-.*|event[\W_]*(count|number|index|#)")
_NOT_FLUORESCENT = re.compile(
    r"(?i).*\b([fs]sc?|[bv]ssc|scatter)\d*([\W_].*)?|.*(-w|width|length)|center|offset|residual"
)

Keywords = dict[str, str]


def _segment(stream: IO[bytes], start: int, stop: int) -> Keywords:
    """Read keywords, in lower case and without $. A doubled delimiter in a value stands for one."""
    stream.seek(start)
    text = stream.read(min(max(0, stop + 1 - start), 1 << 26)).decode(errors="replace")
    mark, gap = text[:1], re.escape(text[:1] or "/")
    pairs = re.findall(rf"([^{gap}]++)(?:{gap}((?:[^{gap}]|{gap}{gap})*+))?", text)
    return {k.strip().lstrip("$").lower(): v.replace(mark * 2, mark).strip() for k, v in pairs}


def _data_sets(stream: IO[bytes]) -> list[tuple[Keywords, int, int]]:
    """List each data set's keywords, and the first and last byte of its events."""
    found, offset, step = [], 0, 1
    while step > 0:
        stream.seek(offset)
        header = stream.read(_HEADER_BYTES)
        first, last, start, stop = (
            int(header[at : at + 8].strip() or 0) for at in (10, 18, 26, 34)
        )
        text = _segment(stream, offset + first, offset + last)
        if more := int(text.get("beginstext") or 0):
            text = _segment(stream, offset + more, offset + int(text["endstext"])) | text
        if not header.startswith(b"FCS2"):
            if start not in (0, int(text["begindata"])):
                raise ValueError("the header and the keywords differ on where the events begin")
            start, stop = int(text["begindata"]), int(text["enddata"])
        found.append((text, offset + start, offset + stop))
        offset += (step := int(text.get("nextdata") or 0))
    return found


def stored_events(stream: IO[bytes], text: Keywords, start: int, stop: int, where: str) -> Stored:
    """Give the values as they are stored. An integer's bits above its range are not part of it."""
    order, count = _BYTE_ORDERS.get(text["byteord"].replace(" ", "")), int(text["tot"])
    numbers = range(1, int(text["par"]) + 1)
    kinds = [
        _TYPES.get(
            (text.get(f"p{n}datatype", text["datatype"]).upper(), text[f"p{n}b"].lstrip("0"))
        )
        for n in numbers
    ]
    if text.get("mode", "L").upper() != "L" or not order or not all(kinds) or count < 1:
        raise InputError(
            f"{where} stores no events, or histograms, text, or numbers of an unusual width or "
            "byte order. Export it as FCS 3.1, in list mode and floating point."
        )
    record = np.dtype([(str(n), f"{order}{kind}") for n, kind in zip(numbers, kinds, strict=True)])
    # Many writers put the end one byte late, which does no harm.
    spare = stop + 1 - start - count * record.itemsize
    if not 0 <= spare < max(2, record.itemsize) or stop - spare >= stream.seek(0, 2):
        raise ValueError("the events do not fill their segment")
    if set(kinds) in ({"f4"}, {"f8"}):
        return raw_array(lambda _: stream, start, (count, len(kinds)), record[0])
    dtype = np.result_type(*(str(kind).replace("V3", "u4") for kind in kinds))

    def channel(n: int, values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "V":
            places = np.array([1, 1 << 8, 1 << 16], "u4")[:: 1 if order == "<" else -1]
            values = np.ascontiguousarray(values).view("u1").reshape(-1, 3) @ places
        if values.dtype.kind == "f" or (top := int(float(text[f"p{n}r"]))) < 1:
            return values
        return values & min((1 << (top - 1).bit_length()) - 1, np.iinfo(values.dtype).max)

    stored = raw_array(lambda _: stream, start, (count,), record).converted(
        lambda block: np.stack([channel(n, block[str(n)]) for n in numbers], 1, dtype=dtype), dtype
    )
    return replace(stored, shape=(count, len(kinds)))


def amplifier(text: Keywords, n: int) -> tuple[float, float, float]:
    """Give a channel's decades, or 0 if it is linear, and its factor and its gain.

    Floats are always linear, and a logarithmic channel has no gain.
    """
    decades, lowest = map(float, (text.get(f"p{n}e") or "0,0").split(","))
    if decades > 0 and text.get(f"p{n}datatype", text["datatype"]).upper() == "I":
        return decades, lowest or 1, 1
    if text.get(f"p{n}n", "").lower() == "time":
        return 0, float(text.get("timestep") or 1), 1
    return 0, 1, float(text.get(f"p{n}g") or 1) or 1


def _unmixing(
    text: Keywords, channels: list[str], fluorescent: list[int], where: str
) -> tuple[list[int], np.ndarray]:
    """Give the channels that the spillover matrix covers, and its inverse."""
    stated = text.get("spillover") or text.get("spill") or text.get("comp") or ""
    places = {str(n + 1): n for n in range(len(channels))} | {c: n for n, c in enumerate(channels)}
    first, *cells = (cell.strip() for cell in stated.strip(", ").split(","))
    try:
        count = int(first)
        matrix = np.array(cells[-count * count :], float).reshape(count, count)
        covered = [places[name] for name in cells[: -count * count]]
        # $COMP names no channels. It covers all, or the fluorescent ones.
        if not covered and (np.diag(matrix) == 1).all():
            covered = list(range(count)) if count == len(channels) else fluorescent
        return covered, np.linalg.solve(matrix, np.eye(len(covered)))
    except (ValueError, KeyError):
        raise refusal(
            f"{where} has no spillover matrix of its channels that can be undone (it states "
            f"{shown(stated)}). Export compensated data, and remove data.compensate."
        ) from None


def choose_set(
    stream: IO[bytes], where: str, key: Sequence[str], usual: Sequence[str] = ()
) -> tuple[Keywords, int, int]:
    sets = {(str(number),): found for number, found in enumerate(_data_sets(stream))}
    if (key := tuple(key or (usual if len(sets) > 1 else ("0",)))) not in sets:
        held = ", ".join(f"{n} ({int(found[0]['tot']):,} events)" for (n,), found in sets.items())
        what = "several data sets" if len(sets) > 1 else "one data set"
        raise refusal(f"{where} holds {what}. Name one with data.key: {held}.")
    return sets[key]


def open_table(path: Path, source: Source, hints: Hints, stack: ExitStack) -> Table:
    where, stream = str(path), stack.enter_context(named_file(path, stack).open("rb"))
    text, start, stop = choose_set(stream, where, source.key, hints.keys)
    check_width(where, width := int(text["par"]))
    raw, known = stored_events(stream, text, start, stop, where), hints.like.aliases
    channels = [text.get(f"p{n + 1}n", "") for n in range(width)]
    markers = [text.get(f"p{n + 1}s") or known.get(c, c) for n, c in enumerate(channels)]
    names = told_apart(markers, channels)
    clocks = [
        n
        for n, channel in enumerate(channels)
        if _CLOCK.fullmatch(channel)
        or "time" in (markers[n].lower(), text.get(f"p{n + 1}type", "").lower())
    ]
    dyes = [
        n for n, c in enumerate(channels) if n not in clocks and not _NOT_FLUORESCENT.fullmatch(c)
    ]
    covered, inverse = _unmixing(text, channels, dyes, where) if source.compensate else ([], None)
    amplifiers = {n: a for n in range(width) if (a := amplifier(text, n + 1)) != (0, 1, 1)}

    def scaled(block: np.ndarray) -> np.ndarray:
        values = block.astype(float)
        with np.errstate(all="ignore"):
            for n, (decades, factor, gain) in amplifiers.items():
                if decades:
                    values[:, n] = 10 ** (decades * values[:, n] / float(text[f"p{n + 1}r"]))
                values[:, n] = values[:, n] * factor / gain
            if covered:  # row by row, so that the rounding does not depend on the size of a block
                values[:, covered] = (np.take(values, covered, 1)[:, None] @ inverse)[:, 0]
        return values

    changed = {*amplifiers, *covered}
    plain, table = (
        array_table(where, {"": replace(stored, names=names)}, Source(source.paths), Hints())
        for stored in (raw, raw.converted(scaled, float))
    )
    read_scaled = table.read
    table.read = lambda r: (read_scaled if changed & {*r.numbers, *r.columns} else plain.read)(r)
    table.narrow = frozenset(range(width) if fits_float32(raw.dtype) else ()) - changed
    table.unusable, table.row_word = dict.fromkeys(clocks, "time"), "event"
    table.declared["fluorescence"] = [names[n] for n in dyes]
    # A channel that measured another marker in training must not stand in for that one.
    table.aliases = {
        channel: name
        for channel, name in zip(channels, names, strict=True)
        if channel and channel not in names and known.get(channel, name) == name
    }
    return table
