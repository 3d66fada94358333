"""Write result tables, a block at a time: CSV, TSV, Parquet, or plain text on standard output."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hisosom_cli.errors import InputError
from hisosom_cli.io.atomic import replacing
from hisosom_cli.io.tables.base import Columns, TableWriter
from hisosom_cli.io.tables.printed import Printer

__all__ = ["TABLE_ENDINGS", "Columns", "TableWriter", "table_writer"]

TABLE_ENDINGS = (".csv", ".tsv", ".parquet", ".csv.gz", ".tsv.gz")


@contextmanager
def table_writer(path: Path | None) -> Iterator[TableWriter]:
    """Yield `write(columns)`, to be called with the same names each time.

    The file appears only if the block ends without an error.
    """
    if path is None:
        yield Printer()
        return
    name = path.name.lower()
    if not name.endswith(TABLE_ENDINGS):
        raise InputError(f"{path}: a table's name must end in one of {', '.join(TABLE_ENDINGS)}.")
    with replacing(path) as partial, partial.open("wb") as stream:
        if name.endswith(".parquet"):
            from hisosom_cli.io.tables.parquet import ParquetWriter

            writer: TableWriter = ParquetWriter(stream)
        else:
            from hisosom_cli.io.tables.delimited import DelimitedWriter

            delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
            writer = DelimitedWriter(stream, delimiter, gzipped=name.endswith(".gz"))
        try:
            yield writer
        finally:
            writer.close()
