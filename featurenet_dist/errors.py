"""Errors that a user can act on. The command line prints them without a traceback."""

import json
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from urllib.parse import urlsplit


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
        raise MissingExtraError(f"{purpose} needs {module}. Install it with: {install_command(extra)}") from error


def require_library(module: str, purpose: str, lacking_on: str, remedy: str) -> None:
    """Check for a dependency that is left out of the install on the platforms that it has no build for."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{purpose} needs {module}, which is not installed. It has no build for {lacking_on}. {remedy}"
        )


def install_command(extra: str) -> str:
    """Install an extra from where this copy came from. On PyPI, the bare name is not ours."""
    from importlib.metadata import distributions  # these two are slow to import
    from urllib.request import url2pathname

    recorded = [found.read_text("direct_url.json") for found in distributions(name="featurenet-dist")]
    if not recorded or not recorded[0]:
        return f'pip install ".[{extra}]" in a clone of FeatureNet'
    origin = json.loads(recorded[0])  # pip and uv write this, as PEP 610 says
    url = origin["url"]
    if "vcs_info" in origin:
        url = f"{origin['vcs_info']['vcs']}+{url}@{origin['vcs_info']['commit_id']}"
    elif url.startswith("file:"):
        editable = "--editable " if origin.get("dir_info", {}).get("editable") else ""
        return f'pip install {editable}"{url2pathname(urlsplit(url).path)}[{extra}]"'
    return f'pip install "featurenet-dist[{extra}] @ {url}"'


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to follow the news that `word` is unknown."""
    names = list(known)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
