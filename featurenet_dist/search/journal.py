"""A search's folder, and the record of finished embeddings from which it resumes."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist import __version__
from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.pipeline import data_digest
from featurenet_dist.progress import log
from featurenet_dist.search.nested import Judge, Outcome
from featurenet_dist.search.space import Space
from featurenet_dist.settings import Settings
from featurenet_dist.store.folders import open_folder
from featurenet_dist.store.lease import leased

FORMAT = 2
IDENTITY, OUTCOMES = "search.json", "outcomes.jsonl"


class Journal:
    """One line for each embedding. A failure is not read back, so that the next attempt tries it again."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.outcomes: dict[str, Outcome] = {}
        self._path = folder / OUTCOMES
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            with suppress(ValueError, TypeError):  # a kill can cut a line short
                key, fields = json.loads(line)
                if not (outcome := Outcome(**fields)).error:
                    self.outcomes[key] = outcome
        self.n_resumed = len(self.outcomes)

    def add(self, outcomes: Mapping[str, Outcome]) -> None:
        with self._path.open("a") as file:
            # Starting with the line break keeps a line apart from one that was cut short.
            file.write("".join(f"\n{json.dumps([key, asdict(outcome)])}" for key, outcome in outcomes.items()))
        self.outcomes.update(outcomes)


def identify(X: Any, judge: Judge, space: Space) -> dict[str, Any]:
    """Everything that decides an outcome. The budget and the resources do not."""
    design = judge.design
    groups = design.folds if design.groups is None else design.groups
    rows = np.stack([design.outcome, design.folds, groups]).astype("<f8")
    return {
        "format": FORMAT,
        "version of featurenet": __version__,
        "data": data_digest(X),
        **space.settings.algorithm(),
        **{name: list(values) for name, values in (space.axes | {"C": space.C}).items()},
        "labels, groups or folds": hashlib.sha256(rows.tobytes()).hexdigest(),
        "scoring": judge.criterion,
        "whether it is a grid": not judge.cautious,
        "whether a scheduler or a search algorithm is given": len(judge.views) == 1,
    }


@contextmanager
def open_journal(location: str | Path, identity: Mapping[str, Any]) -> Iterator[Journal]:
    """Hold the folder for this search alone. It must be new, empty, or left by the same search."""
    if "://" in str(location):
        raise InputError(f"A search is kept in a folder on this machine, not at {location}. Give --run a path.")
    folder = Path(location).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / IDENTITY).exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise StoreError(f"{location} holds other files. Give --run a new or empty folder.")
    with leased(open_folder(folder)):
        _set_aside_older_format(folder, identity)
        if (folder / IDENTITY).exists():
            _check_same(location, folder / IDENTITY, identity)
        else:
            with replacing(folder / IDENTITY) as temporary:
                temporary.write_text(json.dumps(identity, indent=2))
        yield Journal(folder)


def _set_aside_older_format(folder: Path, identity: Mapping[str, Any]) -> None:
    """Its outcomes lack what is now needed to choose, so a search of the same data starts again beside them."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        stored = json.loads((folder / IDENTITY).read_bytes())
        if stored["format"] < FORMAT and stored["data"] == identity["data"]:
            earlier = [path for path in folder.iterdir() if not path.name.startswith(".")]
            aside = folder / f"format-{stored['format']}"
            aside.mkdir()
            for path in earlier:
                path.rename(aside / path.name)
            log.warning("An earlier version made this search, so it starts again. Its files are now in %s.", aside)


def _check_same(location: str | Path, path: Path, identity: Mapping[str, Any]) -> None:
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise StoreError(f"{path} is damaged. Give --run a new folder.") from error
    stored = Settings().algorithm() | stored  # a setting that is newer than the search had its default
    if changed := [name for name, value in identity.items() if stored.get(name) != value]:
        raise StoreError(
            f"{location} holds a search that differs in: {'; '.join(changed)}. "
            "Repeat its command to resume it, or give --run a new folder."
        )
