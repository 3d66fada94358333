"""How a map is made, in the form that kernels take. `hierarchy.sizes` gets it from settings."""

from typing import NamedTuple

AUTO = -1  # as a size: choose it from the data. A kernel would be compiled again for None


class SomOptions(NamedTuple):
    """Steps II and III, and whether polish follows."""

    embedded: bool  # false for a plain SOM, where Y is X
    hexagonal: bool
    online: bool
    epochs: int  # AUTO gives as few as a map that will be polished needs
    radius: float  # the final one
    lli_neighbors: int  # 1 is the earlier ISOSOM's nearest sample
    polish: bool  # false leaves the map as the paper has it


class MapOptions(NamedTuple):
    """Step I for a patch, and the rest. `max_samples`, `dim` and `landmarks` may be AUTO."""

    n_neighbors: int
    max_samples: int
    dim: int
    landmarks: int
    som: SomOptions


class MapSize(NamedTuple):
    nodes: int  # the most, or with `rows` the exact number
    rows: int  # of a grid that is kept whole; AUTO for a lattice shaped like the data
