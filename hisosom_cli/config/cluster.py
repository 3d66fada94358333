"""The `dask` section: where tasks run. It never changes a result."""

from hisosom_cli.config.fields import Section


class Dask(Section):
    pass
