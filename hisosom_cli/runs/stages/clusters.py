"""`cluster`: group the root's nodes. The result is kept in model.h5, and needs no artifact."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hisosom_cli.errors import InputError
from hisosom_cli.io.artifact import creating
from hisosom_cli.io.model_file import add_model, read_clusters
from hisosom_cli.io.outputs import HDF5_ENDINGS, check_ending
from hisosom_cli.model import Model
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import log
from hisosom_cli.settings import load
from hisosom_cli.settings.schema import Cluster
from hisosom_cli.settings.text import Parsed

if TYPE_CHECKING:
    from hisosom_cli.runs.session import Session


def with_clusters(folder: RunFolder, model: Model, settings: Cluster) -> Model:
    """The clusters of model.h5 carry over to a model with the same root."""
    with suppress(InputError):
        root, clusters, made_by = read_clusters(folder.model)
        if clusters is not None and np.array_equal(root, model.tree.level(1).x):
            model = model.with_clusters(clusters, made_by)
    return model.with_clusters_for(settings)


def report(model: Model) -> None:
    if model.clusters is not None:
        mass = np.bincount(model.clusters, model.tree.level(1).mass)
        shares = ", ".join(f"{share:.1%}" for share in mass[:20] / mass.sum())
        log.info(
            "clusters: %d, with %s of the rows",
            len(mass),
            shares + ", ..." * (len(mass) > 20),
            extra={"stage": "cluster"},
        )


def _asked(settings: Cluster, k: str | None) -> Cluster:
    given = settings.model_dump() | {"k": k or settings.k or "auto"}
    return load.settings_from(load.from_tree(Parsed({"cluster": given}, {}), Path(), "-k")).cluster


def cluster_run(session: "Session", k: str | None) -> None:
    """Cluster the published model, and have the folder remember the settings for that."""
    run = session.run
    settings, model = _asked(run.settings.cluster, k), run.folder.load_model()
    if not run.folder.model.exists():
        raise InputError(f"{run.folder.path} has no model.h5 yet. Run `refine` first, or `run`.")
    clustered = with_clusters(run.folder, model, settings)
    if clustered.origin.settings != model.origin.settings or clustered.id != model.id:
        run.folder.publish(clustered, keep_old=False)
    # Other settings of this call have trained nothing, so the folder must not take them.
    remembered = (
        run.settings if session.stages else load.settings_from(load.from_file(run.folder.settings))
    )
    run.remember(remembered.model_copy(update={"cluster": settings}))
    report(clustered)


def cluster_file(session: "Session", path: Path, output: Path, k: str | None) -> None:
    check_ending(output, HDF5_ENDINGS)
    settings = _asked(load.settings_from(session.given).cluster, k)
    model = session.model(path, output).clustered(settings)
    with creating(output) as writer:
        add_model(writer, model)
    report(model)
