"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class FeatureNetError(Exception):
    """The message names the cause and the remedy."""


class InputError(FeatureNetError, ValueError):
    """The data or a setting cannot be used."""


class BudgetError(FeatureNetError, MemoryError):
    """The job would not fit in the memory that it may use."""


class StoreError(FeatureNetError):
    """A run or model is missing, damaged, in use, or made for something else."""


class ClusterError(FeatureNetError):
    """A cluster cannot be reached or used."""


class MissingExtraError(FeatureNetError, ImportError):
    """An optional library is not installed."""


class DataWarning(UserWarning):
    """Some rows are constant, or unlike any training row."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}. Install it with: pip install 'featurenet-dist[{extra}]'"
        ) from error


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to follow the news that `word` is unknown."""
    names = list(known)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
