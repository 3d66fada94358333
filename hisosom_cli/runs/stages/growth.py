"""Take a new level's nodes, as they are fitted, into the tree and into its artifact."""

from collections.abc import Iterable

import numpy as np

from hisosom_cli.analysis.metrics import snr_db
from hisosom_cli.hierarchy.tree import Nodes, Tree, with_room
from hisosom_cli.runs.experiment import Experiment
from hisosom_cli.io.artifact import Meta, Writer
from hisosom_cli.io.model_file import Packing, add_nodes

RECORDED = "embedded", "hexagonal", "lli_neighbors"  # of a level's `Training`
WRITTEN_AT_ONCE = 1 << 16  # whole chunks, so that HDF5 never has to read one back


def store_level(
    run: Experiment, level: int, parts: Iterable[Nodes], most: int, writer: Writer
) -> Meta:
    """`parts` hold at most `most` nodes. Returns the facts about the level."""
    data, above = run.need("data")["content"], run.tree(level - 1) if level > 1 else None
    first = written = end = len(above.nodes.x) if above else 0
    for number, part in enumerate(parts):
        if not number:
            dim = part.y.shape[1]
            nodes = with_room(above.nodes if above else part.span(0, 0), most, dim)
        nodes.put(end, part)
        end += len(part.x)
        if whole := (end - written) // WRITTEN_AT_ONCE * WRITTEN_AT_ONCE:
            add_nodes(writer, nodes.span(written, written + whole, dim), Packing.of(data))
            written += whole
    add_nodes(writer, nodes.span(written, end, dim), Packing.of(data))
    starts = np.append(above.starts if above else 0, end)
    tree = above if above and end == first else Tree(nodes.span(0, end), starts)
    run.trees = {level: tree}
    parent = nodes.parent[first:end]
    while dim > 1 and not nodes.y[first:end, dim - 1].any():
        dim -= 1
    return {
        "level": level,
        "nodes": end - first,
        "dim": dim,
        "maps": int(np.count_nonzero(parent[1:] != parent[:-1])) + (end > first),
        "routed_snr_db": snr_db(data["power"], tree.routed_mean(tree.nodes.noise)),
    }


def summary(facts: Meta) -> str:
    maps, snr, bridges = facts["maps"], facts["routed_snr_db"], facts.get("bridges")
    text = f"{facts['nodes']:,} new nodes in {maps:,} map{'s' * (maps != 1)}"
    text += "" if snr is None else f", {snr:.1f} dB on the routed rows"
    return text + (f"; gaps bridged in their graphs: {bridges:,}" if bridges else "")
