#!/usr/bin/env python
"""Send SIGINT at random moments to `fit` and to each method of a model, and count the outcomes.

Every one must end in KeyboardInterrupt within a second, and the model must answer as before.
"""

import argparse
import signal
import subprocess
import sys
import time
import warnings

import numpy as np

import hisosom_cli as hs

# Another process sends the signal, so that it also arrives while this one holds the GIL.
SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    os.kill(os.getppid(), signal.SIGINT)
"""


def calls(jobs):
    rng = np.random.default_rng(0)
    x = np.sin(rng.random((8000, 3)) @ rng.normal(size=(3, 20)))
    labels, gaps = x[:, 0] > np.median(x[:, 0]), np.where(rng.random(x.shape) < 0.1, np.nan, x)
    model = hs.fit(x, {"cluster.k": 4}, labels=labels, jobs=jobs)
    y = model.encode(x)
    return {
        "fit": lambda: hs.fit(x, jobs=jobs).id,
        "query": lambda: model.query(x, 3).layout.sum(),
        "complete": lambda: model.complete(gaps).sum(),
        "fill": lambda: model.fill(gaps[:1000]).x.sum(),
        "score": lambda: model.score(x[:1000]).score.sum(),
        "proba": lambda: model.proba(x[:1000]).sum(),
        "encode": lambda: model.encode(x).y.sum(),
        "decode": lambda: model.decode(y).sum(),
        "evaluate": lambda: model.evaluate(x),
        "summary": lambda: model.summary(x).mean.sum(),
        "transitions": lambda: model.transitions(x).share.sum(),
        "cluster": lambda: model.cluster(3).id,
        "interpolated": lambda: model.interpolated(2).nodes().layout.sum(),
    }


def is_interrupted(call, delay, sender):
    due = time.monotonic() + delay
    try:
        print(delay, file=sender.stdin, flush=True)
        while time.monotonic() < due + 5:
            call()
    except KeyboardInterrupt:
        return time.monotonic() < due + 1
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    options, rng, failed = parser.parse_args(), np.random.default_rng(1), False
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job has none
    warnings.simplefilter("ignore")
    with subprocess.Popen(
        [sys.executable, "-c", SENDER], stdin=subprocess.PIPE, text=True
    ) as sender:
        for name, call in calls(options.jobs).items():
            before, started = call(), time.monotonic()
            call()
            delays = 0.002 + rng.random(options.times) * (time.monotonic() - started)
            good = sum(is_interrupted(call, delay, sender) for delay in delays)
            same = call() == before
            print(f"{name}: {good} of {options.times}", "" if same else "; its answer has changed")
            failed |= good < options.times or not same
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
