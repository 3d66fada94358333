from hisosom_cli.io.readers.typed.hdf5 import open_table

__all__ = ["open_table"]
