"""What every recipe does, and the steps that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.graph.census import Nodes, Survey
from featurenet_dist.graph.index import Index
from featurenet_dist.graph.links import Linker, list_length
from featurenet_dist.graph.nearest import Neighbours
from featurenet_dist.rows import Rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.tasks import Arrays, Engine, spans

#: Above this many distinct rows, the default recipe finds neighbours approximately.
MAX_EXACT_NODES = 100_000
#: A new row is unfamiliar if it fits in worse than all but this share of the training rows.
UNFAMILIAR_SHARE = 0.001


class Placement(NamedTuple):
    features: np.ndarray
    #: Which rows are unlike any training row, so that their features are a guess.
    unfamiliar: np.ndarray


@dataclass
class Recipe(ABC):
    """A recipe's state is its parts and its `facts`, so a later process can take it up at any stage."""

    settings: Settings
    #: Parts that the model keeps, and parts that only fitting needs.
    kept: Stage
    work: Stage
    #: What `prepare` found out, as JSON.
    facts: dict[str, Any] = field(default_factory=dict)

    K: ClassVar[int]
    TAU: ClassVar[float]

    @classmethod
    def with_defaults(cls, settings: Settings) -> Settings:
        return settings.replace(k=settings.k or cls.K, tau=cls.TAU if settings.tau is None else settings.tau)

    @classmethod
    def causes(cls, settings: Settings) -> list[Any]:
        """All that decides the parts which `prepare` makes, besides the data."""
        return [settings.recipe, settings.metric, settings.impute, settings.neighbors]

    @classmethod
    def is_approximate(cls, settings: Settings, n_nodes: int) -> bool:
        return settings.neighbors == "approximate"

    @classmethod
    def find_nodes(cls, settings: Settings, rows: Rows, found: Survey) -> Nodes:
        return Nodes.merging(found.hashes, found.unlinked(settings.metric))

    @classmethod
    def points_bytes(cls, facts: dict[str, Any]) -> float:
        """Of the training rows, as the model keeps them."""
        return 0

    @abstractmethod
    def prepare(self, rows: Rows, nodes: Nodes, engine: Engine) -> None:
        """Turn the rows into points that can be compared."""

    @abstractmethod
    def linker(self, nodes: Nodes, work: Stage, engine: Engine) -> Linker:
        """Find the links, keeping them in `work`."""

    def best_matches(self, nodes: Nodes, heaviest_links: np.ndarray) -> np.ndarray:
        """Each node's highest similarity to another."""
        return heaviest_links

    @property
    def k_and_tau(self) -> tuple[int, float]:
        settings = self.with_defaults(self.settings)
        assert settings.k is not None and settings.tau is not None
        return min(settings.k, self.facts["n_nodes"] - 1), settings.tau

    @property
    def dimensions(self) -> int:
        """Of the skip-gram vectors."""
        return self.settings.n_components

    def refine(self, vectors: np.ndarray, graph: Callable[[], sp.csr_array], threads: int) -> np.ndarray:
        """Skip-gram's vectors after any further work on the graph. It runs where they were trained."""
        return vectors

    @property
    def nodes(self) -> Nodes:
        return Nodes(self.work.get("nodes")["of_row"])

    def chosen(self) -> dict[str, Any]:
        """The settings that were left to the recipe, as it filled them in."""
        approximate = self.is_approximate(self.settings, self.facts["n_nodes"])
        return {"neighbors": "approximate" if approximate else "exact"}

    @abstractmethod
    def finish(self, vectors: np.ndarray, nodes: Nodes, threads: int) -> tuple[np.ndarray, Arrays]:
        """The training rows' features, and the arrays with which `place` gives other rows theirs."""

    @abstractmethod
    def place(self, rows: Rows, span: tuple[int, int], output: Arrays) -> Placement:
        """Features for a span of new rows."""

    def part_names(self) -> list[str]:
        """The kept parts that `place` reads."""
        return self.index.part_names()

    @property
    def searches_cells(self) -> bool:
        return bool(self.facts.get("index", {}).get("probes"))

    @cached_property
    def index(self) -> Index:
        return Index(self.kept, **self.facts["index"])

    def list_neighbours(self, queries: Callable[[int], Arrays], n_tasks: int, at_least: int, engine: Engine) -> None:
        """Search the index for each task's `queries`, far enough for K and τ."""
        length = min(max(at_least, list_length(*self.k_and_tau)), self.facts["n_nodes"])
        self.facts |= {"lists": [f"lists{length}", n_tasks]}
        search = partial(_search, self.index, queries, length)
        self.work.fill(f"lists{length}", search, range(n_tasks), engine, "Finding neighbours")

    def lists(self, length: int | None = None) -> Neighbours:
        kind, n_tasks = self.facts["lists"]
        found = [Neighbours(**self.work.get(kind, task)) for task in range(n_tasks)]
        return Neighbours(*(np.concatenate([part[:, :length] for part in parts]) for parts in zip(*found, strict=True)))


def query_spans(n_rows: int, cells: bool) -> list[tuple[int, int]]:
    """Queries for each task. A search by cells needs many at once, so that each cell has enough to fill the lanes."""
    return spans(n_rows, int(np.clip(n_rows // 16, 256, 2**15 if cells else 2**12)))


def _search(index: Index, queries: Callable[[int], Arrays], length: int, task: int) -> Arrays:
    return index.search(queries(task), length)._asdict()
