"""Hierarchical isometric self-organizing maps (H-ISOSOM). docs/python.md is the guide."""

from typing import TYPE_CHECKING, Any

from hisosom_cli.errors import HisosomError, InputError
from hisosom_cli.version import __version__

if TYPE_CHECKING:
    from hisosom_cli.api import Model, fit, load

__all__ = ["HisosomError", "InputError", "Model", "__version__", "fit", "load"]


def __getattr__(name: str) -> Any:
    """The API is loaded when it is first used, so that `hisosom --help` loads no numerical code."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hisosom_cli import api

    return getattr(api, name)
