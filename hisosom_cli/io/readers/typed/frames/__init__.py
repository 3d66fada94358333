"""Tables of Arrow columns: Parquet files, and the data frames of the Python API."""
