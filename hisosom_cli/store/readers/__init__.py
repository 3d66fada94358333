"""Users' files as blocks of rows. Each format's library is imported only when it is needed."""

from hisosom_cli.store.readers.columns import select_columns
from hisosom_cli.store.readers.query import open_query
from hisosom_cli.store.readers.training import open_training
from hisosom_cli.store.readers.types import STDIN, Block, Roles, Rows, Schema, Source

__all__ = [
    "STDIN",
    "Block",
    "Roles",
    "Rows",
    "Schema",
    "Source",
    "open_query",
    "open_training",
    "select_columns",
]
