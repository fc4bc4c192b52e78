"""AnnData's .h5ad files, zarr arrays and groups, and finished runs."""

import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.io import backed
from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import ANNOTATIONS, Dataset
from featurenet_dist.io.feature_types import keep_one_type
from featurenet_dist.io.limits import check_bytes, check_shape, max_bytes
from featurenet_dist.io.marks import feature_names
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.roles.headings import is_individual
from featurenet_dist.io.stream import Stream, as_block, row_ranges
from featurenet_dist.long_columns import are_many

FEATURES_KEY = "X_featurenet"
USUAL_FIELDS = {role: [HEADINGS[role], role] for role in ANNOTATIONS} | {"target": [HEADINGS["target"]]}
USUAL_H5AD_FIELDS = USUAL_FIELDS | {"row_names": ["featurenet_name"]}


def is_zarr(path: Path) -> bool:
    markers = ("zarr.json", ".zarray", ".zgroup")
    return path.is_dir() and (path.suffix.lower() == ".zarr" or any((path / name).exists() for name in markers))


def read_zarr(request: Request) -> Dataset:
    from featurenet_dist.store.matrix import ZarrRows, other_matrices, read_annotations, read_element, read_headings
    from featurenet_dist.store.run import is_run

    if is_run(request.location):
        return _read_run(request)
    options, location = request.options, request.location
    path = options.matrix if options.matrix not in (None, "X") else None
    if path and "/" not in path and (others := other_matrices(location)):
        path = others[request.choose_matrix(others)]
    rows = ZarrRows(f"{location}/{path}" if path else location)
    check_shape(rows.shape, location)
    needed = [*options.named_columns(), *HEADINGS.values(), *ANNOTATIONS]
    found = read_annotations(location, needed if are_many(len(rows)) else None, request.is_brief)
    dataset = Dataset(rows, found["row_names"])
    if path == f"obsm/{FEATURES_KEY}":
        dataset.column_names = feature_names(rows.shape[1], bool(read_element(location, "uns/featurenet/supervised")))
    elif not (path or "").startswith("obsm/"):
        owner = f"{location}/raw" if path in ("raw", "raw/X") else location
        names = found["column_names"] if owner == location else read_headings(owner)[0]
        dataset.column_names = names if len(names or ()) == rows.shape[1] else None
        if dataset.column_names and (types := read_element(owner, "var/feature_types")) is not None:
            keep_one_type(dataset, list(map(str, types)), request)
    # Our own groups hold each annotation under its plain name, and users may call it as in a table.
    fields = {HEADINGS[role]: found[role] for role in ANNOTATIONS if found[role] is not None} | found["obs"]
    request.take_fields(dataset, [*found["obs_columns"], *fields], fields.__getitem__, USUAL_FIELDS)
    dataset.add_to_sheet({name: values for name, values in found["obs"].items() if name != "name"})
    return dataset


def _read_run(request: Request) -> Dataset:
    from featurenet_dist.store.run import read_run

    run = read_run(request.location)
    if (record := run.record("train")) is None:
        raise InputError(f"{request.location} is a run that has no features yet. Finish it with `featurenet embed`.")
    features, rows = run.read_features(), run.read_rows()
    names = feature_names(features.shape[1], record.get("supervised", False))
    dataset = Dataset(features, rows["names"], names, notes=["a run's features"])
    fields = {name: rows[role] for role in ANNOTATIONS if rows[role] is not None for name in USUAL_FIELDS[role]}
    request.take_fields(dataset, fields, fields.__getitem__, USUAL_FIELDS)
    return dataset


