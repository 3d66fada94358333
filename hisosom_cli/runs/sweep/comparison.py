"""Each entry's outcome, kept in its folder, and the table that compares them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis.evaluation.levels import Line
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import Meta, digest_of
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.tables import Columns
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.steps import CONTENT
from hisosom_cli.settings import load
from hisosom_cli.settings.grid import Entry

OUTCOME = ".hisosom-outcome.json"
Outcome = dict[str, Any]
_METRICS = ("mqe", "snr_db", "topographic_error", "accuracy")
_FIGURES = (
    *("levels", "nodes"),
    *(f"{rows}_{metric}" for rows in ("train", "holdout") for metric in _METRICS),
    "seconds",
)


def _digest(entry: Entry) -> str:
    return digest_of(entry.settings.plain() | {"dask": None})


def finished(lines: Sequence[Line], stages: Sequence[Meta]) -> Outcome:
    """The deepest level's figures. A shared stage counts with the time that its maker took."""
    last = lines[-1]
    outcome = {"status": "done", "levels": last["level"], "nodes": last["nodes"]}
    for line in lines:
        if line["level"] == last["level"]:
            outcome |= {f"{line['rows']}_{key}": line[key] for key in _METRICS if key in line}
    outcome["content"] = stages[0]["own"][CONTENT]
    return outcome | {"seconds": round(sum(meta["made"]["seconds"] for meta in stages), 3)}


def record(folder: Path, entry: Entry, outcome: Outcome) -> None:
    with replacing(folder / entry.name / OUTCOME) as partial:
        partial.write_text(json.dumps(outcome | {"settings": _digest(entry)}))


def _released_digest(folder: Path, entry: Entry, outcome: Outcome) -> list[str]:
    """Release 0.1.0 had fewer keys. The entry's folder shows whether they had these values."""
    if outcome["status"] == "done" and "content" not in outcome:
        with suppress(InputError):
            remembered = load.settings_from(load.from_file(RunFolder(folder / entry.name).settings))
            if remembered.recorded() == entry.settings.recorded():
                return [outcome["settings"]]
    return []


def content_of(folder: Path, entry: Entry, outcome: Outcome) -> str | None:
    """The digest of the data behind a finished entry's figures."""
    if "content" in outcome:
        return str(outcome["content"])
    data = RunFolder(folder / entry.name).meta("data")
    return data["own"][CONTENT] if data else None


def recorded(folder: Path, entry: Entry) -> Outcome:
    with suppress(OSError, ValueError, LookupError, TypeError):
        outcome = json.loads((folder / entry.name / OUTCOME).read_bytes())
        if outcome["settings"] in (_digest(entry), *_released_digest(folder, entry, outcome)):
            return outcome
        if outcome["status"] == "done":
            return {"status": "stale"}
    return {"status": "waiting"}


def table(entries: Sequence[Entry], outcomes: Sequence[Outcome]) -> Columns:
    """One row for each entry."""
    columns = {"index": np.arange(len(entries))}
    for axis in entries[0].values:
        columns[axis] = np.array([entry.values[axis] for entry in entries], object)
    columns["status"] = np.array([outcome.get("status") for outcome in outcomes], object)
    for key in _FIGURES:
        cells = np.array([outcome.get(key) for outcome in outcomes], float)
        if key in ("levels", "nodes"):
            columns[key] = np.ma.array(np.nan_to_num(cells).astype(int), mask=np.isnan(cells))
        elif not key.endswith("accuracy") or not np.isnan(cells).all():
            columns[key] = cells
    columns["run"] = np.array([entry.name for entry in entries], object)
    columns["error"] = np.array([outcome.get("error", "") for outcome in outcomes], object)
    return columns
