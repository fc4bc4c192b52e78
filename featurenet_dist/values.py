"""What the steps of a fit return: frozen values, which one routine names, saves and loads."""

import hashlib
import json
import math
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from importlib import import_module
from typing import Any, ClassVar, TypeVar

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import StoreError
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Arrays, MemoryWorkspace, Workspace

V = TypeVar("V", bound="Value")


@dataclass(frozen=True)
class Value:
    """Subclasses are frozen dataclasses of arrays, plain values, `Parts`, other values, and tuples or dicts of these.

    A saved model names its values' classes and fields, so renaming one needs a migration. A new field needs a default.
    """

    #: Set by the job, and derived from all that decided the value. `dataclasses.replace` clears it.
    key: str = field(default="", init=False, repr=False, compare=False)

    subclasses: ClassVar[dict[str, type["Value"]]] = {}

    def __init_subclass__(cls) -> None:
        known = Value.subclasses.get(cls.__name__, cls)
        if known.__module__ != cls.__module__:
            raise TypeError(f"{known.__module__} already has a value called {cls.__name__}.")
        Value.subclasses[cls.__name__] = cls


@dataclass(frozen=True)
class Parts:
    """Results that tasks keep in a workspace, a few arrays for each task. They are read one at a time."""

    workspace: Workspace
    folder: str
    count: int = 0
    nbytes: int = 0
    #: For each array's name, its length in each part.
    lengths: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def sketch(cls, nbytes: float, count: int = 1, **total_lengths: int) -> "Parts":
        """Stands for parts that a planned step would make."""
        lengths = {name: (length,) for name, length in total_lengths.items()}
        return cls(MemoryWorkspace(), "sketch", count, int(nbytes), lengths)

    def name(self, item: Any) -> str:
        return f"{self.folder}/{'-'.join(map(str, item)) if isinstance(item, tuple) else item}"

    def __getitem__(self, item: Any) -> Arrays:
        return self.workspace.get(self.name(item))

    def __iter__(self) -> Iterator[Arrays]:
        return (self[number] for number in range(self.count))

    def has(self, item: Any) -> bool:
        return self.workspace.has(self.name(item))

    def put(self, item: Any, arrays: Arrays) -> None:
        self.workspace.put(self.name(item), arrays)

    def bounds(self, name: str) -> np.ndarray:
        """Where each part's array of this name starts, were they joined, and where the last ends."""
        return np.cumsum([0, *self.lengths[name]], dtype=np.int64)

    def copied_to(self, workspace: Workspace) -> "Parts":
        copy = replace(self, workspace=workspace)
        for number in range(self.count):
            if not copy.has(number):
                copy.put(number, self[number])
        return copy


@dataclass(frozen=True)
class Partitioned(Value):
    """An array whose rows lie in many parts. A slice reads only the parts that it touches."""

    parts: Parts
    name: str
    row_shape: tuple[int, ...] = ()
    dtype: str = "float32"

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.parts.lengths[self.name]), *self.row_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        bounds = self.parts.bounds(self.name)
        joined = np.empty((stop - start, *self.row_shape), self.dtype)
        for number in np.flatnonzero((bounds[:-1] < stop) & (bounds[1:] > start)).tolist():
            first, last = max(start, bounds[number]), min(stop, bounds[number + 1])
            joined[first - start : last - start] = self.part(number)[first - bounds[number] : last - bounds[number]]
        return joined

    def take(self, wanted: np.ndarray) -> np.ndarray:
        """The `wanted` rows, which ascend."""
        taken, bounds = np.empty((len(wanted), *self.row_shape), self.dtype), self.parts.bounds(self.name)
        cuts = np.searchsorted(wanted, bounds)
        for number in np.flatnonzero(np.diff(cuts)).tolist():
            here = slice(cuts[number], cuts[number + 1])
            taken[here] = self.part(number)[wanted[here] - bounds[number]]
        return taken

    def part(self, number: int) -> np.ndarray:
        return self.parts[number][self.name]

    def gather(self) -> np.ndarray:
        """All rows, in this process."""
        return self[:]


def sketch(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    """Stands for an array that a planned step would make. It has the shape, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def sketch_csr(shape: tuple[int, int], nnz: int, dtype: Any = np.float32) -> sp.csr_array:
    matrix = sp.csr_array(shape)
    matrix.data, matrix.indices = sketch(nnz, dtype=dtype), sketch(nnz, dtype=np.int32)
    matrix.indptr[-1] = min(nnz, np.iinfo(matrix.indptr.dtype).max)
    return matrix


def with_key(value: V, key: str) -> V:
    keyed = replace(value)
    object.__setattr__(keyed, "key", key)
    return keyed


def fingerprint(*inputs: Any) -> str:
    """A short name that differs for different `inputs`. Whatever has a key is known by it, and is not read."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_identity).encode()).hexdigest()[:20]


def _identity(item: Any) -> Any:
    if getattr(item, "key", ""):
        return item.key
    if isinstance(item, Parts):
        return item.folder
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, np.ndarray):
        if item.dtype.kind not in "biuf":
            return repr(item.tolist())
        return [item.dtype.str, item.shape, hashlib.sha256(np.ascontiguousarray(item).data).hexdigest()]
    if sp.issparse(item):
        return [item.shape, item.data, item.indices, item.indptr]
    if is_dataclass(item):
        return [type(item).__name__, {member.name: getattr(item, member.name) for member in fields(item)}]
    raise TypeError(f"A step cannot take a {type(item).__name__}, since nothing would tell when it has changed.")