def read_h5ad(request: Request) -> Dataset:
    anndata, h5py = (import_extra(module, "hdf5", "An .h5ad file") for module in ("anndata", "h5py"))
    if request.options.matrix:
        request = request.with_options(matrix=re.sub("^(layers|obsm)/|(?<=^raw)/X$", "", request.options.matrix))
    sizes: dict[str, int] = {}
    with h5py.File(request.path) as file:
        if request.lazy and (lazy := _read_backed(file, request, anndata.io.read_elem)):
            return lazy
        file.visititems(lambda name, item: sizes.update({name: getattr(item, "nbytes", 0)}))

    def n_bytes(*folders: str) -> int:
        return sum(size for name, size in sizes.items() if f"{name}/".startswith(tuple(f"{f}/" for f in folders)))

    # AnnData leaves these two on disk, and loads the rest.
    on_disk = {"X": n_bytes("X"), "raw": n_bytes("raw/X", "raw.X")}
    check_bytes(sum(sizes.values()) - sum(on_disk.values()), request.path)
    with warnings.catch_warnings(action="ignore"):  # about older layouts, and names that repeat
        data = anndata.read_h5ad(request.path, backed="r")
    found = [name for name, size in on_disk.items() if size] + [*filter(None, data.layers), *data.obsm]
    chosen = request.choose_matrix(found, ["X", FEATURES_KEY])
    X: Any
    if chosen in data.obsm:
        X, names = as_block(data.obsm[chosen]), None
        if chosen == FEATURES_KEY:
            names = feature_names(X.shape[1], bool(data.uns.get("featurenet", {}).get("supervised")))
    else:
        owner = data.raw if chosen == "raw" else data
        X, names = owner.X if chosen in on_disk else data.layers[chosen], list(map(str, owner.var_names))
    check_shape(X.shape, request.path)
    if getattr(X, "format", "") == "csc" and chosen in on_disk:  # which cannot be read by rows
        check_bytes(2 * on_disk[chosen], request.path)
        X = as_block(X.to_memory())
    elif chosen in on_disk:
        spans = row_ranges(X.shape[0], on_disk[chosen] // 8)
        X = Stream(_blocks(data, X, spans), X.shape[1], on_disk[chosen])
    else:
        X = as_block(X)
    dataset = Dataset(X, list(map(str, data.obs_names)), names)
    _annotate(dataset, request, chosen, found, {} if chosen in data.obsm else owner.var, data.obs.__getitem__, data.obs)
    return dataset


def _read_backed(file: Any, request: Request, read: Callable[[Any], Any]) -> Dataset | None:
    """A large matrix, left in the file. None if it is small, or if only AnnData can read it."""
    members = {name: path for name, path in {"X": "X", "raw": "raw/X"}.items() if path in file}
    members |= {name: f"{slot}/{name}" for slot in ("layers", "obsm") for name in file.get(slot, ())}
    obs = file.get("obs")
    if not members or obs is None or obs.attrs.get("encoding-version") != "0.2.0":
        return None
    chosen = request.choose_matrix(members, ["X", FEATURES_KEY])
    member, index = members[chosen], obs[obs.attrs["_index"]]
    if not (backed.is_read_by_rows(file[member]) and backed.holds_plain_names(index)):
        return None
    rows = backed.BackedRows(request.path, member)
    if not are_many(len(rows)) and rows.n_stored * (rows.dtype.itemsize + 4 * rows.sparse) <= max_bytes():
        return None
    check_shape(rows.shape, request.path)
    row_names = backed.BackedNames(request.path, index)
    is_brief = request.is_brief and are_many(len(rows))
    dataset, var = Dataset(rows, row_names if is_brief else list(row_names)), {}
    if not member.startswith("obsm/"):
        var = read(file["raw/var" if chosen == "raw" else "var"])
        dataset.column_names = list(map(str, var.index))
    elif chosen == FEATURES_KEY:
        mark = "uns/featurenet/supervised"
        dataset.column_names = feature_names(rows.shape[1], mark in file and bool(read(file[mark])))
    fields = list(obs.attrs["column-order"])
    described = list(filter(is_individual, fields)) if is_brief else None
    _annotate(dataset, request, chosen, members, var, lambda name: read(obs[name]), fields, described)
    return dataset


def _annotate(
    dataset: Dataset,
    request: Request,
    chosen: str,
    matrices: Iterable[str],
    var: Any,
    obs: Callable[[str], Any],
    fields: Iterable[str],
    described: Iterable[str] | None = None,
) -> None:
    """Follow an .h5ad file's `var`, and the `fields` of its `obs`, of which all or the `described` join the sheet."""
    if others := [name for name in matrices if name != chosen]:
        dataset.notes.append(f"matrix {chosen!r} (--matrix can choose {listed(others)})")
    if "feature_types" in var:
        keep_one_type(dataset, list(map(str, var["feature_types"])), request)
    request.take_fields(dataset, list(fields), lambda name: backed.cells_of(obs(name)), USUAL_H5AD_FIELDS)
    for name in fields if described is None else described:
        if name != "featurenet_name":
            dataset.add_to_sheet({name: backed.cells_of(obs(name))})


def _blocks(data: Any, X: Any, spans: Any) -> Any:
    try:
        for start, stop in spans:
            block = as_block(X[start:stop])
            if hasattr(block, "check_format"):
                block.check_format()
            yield block
    finally:
        data.file.close()


def write_h5ad(path: Path, export: Dataset) -> None:
    anndata = import_extra("anndata", "hdf5", "An .h5ad file")
    import pandas as pd

    names = list(export.row_names or ())
    is_index = len(set(names)) == len(export.X)  # AnnData wants each name once
    obs = pd.DataFrame(index=pd.Index(names if is_index else list(map(str, range(len(export.X)))), dtype=object))
    columns = {HEADINGS[role]: getattr(export, role) for role in ANNOTATIONS}
    for heading, values in (columns | {"featurenet_name": None if is_index else names or None}).items():
        if values is not None:
            obs[heading] = pd.Categorical(list(values))
    if export.target is not None:
        obs[HEADINGS["target"]] = export.target
    data = anndata.AnnData(
        obs=obs, obsm={FEATURES_KEY: export.X}, uns={"featurenet": {"supervised": export.supervised}}
    )
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad(path)
