"""Move finished child maps after their rows, in a warm start. Nodes keep their lattice cells."""

import numpy as np

from hisosom_cli.hierarchy.patches import FittedMaps, PatchSamples
from hisosom_cli.isosom.polish import noisy
from hisosom_cli.isosom.polish.nudge import find_nearest_nodes, keep_within, nudge
from hisosom_cli.isosom.som import points
from hisosom_cli.neighbors.arrays import column_ranges
from hisosom_cli.neighbors.jit import kernel


@kernel
def follow_patches(samples: PatchSamples, maps: FittedMaps, moving: np.ndarray) -> None:
    """Nudge each `moving` map firmly and then gently, in place. Its `z` is in float64.

    Lloyd's steps would be as accurate, but night after night they tangle the map.
    """
    for p in range(len(moving)):
        if not moving[p]:
            continue
        first, last = samples.offsets[p], samples.offsets[p + 1]
        rows = points(samples.x[first:last], samples.weight[first:last])
        nodes, z = maps.x[maps.maps[p] : maps.maps[p + 1]], maps.z[maps.maps[p] : maps.maps[p + 1]]
        effort = noisy.PATCH_EFFORT
        soft = noisy.softness_for(effort, noisy.noise_contrast(rows.x, rows.weight, nodes))
        for pull in noisy.FIRST_PULL, effort.last_pull:
            rivals = find_nearest_nodes(rows, nodes, effort.rivals, soft)
            nudge(rows, nodes, z, rivals, pull * soft)
            keep_within(nodes, column_ranges(rows.x))
