"""A run: the rows' names, the graph, the features, the model and the record of which stages are finished."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import StoreError
from featurenet_dist.long_columns import LazyNames, are_many, factorize
from featurenet_dist.store import layout
from featurenet_dist.store.arrays import (
    Node,
    Nodes,
    chunk_rows,
    members_of,
    open_group,
    read_array,
    read_node,
    reading,
    separator_of,
)
from featurenet_dist.store.folders import OUR_FILES, Folder, LocalFolder, Location, open_folder
from featurenet_dist.store.frames import (
    NAMES,
    ROW_COLUMNS,
    StoredNames,
    check_lengths,
    has_many_names,
    read_column,
    read_names,
    write_frame,
)
from featurenet_dist.store.layout import element_group, write_element
from featurenet_dist.store.model_parts import ZarrWorkspace
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.tasks import Engine, spans
from featurenet_dist.values import fingerprint

KIND = "run"
ROWS, GRAPH, FEATURES, SUMMARY = "obs", "obsp/connectivities", "obsm/X_featurenet", "uns/featurenet"
STAGES = ("data", "graph", "walk", "train")

Record = dict[str, Any]


class Run:
    """Holds no state but its location and lease, so a pickled copy on another machine sees and writes the same run."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.location = folder.location
        self.work = FolderWorkspace(folder, "work")
        self.model = ZarrWorkspace(folder, "model")

    @property
    def format_version(self) -> int:
        return self._mark()["format_version"]

    @property
    def is_saved_model(self) -> bool:
        """Whether it has a model, but none of the work that led there."""
        return self.record("train") is not None and not self._folder.children("work")

    def record(self, stage: str) -> Record | None:
        """What is known of a finished stage, or None if it is not finished."""
        return self._mark().get("stages", {}).get(stage)

    def update(
        self,
        records: Mapping[str, Record | None],
        *,
        n_rows: int | None = None,
        rows: Mapping[str, Any] | None = None,
        graph: Any = None,
        features: Any = None,
        engine: Engine | None = None,
    ) -> None:
        """Change the run whole or not at all. A record of None marks its stage as unfinished.

        `rows` is as `read_rows` gives it. The `graph` is like a CSR matrix and the `features` like an array; if they
        are values that lie in parts, the `engine`'s workers copy them.
        """
        mark = self._mark()
        nodes: Nodes = {}
        contents, replaced = dict(mark.get("contents", {})), []
        writers: dict[str, tuple[Any, Callable[..., Nodes]]] = {}
        if rows is not None:
            assert n_rows is not None
            check_lengths(n_rows, "rows", rows)
            key = fingerprint(n_rows, {name: _comparable(column, engine) for name, column in rows.items()})
            writers[ROWS] = key, partial(self._write_rows, n_rows, rows)
        if graph is not None:
            writers[GRAPH] = getattr(graph, "key", None), partial(self._write_graph, graph)
        if features is not None:
            writers[FEATURES] = getattr(features, "key", None), partial(self._write_features, features)
        for path, (key, write) in writers.items():
            unchanged = bool(key) and contents.get(path) == key
            if not (unchanged and self._is_whole(path, engine)):
                nodes |= write(self._separator(path, unchanged), engine)
                contents[path] = key
                replaced.append(path)

        stages = {stage: record for stage, record in (mark.get("stages", {}) | dict(records)).items() if record}
        nodes |= self._write_summary(stages)
        version = layout.FORMAT_VERSIONS[KIND]
        layout.publish(self._folder, KIND, nodes, replaced, stages=stages, contents=contents, format_version=version)

    def read_rows(self, lazy: bool = False) -> dict[str, Any]:
        """`names`, `labels`, `groups` and `batch`; each is None if the data had none.

        If `lazy`, very many names stay in the run.
        """
        with self._reading(ROWS, "rows") as obs:
            stored = obs.attrs["column-order"]
            columns = {name: read_column(obs, name) if name in stored else None for name in ROW_COLUMNS}
            if lazy and has_many_names(obs):
                return {"names": StoredNames(self.location, self._rows_table)} | columns
            return {"names": read_names(obs)} | columns

    def _rows_table(self) -> Any:
        with self._reading(ROWS, "rows") as obs:
            return obs

    def read_graph(self) -> sp.csr_array:
        with self._reading(GRAPH, "graph") as graph:
            index_type = np.int32 if graph["data"].shape[0] < 2**31 else np.int64  # SciPy wants one type for both
            indices, indptr = (read_array(graph[name], index_type) for name in ("indices", "indptr"))
            return sp.csr_array((read_array(graph["data"]), indices, indptr), shape=tuple(graph.attrs["shape"]))

    def read_features(self) -> np.ndarray:
        with self._reading(FEATURES, "features") as features:
            return read_array(features)

    def _root(self) -> Node:
        return layout.read_root(self._folder, KIND)

    def _mark(self) -> dict[str, Any]:
        return layout.mark_of(self._root())

    def _arrays(self, path: str) -> Nodes:
        members = _complete(self._root()).items()
        return {name: node for name, node in members if f"{name}/".startswith(f"{path}/") and "shape" in node}

    def _separator(self, path: str, unchanged: bool) -> str:
        """New contents get other chunk names than the old, which thus stay whole until the new ones are published."""
        current = [separator_of(node) for node in self._arrays(path).values() if node["shape"] != [0]]
        if not current:
            return "."
        return current[0] if unchanged else {".": "/", "/": "."}[current[0]]

    def _is_whole(self, path: str, engine: Engine | None) -> bool:
        chunks = []
        for name, node in self._arrays(path).items():
            chunks += [(name, span) for span in spans(node["shape"][0], chunk_rows(node))]
        if engine is None or len(chunks) < 8:
            return all(map(self._can_read, chunks))
        return all(engine.map(self._can_read, chunks, "Checking the run"))

    def _can_read(self, chunk: tuple[str, tuple[int, int]]) -> bool:
        path, span = chunk
        try:
            with self._reading(path, path) as array:
                array[slice(*span)]
        except StoreError:
            return False
        return True

    def _write_rows(self, n: int, rows: Mapping[str, Any], separator: str, engine: Engine | None) -> Nodes:
        columns = {name: rows.get(name) for name in ROW_COLUMNS}
        return write_frame(self._folder, ROWS, n, rows.get("names"), columns, separator, engine)

    def _write_graph(self, graph: Any, separator: str, engine: Engine | None) -> Nodes:
        nodes = {"obsp": element_group("dict"), GRAPH: element_group("csr_matrix", {"shape": list(graph.shape)})}
        for name, dtype in {"data": np.float32, "indices": np.int32, "indptr": np.int64}.items():
            values = getattr(graph, name)
            values = values.astype(dtype, copy=False) if isinstance(values, np.ndarray) else values
            nodes |= write_element(self._folder, f"{GRAPH}/{name}", values, separator, engine)
        return nodes

    def _write_features(self, features: Any, separator: str, engine: Engine | None) -> Nodes:
        return {"obsm": element_group("dict")} | write_element(self._folder, FEATURES, features, separator, engine)

    def _write_summary(self, records: Mapping[str, Record]) -> Nodes:
        """The latest stage's settings, where AnnData shows them. We never read them from there."""
        settings = [records[stage]["settings"] for stage in STAGES if "settings" in records.get(stage, {})]
        text = json.dumps(settings[-1] if settings else {}, default=np.generic.item)
        nodes = {"uns": element_group("dict"), SUMMARY: element_group("dict")}
        nodes |= write_element(self._folder, f"{SUMMARY}/settings", text)
        return nodes | write_element(self._folder, f"{SUMMARY}/format_version", layout.FORMAT_VERSIONS[KIND])

    @contextmanager
    def _reading(self, path: str, noun: str) -> Iterator[Any]:
        root = self._root()
        if path not in _complete(root):
            raise StoreError(f"{self.location} has no {noun} yet. Finish the run with: featurenet embed DATA --run RUN")
        with reading(self.location, path):
            yield open_group(self._folder, "", root)[path]


