"""The commands that draw."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.logs import log
from hisosom_cli.cli.options import command
from hisosom_cli.errors import InputError

if TYPE_CHECKING:
    from hisosom_cli.io.inputs import TableInput
    from hisosom_cli.model import Input, Model
    from hisosom_cli.runs.folder import RunFolder
    from hisosom_cli.runs.session import Session
    from hisosom_cli.streams.rows import NumberedRows
    from hisosom_cli.views.metrics import MetricLines

KINDS = (
    *("overview", "umatrix", "hits", "labels", "components", "images"),
    *("layout", "clusters", "mesh", "embedding", "errors"),
)
PICTURE_ENDINGS = (".png", ".svg", ".pdf")
text_option = click.option(
    "--text", metavar="COLUMN", help="Name the regions by the words in this column of the rows."
)


def _run_of(session: "Session", model: Path | None) -> "RunFolder | None":
    """Find where the model's rows and metrics may be. Digests tell whether they are its own."""
    from hisosom_cli.runs.folder import RunFolder

    folder = session.folder if session.run_dir or not model else RunFolder(model.parent)
    return folder if folder.settings.exists() else None


def _metrics(folder: "RunFolder | None", model: "Model") -> "MetricLines":
    """Return the metrics that `eval` saved, with the commonest label's share beside an accuracy."""
    import numpy as np

    from hisosom_cli.views.metrics import routed_metrics

    lines = (folder.saved_evaluation(model) if folder else None) or routed_metrics(model)
    for rows in (folder and model.data.labels and folder.model_rows(model)) or ():
        label, weight = (rows.file.read(f"{rows.split}/{name}") for name in ("label", "weight"))
        mass = np.bincount(label + 1, weight if len(weight) else None, minlength=2)[1:]
        for line in lines:
            if line["rows"] == rows.split and line.get("accuracy") is not None:
                line["commonest"] = mass.max() / mass.sum()
    return lines


def _training_rows(folder: "RunFolder | None", model: "Model") -> "Iterable[NumberedRows]":
    if folder and (sets := folder.model_rows(model)):
        return sets[0].blocks()
    log.info("the training rows are not at hand, so the mesh is drawn alone")
    return ()


def _open_rows(
    session: "Session",
    folder: "RunFolder | None",
    model: "Model",
    given: dict[str, Any],
    needed: bool,
) -> "TableInput | None":
    """Return the rows that -i names, or else the training files if rows are `needed`."""
    from hisosom_cli.io.inputs import FILE
    from hisosom_cli.runs.commands.summary import choose_source

    table = options.take_input(session, given, "rows", shared=False)
    if table.source.paths or not needed:
        return table if table.source.paths else None
    if folder is None:
        raise click.UsageError("A model file holds no rows to show. Give some with -i FILE.")
    source = choose_source(model, folder, session.data_files(), FILE, (), ())
    assert source
    return session.table_input(source, table.id_column, "rows", shared=False)


def _summary_rows(session: "Session", folder: "RunFolder | None", model: "Model") -> "Input | None":
    """Return the run's own rows as `summary` reads them, if there are clusters to describe."""
    from hisosom_cli.runs.commands.summary import choose_source
    from hisosom_cli.runs.own_rows import OwnInput

    if model.clusters is None or not (folder and folder.model_rows(model)):
        return None
    if source := choose_source(model, folder, session.data_files(), None, (), ()):
        return session.table_input(source, None, "summary", shared=False)
    return OwnInput(folder, session.pool.workers(None))


def _import_matplotlib() -> None:
    """Import it so that it needs no display and no writable home.

    Without a home it names a temporary folder in MPLCONFIGDIR. It would remove that in an exit
    handler, which this program does not run.
    """
    os.environ["MPLBACKEND"], folder = "agg", os.environ.get("MPLCONFIGDIR")
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    import hisosom_cli.views.plots.figure  # noqa: F401

    if os.environ.get("MPLCONFIGDIR") != folder:
        shutil.rmtree(os.environ["MPLCONFIGDIR"])


