"""The page's markup around the map. Users' text enters it only through `escape`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import islice
from typing import Any

from hisosom_cli.model import Model
from hisosom_cli.views.clusters import ClusterTable
from hisosom_cli.views.metrics import MEASURES, ROW_NAMES, Metrics
from hisosom_cli.views.report.excerpt import Omission
from hisosom_cli.views.text import clipped, counted, percent

MOST_SETTINGS = MOST_CLUSTERS = 200
_ENTRY = "<div><dt>{}</dt><dd>{}</dd></div>"
_EVALUATED = (
    "Each row is measured against its exact nearest node. Held-out rows took no part in the "
    "training, so they show how new rows will fit."
)
_ROUTED = (
    "This model has not been evaluated, so these are the nodes' own statistics of the training "
    "rows that were routed to them. New rows fit less well; the command eval measures them."
)


def _each(form: str, items: Iterable[Sequence[str]]) -> str:
    """`form` filled with each item's texts."""
    return "".join(form.format(*map(escape, item)) for item in items)


def tiles(model: Model, metrics: Metrics) -> str:
    last = metrics.lines[-1]
    entries = [
        ("Training rows", f"{model.data.rows.train:,}"),
        ("Columns", f"{len(model.columns):,}"),
        ("Levels", f"{model.tree.depth}"),
        ("Nodes", f"{last['nodes']:,}"),
    ]
    for key in ("snr_db", "accuracy"):
        if last.get(key) is not None:
            name, form, _ = MEASURES[key]
            entries.append((f"{name} ({ROW_NAMES[last['rows']]})", form.format(last[key])))
    return _each(_ENTRY, entries)


def metrics_table(metrics: Metrics) -> str:
    measures = {key: measure for key, measure in MEASURES.items() if metrics.has(key)}
    head = _each("<th>{}</th>", [[measure.name] for measure in measures.values()])
    body = []
    for line in metrics.lines:
        cells = [str(line["level"]), ROW_NAMES[line["rows"]]]
        cells += [
            "" if line.get(k) is None else m.form.format(line[k]) for k, m in measures.items()
        ]
        body.append(f"<tr>{_each('<td>{}</td>', [[cell.rstrip('.')] for cell in cells])}</tr>")
    return (
        f"<thead><tr><th>Level</th><th>Rows</th>{head}</tr></thead><tbody>{''.join(body)}</tbody>"
    )


def metrics_method(metrics: Metrics) -> str:
    return _EVALUATED if metrics.evaluated else _ROUTED


def metrics_terms(metrics: Metrics) -> str:
    return _each(_ENTRY, [(m.name, m.meaning) for key, m in MEASURES.items() if metrics.has(key)])


def cluster_rows(model: Model) -> str:
    if model.clusters is None:
        return ""
    table, rows = ClusterTable.of(model, model.clusters, []), []
    profiles = table.profiles
    for cluster, markers in enumerate(profiles.markers[:MOST_CLUSTERS]):
        entries = [
            (
                "higher" if profiles.contrast[cluster, at] > 0 else "lower",
                clipped(table.names[at], 60),
                table.mean_text(cluster, at),
            )
            for at in markers
        ]
        chips = _each('<span class="marker {0}" title="{0}"><bdi>{1}</bdi> {2}</span> ', entries)
        rows.append(
            f'<tr><td><span class="swatch" data-cluster="{cluster}"></span>{cluster}</td>'
            f"<td>{profiles.rows[cluster]:,}</td><td>{escape(percent(profiles.share[cluster]))}</td>"
            f"<td>{chips or 'No column stands out'}</td></tr>"
        )
    if (more := len(profiles.markers) - len(rows)) > 0:
        rows.append(f'<tr><td colspan="4">and {counted(more, "smaller cluster")}</td></tr>')
    return "".join(rows)


def omissions(found: Iterable[Omission]) -> str:
    """The script completes each command, since it alone knows where the page lies."""
    items = [
        _each('<li>{} To draw one: <code data-plot="{}"></code></li>', [omission])
        if omission.plot
        else _each("<li>{}</li>", [[omission.text]])
        for omission in found
    ]
    return (
        "".join(items)
        or "<li>Nothing is left out: this page holds every node and every column.</li>"
    )


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}" if key else name)
    else:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield clipped(key, 80), clipped(text, 300)


def settings(model: Model) -> str:
    found = _flat(model.origin.settings)
    shown = list(islice(found, MOST_SETTINGS))
    if more := sum(1 for _ in found):
        shown.append(("…", f"{counted(more, 'more setting')}; the command inspect lists all"))
    return _each(_ENTRY, shown)


def provenance(model: Model) -> str:
    embedding, root = model.embedding, model.levels[0]
    parts = [f"Trained {model.origin.made['time'].replace('T', ' ').replace('Z', ' UTC')}"]
    if root.embedded and embedding.residual_variance:
        parts.append(
            f"Isomap in {counted(embedding.dim, 'dimension')}, "
            f"residual variance {embedding.residual_variance[-1]:.2g}"
        )
    return escape(" · ".join([*parts, *model.origin.derived]))
