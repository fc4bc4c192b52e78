"""Printing that works in any locale, and the messages that `--quiet` hides."""

import codecs
import io
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from featurenet_dist.progress import each_warning_once, log

#: For the signs in our own text. What else a terminal lacks, as in a user's names, is printed as an escape.
PLAIN_SPELLINGS = {"×": "x", "±": "+/-", "…": "...", "–": "-", "−": "-", "²": "2", "τ": "tau", "≤": "<=", "≥": ">="}


def _spell_plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    letters = error.object[error.start : error.end]
    plain = "".join(PLAIN_SPELLINGS.get(letter, letter) for letter in letters)
    return plain.encode("ascii", "backslashreplace").decode(), error.end


def print_in_any_locale() -> None:
    codecs.register_error("featurenet_plain", _spell_plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="featurenet_plain")


@contextmanager
def messages(quiet: bool) -> Iterator[None]:
    """Send warnings to stderr, and progress too unless `quiet`."""
    handler, level, propagate = logging.StreamHandler(sys.stderr), log.level, log.propagate
    if quiet:
        handler.addFilter(lambda record: not hasattr(record, "is_progress"))
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings(), each_warning_once():
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)  # without a line of source
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
