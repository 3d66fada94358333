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
from hisosom_cli.views.metrics import MetricLines
from hisosom_cli.views.report import sections
from hisosom_cli.views.report.excerpt import ModelExcerpt
from hisosom_cli.views.report.payload import pack_excerpt
from hisosom_cli.views.text import data_name

MOST_BYTES = 9_000_000  # a page this large still goes by e-mail
ARRAY_SHARE = 0.7  # of the page's bytes may be arrays, to which base64 adds a third
_MARK = b'<meta name="generator" content="hisosom '
# They share one scope, and each uses only those before it until the last has started the page.
_SCRIPTS = ("model", "text", "colours", "mapview", "treeview", "panel", "address", "input", "page")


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


def make_page(
    model: Model, metrics: MetricLines, source: str = "./", most_bytes: int = MOST_BYTES
) -> bytes:
    """Make the page. `source` is the URL of the model file, or (ending in /) of the run folder."""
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
        "clusters": sections.format_clusters(model),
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
    template, room = Template(_asset("page.html")), int(most_bytes * ARRAY_SHARE)
    while True:
        excerpt = ModelExcerpt.within(model, room)
        content = pack_excerpt(excerpt) | {"source": source}
        data = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        # With no < in it, no text can end the script element or open a comment.
        data, omissions = (
            data.replace("<", r"\u003c"),
            sections.format_omissions(excerpt.omissions()),
        )
        whole = template.substitute(fixed, data=data, omissions=omissions).encode()
        if len(whole) <= most_bytes or not room:
            return whole
        room = int(room * 0.9 * most_bytes / len(whole))  # long names or labels took the rest


def write_report(path: Path, model: Model, metrics: MetricLines, source: Path) -> None:
    """Write the page. `source` is the run folder or model file, for the commands it suggests."""
    relative = os.path.relpath(source.resolve(), path.parent.resolve()) + (
        "/" if source.is_dir() else ""
    )
    with replacing(path) as partial:
        partial.write_bytes(make_page(model, metrics, quote(os.fsencode(relative))))
