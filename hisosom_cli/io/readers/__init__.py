"""Users' files as blocks of rows. Each format's library is imported only when it is needed."""

from hisosom_cli.io.readers.formats import shard_files, source_files
from hisosom_cli.io.readers.query import QueryPlan, plan_query
from hisosom_cli.io.readers.training import TrainingPlan, open_training, plan_training
from hisosom_cli.io.readers.types import STDIN, Block, Roles, Rows, Source

__all__ = [
    "STDIN",
    "Block",
    "QueryPlan",
    "Roles",
    "Rows",
    "Source",
    "TrainingPlan",
    "open_training",
    "plan_query",
    "plan_training",
    "shard_files",
    "source_files",
]
