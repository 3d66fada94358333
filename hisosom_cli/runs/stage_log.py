"""What the log says about each artifact that has been made."""

from hisosom_cli.errors import listed, shown
from hisosom_cli.hierarchy.facts import EmbeddingFacts, LevelFacts, StartFacts
from hisosom_cli.hierarchy.root import RootGraph
from hisosom_cli.preprocess.facts import DataFacts
from hisosom_cli.runs.progress import log
from hisosom_cli.settings.schema import Data

_DROPPED = {
    "empty": "have no known cell",
    "weightless": "have weight 0",
    "zero": "are all zeros, which have no cosine,",
}


def log_columns(facts: DataFacts, data: Data) -> None:
    schema = facts.schema
    log.info("columns used (%d): %s", len(schema.names), listed(schema.names, 24))
    for role in "label", "id", "weight":
        if getattr(schema, role):
            log.info("%s column: %s", role, getattr(schema, role))
    if not schema.named and not schema.label and not data.generate:
        log.info("no column is a label; if one should be, name it in data.label")
    if not (schema.named or schema.sparse or data.transpose) and facts.width > facts.rows.source:
        log.info("there are more columns than rows; if they are the samples, set data.transpose")
    for column, names in facts.categories.items():
        log.info("categories of %s (%d): %s", shown(column), len(names), listed(names))
    for reason in dict.fromkeys(schema.why_categorical.values()):
        names = [name for name, why in schema.why_categorical.items() if why == reason]
        log.info("data.categorical: auto chose %s: %s", listed(names, 24), reason)
    if facts.compressed:
        log.info("data.transform: auto chose arcsinh for %s", facts.compressed)
    if facts.scale:
        log.info("data.scale: auto chose %s: %s", facts.scale, facts.scale_reason)
    if facts.variance_kept is not None:
        kept = 100 * facts.variance_kept
        log.info("reduced to %d principal axes, with %.3g%% of the variance", facts.width, kept)
    name, share = facts.dominant
    log.info("largest share of the variance: %.3g%%, in %s", 100 * share, name)
    for reason, count in facts.dropped.items():
        if count:
            log.info("%s rows %s and are left out", f"{count:,}", _DROPPED[reason])


def describe_graph(graph: RootGraph) -> str:
    points, bridges = len(graph.sample.x), graph.graph.bridges
    if points > 1 and not graph.n_neighbors:
        return f"{points:,} points of the earlier model, which cover the rows"
    text = f"{points:,} points with {graph.n_neighbors} neighbours"
    text += f", {graph.copies:,} copies merged" if graph.copies else ""
    return text + (f", {bridges + 1:,} components bridged" if bridges else "")


def describe_embedding(facts: EmbeddingFacts) -> str:
    if not facts.landmarks:
        return "none, so the map is a plain SOM"
    return f"{facts.dim} dimensions, residual variance {facts.residual_variance[-1]:.2g}"


def describe_level(facts: LevelFacts) -> str:
    maps, snr, bridges = facts.maps, facts.routed_snr_db, facts.bridges
    text = f"{facts.nodes:,} new nodes in {maps:,} {'map' if maps == 1 else 'maps'}"
    text += "" if snr is None else f", {snr:.1f} dB on the routed rows"
    text += f"; gaps bridged in their graphs: {bridges:,}" if bridges else ""
    return text + (f"; {_describe_warm_start(facts.start)}" if facts.start else "")


def _describe_warm_start(start: StartFacts) -> str:
    text = (
        f"went on from model {start['model']}: the root's nodes moved {start['moved']:.2g} times "
        f"the quantization error on average; {start['changed_node']:.1%} of the rows changed node"
    )
    return text + ("" if start["embedding"] else "; the embedding is new")
