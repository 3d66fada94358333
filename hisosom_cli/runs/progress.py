"""Progress of long work: a bar on a terminal, and elsewhere a log line now and then."""

import logging
import sys
import time
from collections.abc import Generator, Iterable
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger("hisosom")
bars = logging.getLogger("hisosom.bars")  # enabled where standard error can show one
LINE_SECONDS = 30


def tracked(
    items: Iterable[Item], what: str, total: int | None = None
) -> Generator[Item, None, None]:
    if bars.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(items, what, total, leave=False, delay=0.5, unit="block")
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > LINE_SECONDS:
            last = time.monotonic()
            log.info("%s: %d%s blocks done", what, done, f" of {total}" if total else "")
