"""The preparation alone, without a map."""

import pickle
from typing import NamedTuple

import numpy as np

from hisosom_cli.io.readers import plan_training
from hisosom_cli.io.source import roles_of
from hisosom_cli.preprocess.prepare import Preparation
from hisosom_cli.settings.python import settings_of
from hisosom_cli.streams.rows import OneShard
from hisosom_cli.streams.workers import Threads
from hisosom_cli.training import Store
from support.reading import source_of


class Ready(NamedTuple):
    facts: object
    transforms: object
    reference: object
    rows: object  # the training rows

    @property
    def x(self):
        return self.rows.x.astype(np.float64)


def ready(x, earlier=None, block_cells=1 << 20, jobs=1, seed=0, **data):
    settings = settings_of({"data": {"holdout": 0} | data, "seed": seed})
    plan = plan_training(source_of(x), roles_of(settings.data), block_cells)
    return prepared(plan.schema, plan.all_blocks(), settings, jobs, earlier)


def prepared(schema, blocks, settings, jobs=1, earlier=None):
    store = Store(settings, Threads(jobs), print, list)
    preparation = Preparation(OneShard(schema, blocks), settings, store.where, earlier)
    table = preparation.read(store.scratch(), store.workers)
    store.save_data(table, *preparation.fit(table, store.workers))
    return Ready(store.data, store.transforms, store.reference, store.rows().whole)


class Elsewhere:
    """Workers that share nothing with the caller, and do each task twice, as Dask's may."""

    remote, count = True, 3

    def __init__(self):
        self.largest_result = 0

    def map(self, task, items, what=""):
        for item in items:
            for _ in range(2):
                sent, argument = pickle.loads(pickle.dumps((task, item)))
                result = pickle.dumps(sent(argument))
            self.largest_result = max(self.largest_result, len(result))
            yield pickle.loads(result)