def leaves(item: Any) -> Iterator[Any]:
    """The arrays, parts and plain values within a value."""
    if isinstance(item, Value):
        item = tuple(_members(item).values())
    elif isinstance(item, Mapping):
        item = tuple(item.values())
    elif sp.issparse(item):
        item = (item.data, item.indices, item.indptr)
    if isinstance(item, tuple | list):
        for member in item:
            yield from leaves(member)
    else:
        yield item


def parts_of(value: Value) -> list[Parts]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Parts)]


def with_parts(item: Any, change: Callable[[Parts], Parts]) -> Any:
    """A value with each of its `Parts` changed, as when they move to another workspace."""
    if isinstance(item, Parts):
        return change(item)
    if isinstance(item, Value):
        members = {name: with_parts(member, change) for name, member in _members(item).items()}
        return with_key(replace(item, **members), item.key)
    if isinstance(item, tuple):
        return tuple(with_parts(member, change) for member in item)
    return item


def in_memory(value: V, most_bytes: float = math.inf) -> V:
    """A value that no longer reads a run, but for any parts that are larger than `most_bytes`."""

    def loaded(parts: Parts) -> Parts:
        if isinstance(parts.workspace, MemoryWorkspace) or parts.nbytes > most_bytes:
            return parts
        return parts.copied_to(MemoryWorkspace())

    return with_parts(value, loaded)


def save_value(workspace: Workspace, name: str, value: Value) -> None:
    """Keep a value as one part, with its structure as JSON. Its `Parts` must be in the same workspace."""
    arrays: dict[str, np.ndarray] = {}
    structure = json.dumps(_encoded(value, "value", arrays)).encode()
    workspace.put(name, arrays | {"structure": np.frombuffer(structure, np.uint8)})


def load_value(workspace: Workspace, name: str) -> Any:
    arrays = workspace.get(name)
    return _decoded(json.loads(arrays["structure"].tobytes()), arrays, workspace)


def _members(value: Value) -> dict[str, Any]:
    return {member.name: getattr(value, member.name) for member in fields(value) if member.init}


def _encoded(item: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for `item`. Its numeric arrays go into `arrays`, under their paths."""

    def each(members: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _encoded(member, f"{path}.{name}", arrays) for name, member in members.items()}

    if isinstance(item, np.generic):
        return item.item()
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, Value):
        return {"is": "value", "class": type(item).__name__, "key": item.key, "fields": each(_members(item))}
    if isinstance(item, np.ndarray) and item.dtype.kind in "biuf":
        arrays[path] = item
        return {"is": "array", "path": path}
    if isinstance(item, np.ndarray) and item.ndim == 1:
        return {"is": "objects", "dtype": item.dtype.str, "items": _encoded(item.tolist(), path, arrays)}
    if isinstance(item, Parts):
        sizes = {"count": item.count, "nbytes": item.nbytes, "lengths": dict(item.lengths)}
        return {"is": "parts", "folder": item.folder} | sizes
    if isinstance(item, sp.csr_array):
        members = each({"data": item.data, "indices": item.indices, "indptr": item.indptr})
        return {"is": "csr", "shape": _encoded(item.shape, path, arrays), "fields": members}
    if isinstance(item, Settings):
        return {"is": "settings", "fields": item.algorithm()}
    if isinstance(item, dict):
        return {"is": "dict", "fields": each(item)}
    if type(item) in (tuple, list):
        return [_encoded(member, f"{path}.{number}", arrays) for number, member in enumerate(item)]
    raise TypeError(f"{path} is a {type(item).__name__}, which a value cannot hold.")


def _decoded(node: Any, arrays: Arrays, workspace: Workspace) -> Any:
    if isinstance(node, list):
        return tuple(_decoded(member, arrays, workspace) for member in node)
    if not isinstance(node, dict):
        return node
    members = {name: _decoded(member, arrays, workspace) for name, member in node.get("fields", {}).items()}
    match node["is"]:
        case "value":
            return with_key(_value_class(node["class"])(**members), node["key"])
        case "array":
            return arrays[node["path"]]
        case "objects":
            return np.array(node["items"], node["dtype"])
        case "parts":
            lengths = {name: tuple(lengths) for name, lengths in node["lengths"].items()}
            return Parts(workspace, node["folder"], node["count"], node["nbytes"], lengths)
        case "csr":
            return sp.csr_array((members["data"], members["indices"], members["indptr"]), shape=tuple(node["shape"]))
        case "settings":
            return Settings(**members)
        case _:
            return members


def _value_class(name: str) -> type[Value]:
    """A stored name only chooses among our classes: nothing that a file names is imported or run."""
    if name not in Value.subclasses:
        steps = import_module("featurenet_dist.steps")
        for module in pkgutil.walk_packages(steps.__path__, f"{steps.__name__}."):
            import_module(module.name)
    if name not in Value.subclasses:
        raise StoreError(f"This model holds a {name}, which this version of FeatureNet does not know. Upgrade it.")
    return Value.subclasses[name]
