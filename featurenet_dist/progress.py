"""Messages and progress bars. Both go to stderr, and both follow the level of the `featurenet` logger."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("featurenet")

#: The `extra` of a message that explains a pause. It has a warning's level so that Python shows it, and is none.
PROGRESS = {"is_progress": True}

SECONDS_BEFORE_BAR = 1.0
SECONDS_BETWEEN_LINES = 10.0


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`. A long stage gets a bar on a terminal, and a plain line now and then in a batch log."""
    if not log.isEnabledFor(logging.INFO):
        yield from items
    elif sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(items, desc=label, total=total, delay=SECONDS_BEFORE_BAR, leave=False)
    else:
        last_line = time.monotonic()
        for done, item in enumerate(items, start=1):
            yield item
            if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                log.info("%s: %d of %d", label, done, total)
                last_line = time.monotonic()


@contextmanager
def quietly() -> Iterator[None]:
    """Show only warnings, as for a job that is one of many within another."""
    level = log.level
    log.setLevel(max(log.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def each_warning_once() -> Iterator[None]:
    """Each method, score and fold would repeat the same warnings about the data."""
    said: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        said[record.getMessage()] += 1
        return record.levelno < logging.WARNING or said[record.getMessage()] == 1

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
