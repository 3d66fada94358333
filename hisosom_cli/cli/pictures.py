"""The commands that draw."""

import logging
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.logs import log
from hisosom_cli.cli.options import command
from hisosom_cli.errors import InputError

if TYPE_CHECKING:
    from hisosom_cli.model import Model
    from hisosom_cli.runs.folder import RunFolder
    from hisosom_cli.runs.session import Session
    from hisosom_cli.streams.rows import NumberedRows
    from hisosom_cli.views.metrics import MetricLines

KINDS = (
    *("overview", "umatrix", "hits", "labels", "components", "images"),
    *("layout", "clusters", "mesh", "embedding", "errors"),
)
PICTURE_ENDINGS = (".png", ".svg", ".pdf")


def _run_of(session: "Session", model: Path | None) -> "RunFolder | None":
    """Find where the model's rows and metrics may be. Digests tell whether they are its own."""
    from hisosom_cli.runs.folder import RunFolder

    folder = session.folder if session.run_dir or not model else RunFolder(model.parent)
    return folder if folder.settings.exists() else None


def _metrics(folder: "RunFolder | None", model: "Model") -> "MetricLines":
    from hisosom_cli.views.metrics import routed_metrics

    return (folder.saved_evaluation(model) if folder else None) or routed_metrics(model)


def _training_rows(folder: "RunFolder | None", model: "Model") -> "Iterable[NumberedRows]":
    if folder and (sets := folder.model_rows(model)):
        return sets[0].blocks()
    log.info("the training rows are not at hand, so the mesh is drawn alone")
    return ()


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
    "images with --anomalies]",
)
@options.model_option
@click.option("--node", type=click.IntRange(0), metavar="ID", help="Draw this node's child map.")
@click.option(
    "--columns",
    multiple=True,
    metavar="GROUP_OR_COLUMNS",
    help="The planes, the mesh's axes, the heat map's columns, or the layout's colour.",
)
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
    from hisosom_cli.analysis.asking import chosen_columns
    from hisosom_cli.views.plots.figure import write_plot
    from hisosom_cli.views.plots.request import PlotRequest, grid_below
    from hisosom_cli.views.plots.style import drawing
    from hisosom_cli.views.text import shorten, users_texts

    loaded, folder = session.model(model, output), _run_of(session, model)
    request = PlotRequest(
        grid_below(loaded, given["node"]),
        _metrics(folder, loaded),
        lambda: _training_rows(folder, loaded),
        chosen_columns(loaded.data, given["columns"], "--columns"),
        given["angle"],
        given["anomalies"],
    )
    implied = "images" if request.anomalies else "components" if request.columns else "overview"
    with drawing(users_texts(loaded)) as missing:
        write_plot(output, request, given["kind"] or implied, given["dpi"])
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


def report_after_run(session: "Session", model: "Model") -> None:
    """The training has succeeded, so a page that is in the way is only worth a warning."""
    from hisosom_cli.views.report.page import is_foreign, write_report

    path = session.folder.report
    if is_foreign(path):
        log.warning("%s", _in_the_way(path))
    else:
        write_report(path, model, _metrics(session.folder, model), session.folder.path)
        click.echo(f"\n{click.format_filename(path)}")


@command("report")
@options.output_option("An .html file. [default: report.html in the run folder]")
@options.model_option
def report(session: "Session", output: Path | None, model: Path | None) -> None:
    """Write one HTML page in which to explore the map, offline."""
    from hisosom_cli.io.outputs import check_ending
    from hisosom_cli.views.report.page import is_foreign, write_report

    check_ending(output, (".html", ".htm"))
    if output is None:
        if model:
            raise click.UsageError("With --model, name the page too: -o FILE.html.")
        output = session.folder.report
        if is_foreign(output):
            raise InputError(_in_the_way(output))
    loaded = session.model(model, output)
    metrics = _metrics(_run_of(session, model), loaded)
    write_report(output, loaded, metrics, model or session.folder.path)
    click.echo(click.format_filename(output))


COMMANDS = (plot, report)
