"""HDF5 files, and the layouts that AnnData and pandas give them."""
