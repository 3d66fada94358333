"""The commands that draw."""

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
    from hisosom_cli.views.wording import Figures

KINDS = (
    *("overview", "umatrix", "hits", "labels", "components"),
    *("images", "mesh", "embedding", "errors"),
)
PICTURE_ENDINGS = (".png", ".svg", ".pdf")


def _run_of(session: "Session", model: Path | None) -> "RunFolder | None":
    """Where the model's rows and figures may be. Their digests tell whether they are its own."""
    from hisosom_cli.runs.folder import RunFolder

    folder = session.folder if session.run_dir or not model else RunFolder(model.parent)
    return folder if folder.settings.exists() else None


def _figures(folder: "RunFolder | None", model: "Model") -> "Figures":
    from hisosom_cli.runs.answers.evaluate import saved_lines
    from hisosom_cli.views.wording import Figures

    return Figures.of(model, saved_lines(folder, model) if folder else None)


def _training_rows(folder: "RunFolder | None", model: "Model") -> "Iterable[NumberedRows]":
    if folder and (sets := folder.model_rows(model)):
        return sets[0].blocks()
    log.info("the training rows are not at hand, so the mesh is drawn alone")
    return ()


@command("plot")
@options.output_option("A .png, .svg or .pdf file.", required=True)
@click.option(
    "--kind",
    type=click.Choice(KINDS, case_sensitive=False),
    metavar="KIND",
    help=f"One of {', '.join(KINDS)}. [default: overview, or components with --columns]",
)
@options.model_option
@click.option("--node", type=click.IntRange(0), metavar="ID", help="Draw this node's child map.")
@click.option(
    "--columns",
    multiple=True,
    metavar="GROUP_OR_COLUMNS",
    help="The component planes, or the mesh's axes, separated by commas.",
)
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
    """Draw the map: U-matrix, hits, labels, components, mesh and more."""
    from hisosom_cli.analysis.asking import chosen_columns
    from hisosom_cli.io.outputs import check_ending
    from hisosom_cli.views.scene import Scene, sheet_below
    from hisosom_cli.views.style import drawing

    check_ending(output, PICTURE_ENDINGS)
    loaded, folder = session.model(model, output), _run_of(session, model)
    scene = Scene(
        loaded,
        sheet_below(loaded, given["node"]),
        _figures(folder, loaded),
        lambda: _training_rows(folder, loaded),
        chosen_columns(loaded.data, given["columns"], "--columns"),
        given["angle"],
    )
    kind = given["kind"] or ("components" if scene.columns else "overview")
    with drawing():
        from hisosom_cli.views.plot import write_plot

        write_plot(output, scene, kind, given["dpi"])
    log.info("plot: %s", output, extra={"stage": "plot"})


def _in_the_way(path: Path) -> str:
    return f"{path} is not a hisosom report, and is kept. Move it, or use `report -o FILE.html`."


def report_after_run(session: "Session", model: "Model") -> None:
    """The training has succeeded, so a page that is in the way is only worth a warning."""
    from hisosom_cli.views.report import is_foreign, write_report

    path = session.folder.report
    if is_foreign(path):
        log.warning("%s", _in_the_way(path))
    else:
        write_report(path, model, _figures(session.folder, model))
        click.echo(f"\n{click.format_filename(path)}")


@command("report")
@options.output_option("An .html file. [default: report.html in the run folder]")
@options.model_option
def report(session: "Session", output: Path | None, model: Path | None) -> None:
    """Write one HTML page in which to explore the map, offline."""
    from hisosom_cli.io.outputs import check_ending
    from hisosom_cli.views.report import ENDINGS, is_foreign, write_report

    check_ending(output, ENDINGS)
    if output is None:
        if model:
            raise click.UsageError("With --model, name the page too: -o FILE.html.")
        output = session.folder.report
        if is_foreign(output):
            raise InputError(_in_the_way(output))
    loaded = session.model(model, output)
    write_report(output, loaded, _figures(_run_of(session, model), loaded))
    click.echo(click.format_filename(output))


COMMANDS = (plot, report)
