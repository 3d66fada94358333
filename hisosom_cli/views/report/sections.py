"""The page's markup around the map. Users' text enters it only through `escape`."""

import json
from collections.abc import Iterable, Sequence
from html import escape

from hisosom_cli.model import Model
from hisosom_cli.views.clusters import ClusterTable, cluster_names
from hisosom_cli.views.metrics import METRICS, ROW_NAMES, MetricLines, metrics_in
from hisosom_cli.views.text import format_count, format_percent, shorten

MOST_CLUSTERS = 200  # nobody reads a longer table
MOST_NAMED = 30  # or a longer list of columns
_CHIP = '<span class="marker {0}" title="{0}"><bdi>{1}</bdi> {2}</span> '
_ENTRY = "<div><dt>{}</dt><dd>{}</dd></div>"


def _repeat(form: str, items: Iterable[Sequence[str]]) -> str:
    """Fill in `form` once with each item's texts."""
    return "".join(form.format(*map(escape, item)) for item in items)


def format_tiles(model: Model, metrics: MetricLines) -> str:
    """Write the few large figures at the top of the page."""
    last = metrics[-1]
    entries = [
        ("Training rows", f"{model.data.rows.train:,}"),
        ("Columns", f"{len(model.columns):,}"),
        ("Levels", f"{model.tree.depth}"),
        ("Nodes", f"{last['nodes']:,}"),
    ]
    entries += [
        (f"{METRICS[key].name} ({ROW_NAMES[last['rows']]})", METRICS[key].form.format(last[key]))
        for key in ("snr_db", "accuracy")
        if last.get(key) is not None
    ]
    if "commonest" in last:
        entries.append(("Commonest label", f"{last['commonest']:.1%}"))
    return _repeat(_ENTRY, entries)


def format_metrics(metrics: MetricLines) -> str:
    """Write the table of errors by level, and below it what each of its columns means."""
    shown = metrics_in(metrics)
    names = ["Level", "Rows", *(text.name for text in shown.values())]
    lines = [
        [str(line["level"]), ROW_NAMES[line["rows"]]]
        + [
            "" if line.get(key) is None else text.form.format(line[key]).rstrip(".")
            for key, text in shown.items()
        ]
        for line in metrics
    ]
    return (
        '<div class="scrolls"><table id="metrics">'
        f"<thead><tr>{_repeat('<th>{}</th>', zip(names))}</tr></thead>"
        f"<tbody>{_repeat('<tr>' + '<td>{}</td>' * len(names) + '</tr>', lines)}</tbody>"
        '</table></div><dl class="terms">'
        f"{_repeat(_ENTRY, [(text.name, text.meaning) for text in shown.values()])}</dl>"
    )


def format_clusters(model: Model, table: ClusterTable) -> str:
    """Write a table row for each cluster: its size, its labels and what sets it apart."""
    rows, names = [], cluster_names(model)
    for cluster, number in enumerate(table.numbers[:MOST_CLUSTERS]):
        markers = [
            (
                "higher" if table.contrast[cluster, at] > 0 else "lower",
                shorten(table.names[at], 80),
                table.format_mean(cluster, at),
            )
            for at in table.markers(cluster)
            if not table.names[at].startswith(f"{model.schema.label}=")
        ]
        shares = sorted((-values[cluster], label) for label, values in table.labels.items())
        labels = [
            ("", shorten(label, 80), f"{-less:.0%}") for less, label in shares if -less >= 0.05
        ]
        rows.append(
            f'<tr><td><button class="link" data-cluster="{number}"><span class="swatch"></span>'
            f"<bdi>{escape(shorten(names[number], 40))}</bdi></button></td>"
            f"<td>{table.rows[cluster]:,}</td>"
            f"<td>{escape(format_percent(table.share[cluster]))}</td>"
            f"<td>{_repeat(_CHIP, labels[:3])}</td>"
            f"<td>{_repeat(_CHIP, markers) or 'No column stands out'}</td></tr>"
        )
    if (more := len(table.share) - len(rows)) > 0:
        rows.append(f'<tr><td colspan="5">and {format_count(more, "smaller cluster")}</td></tr>')
    return "".join(rows)


def format_omissions(model: Model, omissions: Iterable[tuple[str, str]]) -> str:
    """List what is left out. The script completes each command, as it knows where the page lies."""
    schema = model.schema
    items = _repeat('<li>{} To draw one: <code data-plot="{}"></code></li>', omissions)
    used = {*schema.names, schema.label, schema.id, schema.weight}
    unused = [name for name in schema.file_names if name not in used and not schema.pixels]
    names = [
        f"{shorten(n, 60)} ({schema.left_out.get(n, 'not chosen')})" for n in unused[:MOST_NAMED]
    ]
    more = f" and {len(unused) - len(names):,} more" if unused[MOST_NAMED:] else ""
    return (
        items or "<li>This page holds every node, and every column that was trained on.</li>"
    ) + (f"<li>Not trained on: {escape(', '.join(names))}{more}.</li>" if unused else "")


def format_settings(model: Model) -> str:
    """List the settings by their dotted names."""
    entries = [
        (f"{section}.{key}".rstrip("."), json.dumps(value, ensure_ascii=False).strip('"'))
        for section, values in model.origin.settings.items()
        for key, value in (values if isinstance(values, dict) else {"": values}).items()
    ]
    return _repeat(_ENTRY, [(key, shorten(text, 300)) for key, text in entries])


def format_provenance(model: Model) -> str:
    """Say when the model was trained, and what has been done to it since."""
    embedding = model.embedding
    parts = [f"Trained {model.origin.made['time'].replace('T', ' ').replace('Z', ' UTC')}"]
    if model.levels[0].embedded and embedding.residual_variance:
        parts.append(
            f"Isomap in {format_count(embedding.dim, 'dimension')}, "
            f"residual variance {embedding.residual_variance[-1]:.2g}"
        )
    return escape(" · ".join([*parts, *model.origin.derived]))
