"""Results for people, on standard output."""

from collections.abc import Sequence
from typing import Any

import click

SHOWN_COLUMNS = 40
SHOWN_TOPS = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)


def print_records(records: Sequence[dict[str, Any]]) -> None:
    """A table. A record that lacks a key has an empty cell."""
    import numpy as np

    from hisosom_cli.io.tables import table_writer

    columns = {}
    for key in dict.fromkeys(key for record in records for key in record):
        cells = [record.get(key) for record in records]
        text = any(isinstance(cell, str) for cell in cells)
        columns[key] = np.array(cells, object if text else float)
    with table_writer(None) as write:
        write(columns)


def print_scores(scores: dict[str, Any]) -> None:
    print_records(scores["levels"])
    for name in "completion", "beam":
        if name in scores:
            click.echo(f"\n{name}:")
            print_records([scores[name]])
    if columns := scores.get("columns"):
        click.echo("\ncolumns, as `fill` estimates them:")
        print_records(columns[:SHOWN_COLUMNS])
        if len(columns) > SHOWN_COLUMNS:
            click.echo(f"and {len(columns) - SHOWN_COLUMNS:,} more, which -o FILE.json holds")
    if curve := scores.get("retrieval"):
        click.echo("\nretrieval:")
        print_records([line for line in curve if line["top"] in (*SHOWN_TOPS, len(curve))])


def in_words(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key} ({in_words(item)})" if isinstance(item, dict) else f"{key} {in_words(item)}"
            for key, item in value.items()
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(in_words, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
