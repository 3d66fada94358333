"""The Python API: `fit`, `load`, and a model that also takes data frames and can be saved."""

from hisosom_cli.api.fitting import fit
from hisosom_cli.api.model import Model, load

__all__ = ["Model", "fit", "load"]
