"""The report: one HTML page that holds all it needs, and can load nothing."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

from hisosom_cli.io.atomic import replacing
from hisosom_cli.model import Model
from hisosom_cli.version import __version__
from hisosom_cli.views.excerpt import excerpt
from hisosom_cli.views.wording import ROW_NAMES, Figures, clipped, counted, data_name

ENDINGS = (".html", ".htm")
MOST_BYTES = 9_000_000
MOST_SETTINGS = 200
_MARK = b'<meta name="generator" content="hisosom '
_SCRIPTS = ("model.js", "colours.js", "canvas.js", "panel.js", "page.js")
_MEASURES = (
    ("nodes", "Nodes", "{:,}", "The nodes of this level, and the shallower ones without children"),
    ("mqe", "MQE", "{:#.4g}", "Mean distance of a row from its node"),
    ("stdqe", "STDQE", "{:#.4g}", "Standard deviation of that distance"),
    ("snr_db", "SNR", "{:.1f} dB", "The data's variance over the mean squared distance"),
    ("topographic_error", "Topographic error", "{:.1%}", "Rows whose two best nodes lie apart"),
    ("accuracy", "Accuracy", "{:.1%}", "Rows that have their node's label"),
)
_EVALUATED = "Each row is measured against its exact nearest node, in the scaled space."
_ROUTED = (
    "This model has not been evaluated, so these are the nodes' own statistics of the training "
    "rows that were routed to them. New rows fit less well: hisosom eval measures held-out ones."
)


def is_foreign(path: Path) -> bool:
    """Whether something is there that is not a report of ours."""
    if not path.is_file():
        return path.exists() or path.is_symlink()
    try:
        with path.open("rb") as stream:
            return _MARK not in stream.read(512)
    except PermissionError:
        return True


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _each(form: str, items: Sequence[Sequence[str]]) -> str:
    """`form` filled with each item's texts. Users' text reaches the markup only through here."""
    return "".join(form.format(*map(escape, item)) for item in items)


def _tiles(model: Model, figures: Figures) -> str:
    last, rows = figures.lines[-1], model.data.rows
    where = ROW_NAMES[last["rows"]]
    tiles = [
        ("Training rows", f"{rows.train:,}"),
        ("Columns", f"{len(model.schema.names):,}"),
        ("Levels", f"{model.tree.depth}"),
        ("Nodes", f"{last['nodes']:,}"),
    ]
    for key, name, form, _ in _MEASURES:
        if key in ("snr_db", "accuracy") and last.get(key) is not None:
            tiles.append((f"{name} ({where})", form.format(last[key])))
    return _each("<div><dt>{}</dt><dd>{}</dd></div>", tiles)


def _metrics(figures: Figures) -> str:
    measures = [m for m in _MEASURES if any(m[0] in line for line in figures.lines)]
    head = _each('<th title="{}">{}</th>', [(about, name) for _, name, _, about in measures])
    body = []
    for line in figures.lines:
        cells = [str(line["level"]), ROW_NAMES[line["rows"]]]
        cells += ["" if line.get(k) is None else form.format(line[k]) for k, _, form, _ in measures]
        body.append(f"<tr>{_each('<td>{}</td>', [[cell.rstrip('.')] for cell in cells])}</tr>")
    return (
        f"<thead><tr><th>Level</th><th>Rows</th>{head}</tr></thead><tbody>{''.join(body)}</tbody>"
    )


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}" if key else name)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield clipped(key, 80), clipped(text, 300)


def _settings(model: Model) -> str:
    found = _flat(model.origin.settings)
    shown = list(islice(found, MOST_SETTINGS))
    if more := sum(1 for _ in found):
        shown.append(("…", f"{counted(more, 'more setting')}; hisosom inspect lists all"))
    return _each("<div><dt>{}</dt><dd>{}</dd></div>", shown)


def _provenance(model: Model) -> str:
    embedding, root = model.embedding, model.levels[0]
    parts = [f"Trained {model.origin.made['time'].replace('T', ' ').replace('Z', ' UTC')}"]
    if root.embedded and embedding.residual_variance:
        parts.append(
            f"Isomap in {counted(embedding.dim, 'dimension')}, "
            f"residual variance {embedding.residual_variance[-1]:.2g}"
        )
    return " · ".join([*parts, *model.origin.derived])


def page(model: Model, figures: Figures, most_bytes: int = MOST_BYTES) -> bytes:
    style = _asset("page.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    fixed = {
        "version": __version__,
        "policy": f"default-src 'none'; img-src data:; style-src {_allowed(style)}; "
        f"script-src {_allowed(script)}",
        "style": style,
        "script": script,
        "title": _each("{}", [[data_name(model)]]),
        "provenance": _each("{}", [[_provenance(model)]]),
        "tiles": _tiles(model, figures),
        "metrics": _metrics(figures),
        "method": _EVALUATED if figures.evaluated else _ROUTED,
        "settings": _settings(model),
    }
    room = int(most_bytes * 0.7)  # base64 adds a third
    while True:
        content, omissions = excerpt(model, room)
        # With no < in it, no text can end the script element or open a comment.
        data = json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace(
            "<", r"\u003c"
        )
        notes = _each("<li>{}</li>", [[note] for note in omissions])
        whole = Template(_asset("page.html")).substitute(
            fixed, data=data, omissions=notes, omissions_state="" if notes else "hidden"
        )
        encoded = whole.encode()
        if len(encoded) <= most_bytes or not room:
            return encoded
        room = int(room * 0.9 * most_bytes / len(encoded))  # long names or labels took the rest


def write_report(path: Path, model: Model, figures: Figures) -> None:
    with replacing(path) as partial:
        partial.write_bytes(page(model, figures))