@contextmanager
def open_run(location: Location) -> Iterator[Run]:
    """Make or reopen a run, and be its only writer until the block ends."""
    with layout.writing(open_folder(location), KIND) as folder:
        yield Run(folder)


@contextmanager
def replacing_run(location: Location) -> Iterator[Run]:
    """A run to fill afresh. An earlier run in a folder stays whole until the block ends, and users' files stay on."""
    folder = open_folder(location)
    if not (isinstance(folder, LocalFolder) and is_run(location)):
        with open_run(location) as run:
            yield run
        return
    with open_run(location):  # which refuses a run that a job is writing
        pass
    with replacing(folder.location) as aside:
        with open_run(aside) as run:
            yield run
        for file in Path(folder.location).rglob("*"):
            if not file.is_dir() and not OUR_FILES.fullmatch(file.relative_to(folder.location).as_posix()):
                kept = aside / file.relative_to(folder.location)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, kept, follow_symlinks=False)


def read_run(location: Location) -> Run:
    """Open a run without taking its lease or changing anything."""
    folder = open_folder(location)
    layout.read_root(folder, KIND)
    return Run(folder)


def is_run(location: Location) -> bool:
    """Whether a run is there, finished or not, and of any format version."""
    return layout.mark_of(read_node(open_folder(location))).get("kind") == KIND


def _comparable(column: Any, engine: Engine | None) -> Any:
    """Something small or numeric that differs for different names or labels."""
    if column is None:
        return None
    if isinstance(column, LazyNames):
        return column.survey(engine).digest
    values = np.asarray(column)
    if values.dtype.kind in "biuf" or not are_many(len(values)):
        return values
    distinct, codes = factorize(values)
    return repr(distinct), codes


def _complete(root: Node) -> Nodes:
    """The run's members, without the stand-in for `obs`."""
    return {path: node for path, node in members_of(root).items() if path != "obs" or NAMES in node["attributes"]}
