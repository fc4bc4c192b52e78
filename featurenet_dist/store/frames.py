"""Names and labels, as AnnData's `obs` and `var` tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.long_columns import LazyNames, are_many, factorize
from featurenet_dist.store.arrays import Nodes, read_array, reading
from featurenet_dist.store.folders import Folder
from featurenet_dist.store.layout import element_group, write_element
from featurenet_dist.tasks import Engine

ROW_COLUMNS = ("labels", "groups", "batch")
#: The table's attribute that says where its names are: `_index`, `name`, or None if there are none.
NAMES = "featurenet-names"
TEXT = np.dtypes.StringDType()


def check_lengths(n: int, noun: str, columns: Mapping[str, Any]) -> None:
    for name, values in columns.items():
        if values is not None and len(values) != n:
            raise InputError(f"There are {n} {noun} but {len(values)} {name}. Give one for each.")


@dataclass(frozen=True)
class _Texts:
    """Lazy names, or else the rows' numbers, made a slice at a time."""

    shape: tuple[int]
    names: LazyNames | None = None
    dtype = TEXT

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.names is None:
            return np.arange(*rows.indices(self.shape[0])).astype(TEXT)
        return np.array(self.names[rows], TEXT)


class StoredNames(LazyNames):
    """The table is opened for each read, since a run may store it afresh in the meantime."""

    def __init__(self, location: str, open_table: Callable[[], Any]) -> None:
        self._location, self._open_table = location, open_table
        super().__init__(_names_array(open_table()).shape[0])

    def read(self, start: int, stop: int) -> list[str]:
        with reading(self._location, "the rows' names"):
            return [str(name) for name in _names_array(self._open_table())[start:stop].tolist()]


def write_frame(
    folder: Folder,
    path: str,
    n: int,
    names: Any,
    columns: Mapping[str, Any],
    separator: str = ".",
    engine: Engine | None = None,
) -> Nodes:
    """Store a table of `n` rows. Columns that are None are left out."""
    present = {name: values for name, values in columns.items() if values is not None}
    texts: Any = None
    where = None
    if names is not None:
        if isinstance(names, LazyNames):
            texts, all_distinct = _Texts((n,), names), names.survey(engine).all_distinct
        else:
            listed = [str(name) for name in names]
            texts, all_distinct = np.array(listed, TEXT), len(set(listed)) == n
        where = "_index" if all_distinct else "name"  # AnnData wants a unique index
    order = [*(["name"] if where == "name" else []), *present]
    nodes = {path: element_group("dataframe", {"_index": "_index", "column-order": order, NAMES: where})}
    if where is not None:
        nodes |= write_element(
            folder, f"{path}/{where}", texts, separator, engine if isinstance(texts, _Texts) else None
        )
    if where != "_index":
        nodes |= write_element(folder, f"{path}/_index", _Texts((n,)), separator, engine)
    for name, values in present.items():
        nodes |= _write_column(folder, f"{path}/{name}", values, separator)
    return nodes


def read_names(frame: Any) -> list[str] | None:
    where = frame.attrs.get(NAMES, frame.attrs["_index"])
    return None if where is None else [str(name) for name in read_column(frame, where).tolist()]


def has_many_names(frame: Any) -> bool:
    names = _names_array(frame)
    return hasattr(names, "shape") and are_many(names.shape[0])


def _names_array(frame: Any) -> Any:
    where = frame.attrs.get(NAMES, frame.attrs["_index"])
    element = None if where is None else frame[where]
    if element is not None and element.attrs.get("encoding-type") == "nullable-string-array":
        return element["values"]
    return element


def read_column(frame: Any, name: str) -> np.ndarray:
    """A column in any of AnnData's encodings. Text, and anything with gaps, comes as objects, with None for a gap."""
    element = frame[name]
    kind = element.attrs.get("encoding-type", "")
    if kind == "categorical":
        codes = read_array(element["codes"])
        categories = read_column(element, "categories")
        if categories.dtype != object and (codes >= 0).all():
            return categories[codes]
        return np.append(categories.astype(object), np.array([None]))[codes]  # a gap has the code -1
    if kind.startswith("nullable-"):
        values, gaps = read_array(element["values"]), read_array(element["mask"])
        return np.where(gaps, np.array(None), values.astype(object)) if gaps.any() else values
    return read_array(element)


def _write_column(folder: Folder, path: str, values: Any, separator: str) -> Nodes:
    if np.asarray(values).dtype.kind in "biuf":
        return write_element(folder, path, np.asarray(values), separator)
    items, places = factorize(values if isinstance(values, np.ndarray) else np.asarray(values, object))
    distinct = [item for item in items if not _is_gap(item)]
    numeric = bool(distinct) and all(isinstance(item, Real | np.bool_) for item in distinct)
    categories, order = np.unique(
        np.array(distinct) if numeric else np.array([str(item) for item in distinct], TEXT), return_inverse=True
    )
    code_of = dict(zip(distinct, order.tolist(), strict=True))
    codes = np.array([code_of.get(item, -1) for item in items], np.int32)[places]
    return (
        {path: element_group("categorical", {"ordered": False})}
        | write_element(folder, f"{path}/categories", categories, separator)
        | write_element(folder, f"{path}/codes", codes, separator)
    )


def _is_gap(item: Any) -> bool:
    return item is None or (isinstance(item, float | np.floating) and np.isnan(item))
