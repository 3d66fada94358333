"""The report: one HTML page that holds all it needs, and can load nothing."""

import json
import os
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import quote

from hisosom_cli.io.atomic import replacing
from hisosom_cli.model import Input, Model
from hisosom_cli.version import __version__
from hisosom_cli.views import words
from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.metrics import MetricLines
from hisosom_cli.views.regions import Regions, name_regions
from hisosom_cli.views.report import sections
from hisosom_cli.views.report.excerpt import MOST_COLUMNS, ModelExcerpt
from hisosom_cli.views.report.payload import pack_excerpt, pack_regions, pack_rows
from hisosom_cli.views.rows import PlacedRows
from hisosom_cli.views.text import data_name

MOST_BYTES = 9_000_000  # a page this large still goes by e-mail
MOST_BYTES_WITH_ROWS = 25_000_000  # and one this large opens in a second or two
ARRAY_SHARE = 0.7  # of the page's bytes may be arrays, to which base64 adds a third
EMBEDDING_COLUMNS = 8  # the axes of texts' vectors mean nothing alone, so few are worth their bytes
_MARK = b'<meta name="generator" content="hisosom '
# They share one scope, and each uses only those before it until the last has started the page.
_SCRIPTS = (
    *("model", "text", "rows", "colours", "names", "mapview", "points", "treeview"),
    *("list", "panel", "address", "input", "page"),
)


class PageContent(NamedTuple):
    """What a page shows."""

    model: Model
    metrics: MetricLines
    rows: PlacedRows | None = None
    summary_rows: Input | None = None  # for the table of clusters; else the model's sample serves
    own_rows: bool = True  # false if `rows` are not those that the model was trained on
    regions: Regions | None = None  # if they have been named already


def is_foreign(path: Path) -> bool:
    """Tell whether something is there that is not a report of ours."""
    if not path.is_file():
        return path.exists() or path.is_symlink()
    try:
        with path.open("rb") as stream:
            return _MARK not in stream.read(512)
    except PermissionError:
        return True


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def make_page(content: PageContent, source: str | None = "./", most_bytes: int = 0) -> bytes:
    """Make the page, within `most_bytes` if that is given.

    `source` is the URL of the model file, or of the run folder with a / at its end, for the
    commands that the page suggests. It is None for a model that only Python has.
    """
    model, metrics, rows = content.model, content.metrics, content.rows
    table = None if model.clusters is None else ClusterTable.of(model, content.summary_rows)
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    fixed = {
        "version": __version__,
        "policy": f"default-src 'none'; img-src data:; style-src {_allowed(style)}; "
        f"script-src {_allowed(script)}",
        "style": style,
        "script": script,
        "title": escape(data_name(model)),
        "provenance": sections.format_provenance(model),
        "tiles": sections.format_tiles(model, metrics),
        "clusters": sections.format_clusters(model, table) if table else "",
        "counted": table.about if table else "",
        "labels": escape(model.schema.label or "Labels") if table and table.labels else "",
        "clusters_state": "hidden" if model.clusters is None else "",
        "metrics": sections.format_metrics(metrics),
        "method": (
            "This model has not been evaluated, so these are the nodes' own statistics of the "
            "training rows that were routed to them. New rows fit less well; the command eval "
            "measures them."
            if metrics[0]["rows"] == "routed"
            else "Each row is measured against its exact nearest node. Held-out rows took no part "
            "in the training, so they show how new rows will fit."
        ),
        "settings": sections.format_settings(model),
    }
    regions = content.regions or name_regions(model, rows.words if rows else None)
    is_embedding = rows and rows.text and len(model.columns) > words.MOST_COLUMNS
    most_columns = EMBEDDING_COLUMNS if is_embedding else MOST_COLUMNS
    limit = min(MOST_BYTES, most_bytes or MOST_BYTES)
    template, room = Template(_asset("page.html")), int(limit * ARRAY_SHARE)
    while True:
        excerpt = ModelExcerpt.within(model, room, most_columns)
        root = excerpt.levels[0]
        data = pack_excerpt(excerpt) | {"regions": pack_regions(regions, root)}
        data |= {"source": source, "ownRows": content.own_rows}
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        fixed["data"] = text.replace("<", r"\u003c")  # so that no text can end the script element
        fixed["omissions"] = sections.format_omissions(model, excerpt.omissions())
        size = len(template.substitute(fixed, rows="").encode())
        if size <= limit or not room:
            break
        room = int(room * 0.9 * limit / size)  # long names or labels took the rest
    left = max(0, (most_bytes or MOST_BYTES_WITH_ROWS) - size)
    return template.substitute(fixed, rows=pack_rows(root, rows, left) if rows else "").encode()


def write_report(path: Path, content: PageContent, source: Path) -> None:
    """Write the page. `source` is the run folder or model file, for the commands it suggests."""
    relative = os.path.relpath(source.resolve(), path.parent.resolve())
    url = quote(os.fsencode(f"{relative}/" if source.is_dir() else relative))
    with replacing(path) as partial:
        partial.write_bytes(make_page(content, url))
