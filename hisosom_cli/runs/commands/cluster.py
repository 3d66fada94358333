"""`cluster`: make or name the clusters of a run's model, or of a model file."""

from dataclasses import replace
from pathlib import Path

from hisosom_cli.analysis.clusters.stored import Clustering
from hisosom_cli.errors import InputError
from hisosom_cli.io.model_file import write_model
from hisosom_cli.runs.commands.train import log_clusters, publish
from hisosom_cli.runs.session import Session
from hisosom_cli.settings import load
from hisosom_cli.settings.text import read_yaml
from hisosom_cli.training import add_clusters


def cluster_model(
    session: Session, k: str | None, names: Path | None, source: Path | None, output: Path | None
) -> Clustering:
    """With `names` and no `k`, the clusters that the model has are named, and none are made."""
    asked = (load.settings_from(session.given) if source else session.store.settings).cluster
    chosen = asked.model_dump(exclude_unset=True) | {"k": k or asked.k or "auto"}
    changes = [load.Change(("cluster", key), value, "-k") for key, value in chosen.items()]
    asked, model = load.settings_from(changes).cluster, session.model(source, output)
    if not (output or session.folder.model.exists()):
        raise InputError(
            f"{session.folder.path} has no model.h5 yet. Run `refine` first, or `run`."
        )
    if k or not names:
        model = replace(
            model if output else session.folder.with_rows(model), jobs=session.resources.jobs
        )
        model = model.cluster_as(asked) if output else add_clusters(model, asked)
    if names:
        model = model.named_from(read_yaml(names).value, str(names))
    if output:
        write_model(output, model)
    else:
        publish(session.folder, model)
    if not output and (k or not names):
        # Other settings of this call may have trained nothing, so the folder must not take them.
        remembered = load.settings_from(load.from_file(session.folder.settings)).given()
        given = asked.model_dump(mode="json", exclude_unset=True)
        session.folder.remember(remembered | {"cluster": given})
        session.store.settings = session.store.settings.model_copy(update={"cluster": asked})
    log_clusters(model)
    assert model.clustering
    return model.clustering
