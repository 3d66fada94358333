"""The report: one HTML page that holds all it needs, and can load nothing."""

import json
import os
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import quote

from hisosom_cli.io.atomic import replacing
from hisosom_cli.model import Model
from hisosom_cli.version import __version__
from hisosom_cli.views.metrics import Metrics
from hisosom_cli.views.report import sections
from hisosom_cli.views.report.excerpt import Excerpt
from hisosom_cli.views.report.payload import payload
from hisosom_cli.views.text import data_name

ENDINGS = (".html", ".htm")
MOST_BYTES = 9_000_000
ARRAY_SHARE = 0.7  # of the page's bytes may be arrays, to which base64 adds a third
_MARK = b'<meta name="generator" content="hisosom '
# They share one scope, and each uses only those before it until the last has started the page.
_SCRIPTS = ("model", "text", "colours", "mapview", "treeview", "panel", "address", "input", "page")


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
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def page(model: Model, metrics: Metrics, source: str = "./", most_bytes: int = MOST_BYTES) -> bytes:
    """`source` is the URL, from the page, of the model file or (ending in /) of the run folder."""
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    fixed = {
        "version": __version__,
        "policy": f"default-src 'none'; img-src data:; style-src {_allowed(style)}; "
        f"script-src {_allowed(script)}",
        "style": style,
        "script": script,
        "title": escape(data_name(model)),
        "provenance": sections.provenance(model),
        "tiles": sections.tiles(model, metrics),
        "clusters": sections.cluster_rows(model),
        "clusters_state": "hidden" * (model.clusters is None),
        "metrics": sections.metrics_table(metrics),
        "method": sections.metrics_method(metrics),
        "terms": sections.metrics_terms(metrics),
        "settings": sections.settings(model),
    }
    template, room = Template(_asset("page.html")), int(most_bytes * ARRAY_SHARE)
    while True:
        excerpt = Excerpt.within(model, room)
        content = payload(excerpt) | {"source": source}
        data = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        # With no < in it, no text can end the script element or open a comment.
        data, omissions = data.replace("<", r"\u003c"), sections.omissions(excerpt.omissions())
        whole = template.substitute(fixed, data=data, omissions=omissions).encode()
        if len(whole) <= most_bytes or not room:
            return whole
        room = int(room * 0.9 * most_bytes / len(whole))  # long names or labels took the rest


def write_report(path: Path, model: Model, metrics: Metrics, source: Path) -> None:
    """`source` is the run folder or the model file, for the commands that the page suggests."""
    relative = os.path.relpath(source.resolve(), path.parent.resolve()) + "/" * source.is_dir()
    with replacing(path) as partial:
        partial.write_bytes(page(model, metrics, quote(os.fsencode(relative))))
