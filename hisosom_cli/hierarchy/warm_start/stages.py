"""The stages of training, for a map that goes on from an earlier model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hisosom_cli.hierarchy import root, sizes
from hisosom_cli.hierarchy.facts import Anchors, EmbeddingFacts, LevelFacts, StartFacts
from hisosom_cli.hierarchy.fit import Stages
from hisosom_cli.hierarchy.level import Level, Start, Training
from hisosom_cli.hierarchy.passes.sampling import sample_by_weight
from hisosom_cli.hierarchy.patches import Patches
from hisosom_cli.hierarchy.root import RootEmbedding, RootGraph
from hisosom_cli.hierarchy.tree import Nodes, Tree
from hisosom_cli.hierarchy.warm_start.children import PreviousMaps, match_to_previous_nodes
from hisosom_cli.hierarchy.warm_start.departed import (
    leave_departed_rows,
    places_in,
    still_present,
)
from hisosom_cli.hierarchy.warm_start.follow import Settled, follow
from hisosom_cli.isosom.graph import GraphSample, NeighbourGraph
from hisosom_cli.isosom.lli import interpolate
from hisosom_cli.isosom.som import WeightedRows
from hisosom_cli.neighbors.nearest import bmus, k_nearest, prepare
from hisosom_cli.settings.schema import Settings
from hisosom_cli.streams.rows import RowSource
from hisosom_cli.streams.workers import Workers

PROBES = 1000  # rows that test whether the old embedding covers the new data
BEYOND = 2.0  # a row is not covered at this many times the sample's own widest usual spacing
MOST_UNCOVERED = 0.01
# The rows have changed if, since the map last moved,
ERROR_CHANGE = 0.03  # their mean squared error has changed by this share,
SHARE_CHANGE = 0.05  # this share of them has gone to other nodes,
OVERLOAD = 3.0  # or a node has this many times its own error and that of the mean node.


def _covers(sample: np.ndarray, probes: np.ndarray) -> bool:
    own = k_nearest(prepare(sample[:: 1 + len(sample) // PROBES].copy()), sample, 2)[1][:, -1]
    apart = bmus(prepare(probes), sample)[1]
    return bool((apart > BEYOND**2 * np.quantile(own, 0.99)).mean() <= MOST_UNCOVERED)


def _settled(nodes: Nodes) -> Settled:
    return Settled(nodes.mass / nodes.mass.sum(), nodes.noise.astype(float))


def _has_changed(then: Settled, now: Settled) -> bool:
    before, after = then.share * then.noise, now.share * now.noise
    return bool(
        abs(after.sum() - before.sum()) > ERROR_CHANGE * before.sum()
        or np.abs(now.share - then.share).sum() / 2 > SHARE_CHANGE
        or (after > OVERLOAD * np.maximum(before, before.mean())).any()
    )


@dataclass
class WarmStart(Stages):
    """The stages of training, with the parts of the model that they go on from."""

    tree: Tree
    anchors: Anchors | None
    embedding: EmbeddingFacts
    levels: list[LevelFacts]
    id: int
    embedding_id: int
    cluster_settings: dict[str, Any] | None  # None if it has no clusters

    def build_graph(self, rows: RowSource, settings: Settings, workers: Workers) -> RootGraph:
        """Keep the old sample's rows that are still in the data, while they cover it."""
        if anchors := self.anchors:
            probes = sample_by_weight(rows, min(PROBES, rows.count), workers, settings.seed).x
            x = anchors.x.astype(probes.dtype, copy=False)
            x = x[still_present(x, rows, workers)]
            enough = min(len(anchors.x), sizes.sample_size(settings, rows.count, rows.width)) / 2
            if len(x) >= enough and _covers(x, probes):
                sample = GraphSample(x, np.ones(len(x)), np.full(len(x), -1))
                edges = NeighbourGraph(
                    np.zeros(len(x) + 1, np.int64), np.empty(0, np.int32), x[:0, 0], 0
                )
                return RootGraph(sample, edges, 0, 0)
        return super().build_graph(rows, settings, workers)

    def _keeps(self, sample: GraphSample) -> bool:
        """Say whether `build_graph` went on from the old sample."""
        return self.anchors is not None and bool(sample.first[0] < 0)

    def embed(self, graph: RootGraph, settings: Settings) -> RootEmbedding:
        if self.anchors and self._keeps(graph.sample):
            x, y = (part.astype(graph.sample.x.dtype) for part in self.anchors[:2])
            return RootEmbedding(y[places_in(x, graph.sample.x)], self.embedding)
        method = "isomap" if self.levels[0].embedded else "none"
        embed = settings.embed.model_copy(update={"method": method})
        return super().embed(graph, settings.model_copy(update={"embed": embed}))

    def fit_root(self, training: Training, sample: GraphSample, sample_y: np.ndarray) -> Level:
        """The nodes stay exactly where they are, unless the rows have changed."""
        old, facts = self.tree.level(1), self.levels[0]
        x, rows = old.x.astype(sample.x.dtype), root.root_sample(training)
        same_embedding = self._keeps(sample) or not facts.embedded

        def tallied(nodes: np.ndarray) -> Level:
            y = old.y[:, : sample_y.shape[1] * facts.embedded].astype(x.dtype)
            if facts.embedded:
                placed = interpolate(nodes, sample.x, sample_y, facts.lli_neighbors)
                y = (
                    np.where((nodes == x).all(axis=1)[:, None], y, placed)
                    if same_embedding
                    else placed
                )
            return root.root_level(training, nodes, y, old.z, rows)

        level = tallied(leave_departed_rows(old, rows.x, training.power))
        settled = Settled(*np.array(facts.start["settled"])) if facts.start else _settled(old)
        if _has_changed(settled, _settled(level.tree.nodes)):
            # A small new group must be in the sample too.
            by_error = root.root_sample(training, level.tree.nodes)
            level = tallied(
                follow(by_error, level.tree.nodes.x, old.z, settled, training.settings.seed)
            )
            settled = _settled(level.tree.nodes)
        start = self._compared(level.tree.nodes, rows, settled, same_embedding)
        kept = {key: getattr(facts, key) for key in ("embedded", "hexagonal", "lli_neighbors")}
        dim = level.tree.nodes.y.shape[1]
        return Level(level.tree, replace(level.facts, **kept, dim=dim, start=start))

    def _compared(
        self, nodes: Nodes, rows: WeightedRows, settled: Settled, same_embedding: bool
    ) -> StartFacts:
        x = self.tree.level(1).x.astype(nodes.x.dtype)
        before, after = bmus(rows.prepared, x)[0], bmus(rows.prepared, nodes.x)[0]
        moves = np.linalg.norm((nodes.x - x).astype(float), axis=1)
        error = np.average(nodes.mqe, weights=nodes.mass)
        return StartFacts(
            model=self.id,
            embedding=self.embedding_id if same_embedding else None,
            moved=float(moves.mean() / error) if error else 0.0,
            changed_node=float(np.average(before != after, weights=rows.weight)),
            changed_cluster=None,
            cluster_settings=self.cluster_settings,
            settled=[part.tolist() for part in settled],
        )

    def start_level(
        self, tree: Tree, patches: Patches, settings: Settings
    ) -> tuple[Patches, Start | None]:
        how = sizes.map_options(settings).som
        facts = self.levels[tree.depth] if tree.depth < self.tree.depth else None
        if not facts or (facts.hexagonal, facts.embedded) != (how.hexagonal, how.embedded):
            return patches, None
        maps = PreviousMaps(self.tree, match_to_previous_nodes(tree, self.tree))
        is_auto = not any(sizes.level_sizes(settings, tree.depth + 1))
        return maps.with_old_sizes(patches) if is_auto else patches, maps
