"""One stage's folder of parts in a workspace."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from featurenet_dist.tasks import Arrays, Engine, Item, Workspace


def fingerprint(*causes: Any) -> str:
    """A short name for whatever follows from `causes`."""
    return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Stage:
    """The folder's name holds a fingerprint of all that decides its parts, so a part that exists is the right one."""

    workspace: Workspace
    folder: str

    def name(self, kind: str, item: Any = 0) -> str:
        return f"{self.folder}/{kind}/{'-'.join(map(str, item)) if isinstance(item, tuple) else item}"

    def get(self, kind: str, item: Any = 0) -> Arrays:
        return self.workspace.get(self.name(kind, item))

    def has(self, kind: str, item: Any = 0) -> bool:
        return self.workspace.has(self.name(kind, item))

    def put(self, kind: str, arrays: Arrays, item: Any = 0) -> None:
        self.workspace.put(self.name(kind, item), arrays)

    def once(self, kind: str, make: Callable[[], Arrays]) -> Arrays:
        """A part that this process makes, unless an earlier attempt has left it."""
        if self.has(kind):
            return self.get(kind)
        arrays = make()
        self.put(kind, arrays)
        return arrays

    def drop(self, kind: str) -> None:
        self.workspace.drop(f"{self.folder}/{kind}")

    def fill(
        self, kind: str, make: Callable[[Item], Arrays], items: Sequence[Item], engine: Engine, label: str
    ) -> None:
        """Keep `make(item)` for each item that an earlier attempt has not left."""
        engine.map(partial(self._make_if_missing, kind, make), items, label)

    def _make_if_missing(self, kind: str, make: Callable[[Item], Arrays], item: Item) -> None:
        if not self.has(kind, item):
            self.put(kind, make(item), item)
