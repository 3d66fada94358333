"""The commands that train."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hisosom_cli.cli import options
from hisosom_cli.cli.options import command
from hisosom_cli.cli.pictures import report_after_run
from hisosom_cli.cli.printing import print_scores
from hisosom_cli.errors import InputError

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session

STAGE_HELP = {
    "graph": "Prepare the rows, and join a sample of them to their neighbours.",
    "embed": "Unroll the graph by Isomap.",
    "train": "Fit the root map in the embedding, and take it back to the data.",
    "refine": "Fit a finer map to each node's rows, level by level.",
}


@command("run")
def run(session: "Session") -> None:
    """Train, evaluate and write the report.

    This is `graph embed train refine eval report`. Stages that are current are skipped.
    """
    from hisosom_cli.runs.commands.evaluate import evaluate_run
    from hisosom_cli.runs.commands.train import log_clusters, run_stages

    model = run_stages(session.store, list(STAGE_HELP))
    assert model
    log_clusters(model)
    print_scores(evaluate_run(session.store, model))
    session.pool.close()  # a cluster's machines would idle through what follows
    report_after_run(session, model)


def _run_stage(stage: str, session: "Session") -> None:
    from hisosom_cli.runs.commands.train import run_stages

    run_stages(session.store, [stage], last=stage == session.stages[-1])


@command("cluster")
@click.option("-k", metavar="K|auto", help="How many clusters. [default: cluster.k, or auto]")
@options.model_option
@options.output_option("With --model: the .h5 model file to write.", (".h5", ".hdf5"))
def cluster(session: "Session", k: str | None, model: Path | None, output: Path | None) -> None:
    """Group the root's nodes into clusters, and keep those in the model."""
    from hisosom_cli.io.model_file import write_model
    from hisosom_cli.runs.commands.train import log_clusters, publish
    from hisosom_cli.settings import load
    from hisosom_cli.training import add_clusters

    if bool(model) != bool(output):
        raise click.UsageError("--model and -o go together; a run's own model takes neither.")
    asked = (load.settings_from(session.given) if model else session.store.settings).cluster
    chosen = asked.model_dump(exclude_unset=True) | {"k": k or asked.k or "auto"}
    changes = [load.Change(("cluster", key), value, "-k") for key, value in chosen.items()]
    asked, loaded = load.settings_from(changes).cluster, session.model(model, output)
    if output:
        write_model(output, clustered := loaded.cluster_as(asked))
    else:
        folder = session.folder
        if not folder.model.exists():
            raise InputError(f"{folder.path} has no model.h5 yet. Run `refine` first, or `run`.")
        publish(folder, clustered := add_clusters(loaded, asked))
        # Other settings of this call may have trained nothing, so the folder must not take them.
        remembered = load.settings_from(load.from_file(folder.settings)).given()
        folder.remember(remembered | {"cluster": asked.model_dump(mode="json", exclude_unset=True)})
        session.store.settings = session.store.settings.model_copy(update={"cluster": asked})
    log_clusters(clustered)


COMMANDS = (
    run,
    *(command(stage, text)(partial(_run_stage, stage)) for stage, text in STAGE_HELP.items()),
    cluster,
)
