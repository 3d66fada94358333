"""Child maps that start from the previous model's, where the parent is still about where it was."""

from dataclasses import dataclass

import numpy as np

from hisosom_cli.hierarchy.patches import FittedMaps, Patches, PatchSamples
from hisosom_cli.hierarchy.routing import assign
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.hierarchy.warm_start.move_children import follow_patches
from hisosom_cli.neighbors.arrays import SCALED, offsets_of

NEAR = 0.25  # a parent's squared move, over its old noise, beyond which its map is made anew
SIZE_SLACK = 1.25  # a map keeps its size while `auto` asks for no more or less than this factor
UNCHANGED = 1.05  # a map whose error has grown by less than this factor is left as it is
COPY = 1e-4  # of a patch's noise; a node this near its only row gives that row away
OUTGROWN = 1.3  # one whose error stays this much higher, against its parent's, is made anew


def _members(first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Join the ranges `first[i]:first[i] + sizes[i]`, end to end."""
    return np.arange(sizes.sum()) + np.repeat(first - offsets_of(sizes)[:-1], sizes)


def match_to_previous_nodes(tree: Tree, old: Tree) -> np.ndarray:
    """Find for each node the old one at the same place in the tree if that is near, or else -1."""
    former = np.full(len(tree.nodes.x), -1)
    for level in range(1, min(tree.depth, old.depth) + 1):
        ids = np.arange(tree.starts[level - 1], tree.starts[level])
        parent = tree.nodes.parent[ids]
        above = former[parent] if level > 1 else parent
        sizes = [np.diff(t.maps)[p + 1] for t, p in ((tree, parent), (old, above))]
        alike = (sizes[0] == sizes[1]) & ((above >= 0) | (level == 1))
        ids, same = ids[alike], (old.maps[above + 1] + ids - tree.maps[parent + 1])[alike]
        moved = np.square(tree.nodes.x[ids] - old.nodes.x[same], dtype=float).sum(axis=1)
        former[ids] = np.where(moved <= NEAR * old.nodes.noise[same], same, -1)
    return former


@dataclass(frozen=True)
class PreviousMaps:
    """Gives `fit_level` the previous maps of the patches that have not outgrown them."""

    old: Tree
    former: np.ndarray  # `match_to_previous_nodes` of the tree so far

    def _sizes(self, patches: Patches) -> np.ndarray:
        """Return the size of each patch's old map; 0 where it had none."""
        parent = self.former[patches.parent]
        return np.where(parent >= 0, np.diff(self.old.maps)[parent + 1], 0)

    def with_old_sizes(self, patches: Patches) -> Patches:
        """Keep the old sizes where `auto` asks for nearly those, so that maps keep their ids."""
        sizes = self._sizes(patches)
        roomy = np.maximum(sizes, patches.nodes)
        return patches._replace(
            nodes=np.where(sizes <= SIZE_SLACK * patches.nodes, roomy, patches.nodes)
        )

    def __call__(self, patches: Patches, samples: PatchSamples) -> tuple[np.ndarray, FittedMaps]:
        old, parent, sizes = self.old.nodes, self.former[patches.parent], self._sizes(patches)
        same_rows = patches.rows <= SIZE_SLACK * old.hits[parent]  # training may have dropped nodes
        sizes *= (sizes <= patches.nodes) & (
            (patches.nodes <= SIZE_SLACK * sizes + 1) | (same_rows & (patches.nodes <= 2 * sizes))
        )
        ids, maps = _members(self.old.maps[parent + 1], sizes), offsets_of(sizes)
        patch = np.repeat(np.arange(len(sizes)), sizes)
        shift = (patches.centre - old.x[parent])[patch]
        x = (old.x[ids] + shift).astype(samples.x.dtype)

        def noise(mass: np.ndarray, error: np.ndarray) -> np.ndarray:
            total = np.bincount(patch, mass, len(sizes))
            return np.bincount(patch, error, len(sizes)) / np.where(total > 0, total, np.inf)

        def tally() -> tuple[np.ndarray, np.ndarray]:
            """Return each map's noise on the present rows, and each node's least squared error."""
            node, error, _ = assign(
                samples.x, np.arange(len(samples.x)), samples.offsets, x, maps, SCALED
            )
            weight, least = samples.weight * (node >= 0), np.full(len(x) + 1, np.inf)
            np.minimum.at(least, node, error)
            sums = (np.bincount(node + 1, w, len(x) + 1)[1:] for w in (weight, weight * error))
            return noise(*sums), least[:-1]

        before, (now, least) = noise(old.mass[ids], (old.mass * old.noise)[ids]), tally()
        # A node that is a copy of one row must not outlive that row, so its map is made anew.
        close = COPY * patches.noise[patch]
        departed = (old.noise[ids] <= close) & (old.hits[ids] == 1)
        departed &= least > 4 * (close + np.square(shift).sum(axis=1))
        if (moving := (sizes > 0) & (now > UNCHANGED * before)).any():
            follow_patches(samples, FittedMaps(x, x, old.z[ids].astype(float), maps, 0), moving)
            now = tally()[0]
        kept = (sizes > 0) & (now * old.noise[parent] <= OUTGROWN * before * patches.noise)
        kept[patch[departed]] = False
        ids, x = ids[kept[patch]], x[kept[patch]]
        return kept, FittedMaps(x, old.y[ids], old.z[ids], offsets_of(sizes[kept]), 0)
