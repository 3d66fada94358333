"""Each entry's outcome, kept in its folder, and the table that compares them."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hisosom_cli.analysis.evaluation.levels import Line
from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import Meta
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.tables import Columns
from hisosom_cli.runs.content import CONTENT
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.staleness import describe_changes
from hisosom_cli.settings import load
from hisosom_cli.settings.grid import Entry
from hisosom_cli.settings.python import dotted

OUTCOME = ".hisosom-outcome.json"
Outcome = dict[str, Any]
_METRICS = ("mqe", "snr_db", "topographic_error", "accuracy")
_FIGURES = (
    *("levels", "nodes"),
    *(f"{rows}_{metric}" for rows in ("train", "holdout") for metric in _METRICS),
    "seconds",
)


def finished(lines: Sequence[Line], stages: Sequence[Meta]) -> Outcome:
    """Return the deepest level's figures. A shared stage counts with its maker's time."""
    last = lines[-1]
    outcome = {"status": "done", "levels": last["level"], "nodes": last["nodes"]}
    for line in lines:
        if line["level"] == last["level"]:
            outcome |= {f"{line['rows']}_{key}": line[key] for key in _METRICS if key in line}
    return outcome | {"seconds": round(sum(meta["made"]["seconds"] for meta in stages), 3)}


def record(folder: Path, entry: Entry, outcome: Outcome) -> None:
    with replacing(folder / entry.name / OUTCOME) as partial:
        partial.write_text(json.dumps(outcome | {"given": list(dotted(entry.settings.given()))}))


def recorded(folder: Path, entry: Entry, content: Callable[[], str | None]) -> Outcome:
    """Read an entry's outcome. `content` gives its data's digest, or None if that is not known."""
    run = RunFolder(folder / entry.name)
    with suppress(OSError, ValueError, LookupError, TypeError, InputError):
        outcome = json.loads((run.path / OUTCOME).read_bytes())
        if outcome["status"] != "done":
            return outcome
        then = load.settings_from(load.from_file(run.settings)).recorded()
        now, data, model = entry.settings, run.meta("data") or {}, run.meta("model") or {}
        given = {*outcome.get("given", ()), *dotted(now.given())}
        same_settings = not describe_changes(then, now.recorded(), given)
        same_data = model["data_digest"] == data["digest"] and content() in (
            None,
            data["own"][CONTENT],
        )
        return outcome if same_settings and same_data else {"status": "stale"}
    return {"status": "waiting"}


def table(entries: Sequence[Entry], outcomes: Sequence[Outcome]) -> Columns:
    """Return a table with one row for each entry."""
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