@command("plot")
@options.output_option("A .png, .svg or .pdf file.", PICTURE_ENDINGS, required=True)
@click.option(
    "--kind",
    type=click.Choice(KINDS, case_sensitive=False),
    metavar="KIND",
    help=f"One of {', '.join(KINDS)}. [default: overview; components with --columns, "
    "images with --anomalies, layout with rows]",
)
@options.model_option
@click.option("--node", type=click.IntRange(0), metavar="ID", help="Draw this node's child map.")
@click.option(
    "--columns",
    multiple=True,
    metavar="GROUP_OR_COLUMNS",
    help="The planes, the mesh's axes, the heat map's columns, or the layout's colour.",
)
@text_option
@options.input_options("Draw these rows as points in the layout.", required=False)
@click.option("--anomalies", is_flag=True, help="Draw images or fields less the rows' mean.")
@click.option(
    "--angle",
    type=(click.IntRange(-90, 90), click.IntRange(-360, 360)),
    metavar="UP AROUND",
    help="Where a 3-D mesh is seen from, in degrees. [default: 62 -60]",
)
@click.option(
    "--dpi", type=click.IntRange(30, 600), default=150, metavar="N", help="[default: 150]"
)
def plot(session: "Session", output: Path, model: Path | None, **given: Any) -> None:
    """Draw the map: U-matrix, hits, labels, components, layout, clusters and more."""
    _import_matplotlib()
    from hisosom_cli.views.plots.figure import write_plot
    from hisosom_cli.views.plots.request import PlotRequest
    from hisosom_cli.views.text import shorten

    loaded, folder, dpi = session.model(model, output), _run_of(session, model), given.pop("dpi")
    rows = _open_rows(session, folder, loaded, given, bool(given["text"]))
    given |= {
        "metrics": _metrics(folder, loaded),
        "summary_rows": partial(_summary_rows, session, folder, loaded),
        "training_rows": partial(_training_rows, folder, loaded),
    }
    missing = write_plot(output, PlotRequest.of(loaded, rows=rows, **given), dpi)
    if missing and output.suffix.lower() != ".svg":
        log.warning(
            "no font that matplotlib knows has %s, so %s shows boxes there. Write an .svg, or "
            "install such a font and delete matplotlib's cache",
            shorten("".join(sorted(missing)), 20),
            output,
        )
    log.info("plot: %s", output, extra={"stage": "plot"})


def _in_the_way(path: Path) -> str:
    return f"{path} is not a hisosom report, and is kept. Move it, or use `report -o FILE.html`."


@contextmanager
def report_afterwards(session: "Session", model: "Model") -> Iterator[None]:
    """Write the run's page after the block, unless a later command of this call will.

    Its regions are named meanwhile. The training has succeeded, so a page that is in the way is
    only worth a warning.
    """
    path, later = session.folder.report, click.get_current_context().meta[options.LATER_CALLS]
    if any(call.name == "report" and not call.options["output"] for call in later):
        yield
        return
    from hisosom_cli.streams.workers import meanwhile
    from hisosom_cli.views.report.page import PageContent, is_foreign, name_regions, write_report

    with meanwhile(partial(name_regions, model, None), session.resources.jobs > 1) as naming:
        yield
    if is_foreign(path):
        log.warning("%s", _in_the_way(path))
        return
    metrics, rows = _metrics(session.folder, model), _summary_rows(session, session.folder, model)
    content = PageContent(model, metrics, None, rows, regions=naming.result() if naming else None)
    write_report(path, content, session.folder.path)
    click.echo(f"\n{click.format_filename(path)}")


@command("report")
@options.output_option("An .html file. [default: report.html in the run folder]")
@options.model_option
@click.option(
    "--keep",
    multiple=True,
    metavar="COLUMNS|all",
    help="Put the rows in the page, with these columns, separated by commas.",
)
@text_option
@options.input_options("Put these rows in the page, not the run's own.", required=False)
def report(session: "Session", output: Path | None, model: Path | None, **given: Any) -> None:
    """Write one HTML page in which to explore the map, offline."""
    from hisosom_cli.io.outputs import check_ending
    from hisosom_cli.views.report.page import PageContent, is_foreign, write_report
    from hisosom_cli.views.rows import place_rows

    check_ending(output, (".html", ".htm"))
    if output is None:
        if model:
            raise click.UsageError("With --model, name the page too: -o FILE.html.")
        output = session.folder.report
        if is_foreign(output):
            raise InputError(_in_the_way(output))
    loaded, folder, own = session.model(model, output), _run_of(session, model), not given["paths"]
    table = _open_rows(session, folder, loaded, given, bool(given["keep"] or given["text"]))
    rows = place_rows(
        loaded, table, list(given["keep"]), given["text"], loaded.data.rows.source if own else 1
    )
    content = PageContent(
        loaded, _metrics(folder, loaded), rows, _summary_rows(session, folder, loaded), own
    )
    write_report(output, content, model or session.folder.path)
    click.echo(click.format_filename(output))


COMMANDS = (plot, report)
