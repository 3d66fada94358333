"""Users' files as blocks of rows. Each format's library is imported only when it is needed."""

from hisosom_cli.io.readers.query import open_query
from hisosom_cli.io.readers.training import open_training
from hisosom_cli.io.readers.types import STDIN, Block, Roles, Rows, Source

__all__ = [
    "STDIN",
    "Block",
    "Roles",
    "Rows",
    "Source",
    "open_query",
    "open_training",
]
