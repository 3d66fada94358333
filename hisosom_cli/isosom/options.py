"""The options of one map, in the form that kernels take. `hierarchy.sizes` makes them."""

from typing import NamedTuple

AUTO = -1  # as a size: choose it from the data. A kernel would be compiled again for None


class SomOptions(NamedTuple):
    """The options of steps II and III, and whether polish follows."""

    embedded: bool  # false for a plain SOM, where Y is X
    hexagonal: bool
    online: bool
    epochs: int  # AUTO gives as few as a map that will be polished needs
    radius: float  # the final one
    lli_neighbors: int  # 1 is the earlier ISOSOM's nearest sample
    polish: bool  # false leaves the map as the paper has it


class MapOptions(NamedTuple):
    """All options of a child map. `max_samples`, `dim` and `landmarks` may be AUTO."""

    n_neighbors: int
    max_samples: int
    dim: int
    landmarks: int
    som: SomOptions


class MapSize(NamedTuple):
    """The size that is asked of a map."""

    nodes: int  # the most, or with `rows` the exact number
    rows: int  # of a grid that is kept whole; AUTO for a lattice shaped like the data
