"""The plots and the report for Python's users, as objects that a notebook shows."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.inputs import TableInput
from hisosom_cli.model import Model
from hisosom_cli.views.metrics import routed_metrics
from hisosom_cli.views.report.page import PageContent, make_page
from hisosom_cli.views.rows import place_rows


@dataclass(frozen=True)
class Report:
    """The report's page. A notebook shows it, and `html` is its text."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        """Frame the page so that it cannot reach the notebook."""
        return (
            f'<iframe srcdoc="{escape(self.html)}" title="The hisosom report" '
            'sandbox="allow-scripts allow-downloads allow-forms" '
            'style="width: 100%; height: 780px; border: 0"></iframe>'
        )


def make_report(
    model: Model,
    path: str | os.PathLike[str] | None = None,
    rows: TableInput | None = None,
    *,
    text: str | None = None,
    keep: str | list[str] | None = None,
) -> Report | None:
    """Write the report to `path`, or without one return it.

    With `rows`, the page holds them, with the columns in `keep` (or "all"). The regions are named
    by the words in the column `text`.
    """
    placed = place_rows(model, rows, [keep] if isinstance(keep, str) else keep or [], text)
    page = make_page(PageContent(model, routed_metrics(model), placed, rows, own_rows=False), None)
    if path is None:
        return Report(page.decode())
    with replacing(Path(path)) as partial:
        partial.write_bytes(page)
    return None


def make_plot(
    model: Model, kind: str | None = None, rows: TableInput | None = None, **options: Any
) -> Any:
    """Return a matplotlib Figure. `options` are those of `PlotRequest.of`, as `plot` has them."""
    from hisosom_cli.views.plots.figure import make_figure
    from hisosom_cli.views.plots.request import PlotRequest

    return make_figure(PlotRequest.of(model, kind, rows, **options))
