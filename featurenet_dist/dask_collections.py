"""Dask arrays and data frames: fitted block by block where they lie, and transformed lazily."""

import copy
import pickle
import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import VALUES_PER_READ, rows_holding
from featurenet_dist.job import keep_part, with_sizes
from featurenet_dist.rows import Rows, as_rows
from featurenet_dist.staged import RowParts, StagedRows, block_part
from featurenet_dist.tasks import spans
from featurenet_dist.values import Parts

Estimator = TypeVar("Estimator", bound=type)

#: Dask warns of a graph over 10 MB, so a larger model is sent to the cluster ahead of it.
LARGEST_INLINE_MODEL = 5 * 10**6
#: What a fitted estimator holds for each training row, which no block needs.
FOR_EACH_ROW = ("embedding_", "graph_", "_provenance")


def is_collection(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def can_be_sliced(X: Any) -> bool:
    """Whether a collection is a dense array that knows its chunks' sizes, so that rows can be asked of it."""
    return hasattr(X, "chunks") and isinstance(X._meta, np.ndarray) and not np.isnan(X.shape).any()


def staged_collection(X: Any, parts: Parts, client: Any = None, threads: int = 1) -> StagedRows:
    """Compute each block once and keep it as parts: on the `client`'s workers, or else a few at a time here."""
    import dask

    blocks = list(enumerate(np.ravel(_in_whole_rows(X).to_delayed())))
    if client is not None:
        keep, packed = dask.delayed(_keep_on_worker, name="Reading_rows"), pickle.dumps(parts)
        kept = client.compute([keep(packed, number, block) for number, block in blocks], sync=True)
    else:
        kept = []
        for start, stop in spans(len(blocks), threads):
            computed = dask.compute(*(block for _, block in blocks[start:stop]))
            kept += [_keep_block(parts, start + offset, block) for offset, block in enumerate(computed)]
    pieces = [piece for of_block in kept for piece in of_block]
    if not pieces:
        raise InputError("The Dask collection has no rows.")
    items, sizes, kinds = zip(*pieces, strict=True)
    if len({(width, sparse) for width, sparse, _ in kinds}) > 1:
        raise InputError("The Dask collection's blocks differ in their columns, or in being sparse. Make them alike.")
    dtype = np.result_type(*{dtype for _, _, dtype in kinds})
    width, sparse, _ = kinds[0]
    return StagedRows(RowParts(with_sizes(parts, sizes), width, sparse, dtype.name), items)


def _keep_on_worker(packed_parts: bytes, number: int, block: Any) -> list[tuple]:
    """A workspace finds its worker as it is unpickled, which must therefore happen within the task."""
    return _keep_block(pickle.loads(packed_parts), number, block)


def _keep_block(parts: Parts, number: int, block: Any) -> list[tuple]:
    """Each piece's name, sizes and kind. Pieces are small, since a task reads whole ones."""
    if block.shape[0] == 0:
        return []
    rows, pieces = _rows_of(block), []
    for piece, span in enumerate(spans(len(rows), rows_holding(rows, VALUES_PER_READ))):
        sizes = keep_part(parts, partial(_piece, rows, span), (number, piece))
        pieces.append(((number, piece), sizes, (rows.shape[1], rows.sparse, rows.dtype.name)))
    return pieces


def _piece(rows: Rows, span: tuple[int, int], _: Any) -> Any:
    return block_part(rows.read(*span))


def _rows_of(block: Any) -> Rows:
    if hasattr(block, "columns"):
        from sklearn.utils import check_array

        block = check_array(block, ensure_all_finite=False)
    return as_rows(_as_scipy(block))


def _as_scipy(block: Any) -> Any:
    """Dask's sparse blocks are SciPy's or pydata's."""
    return sp.csr_array(block.tocsr()) if hasattr(block, "tocsr") else block


def _in_whole_rows(X: Any) -> Any:
    if hasattr(X, "columns"):
        return X
    if X.ndim != 2:
        raise InputError(f"Expected a 2-D matrix of samples × features, got shape {X.shape}. Reshape it.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def lazy_on_collections(*names: str) -> Callable[[Estimator], Estimator]:
    """Decorates an estimator's class. Given a Dask collection, these methods return one, with the same index.

    It wraps the finished class, since scikit-learn's own wrapper of `transform` would gather the result.
    """

    def decorate(cls: Estimator) -> Estimator:
        for name in names:
            setattr(cls, name, _or_lazily(getattr(cls, name)))
        return cls

    return decorate


def _or_lazily(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def either(estimator: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_collection(X):
            return method(estimator, X, *arguments, **options)
        if options.get("batch") is not None:
            raise InputError("A batch is placed as a whole, so it cannot be lazy. Give X.compute() with batch=.")
        return _mapped(estimator, (method.__name__, arguments, options), _in_whole_rows(X))

    return either


def _mapped(estimator: Any, call: tuple[str, tuple, dict], X: Any) -> Any:
    light = copy.copy(estimator)
    vars(light).update(
        dict.fromkeys(FOR_EACH_ROW), n_jobs=1, dask=None, _sklearn_output_config={"transform": "default"}
    )
    with warnings.catch_warnings(action="ignore"):  # one made-up row shows the result's type, and any wrong column
        example = _call(light, call, _example_row(X))
    if not hasattr(X, "columns"):
        shape = {"drop_axis": 1} if example.ndim == 1 else {"chunks": (X.chunks[0], example.shape[1:])}
        task = partial(_on_block, call, example[:0])
        return X.map_blocks(task, _shipped(light), token=call[0], meta=example[:0], **shape)
    names = _result_names(light, call[0], example)
    task = partial(_on_frame, call, example[:0], names)
    return X.map_partitions(task, _shipped(light), token=call[0], meta=task(X._meta, light), enforce_metadata=False)


def _example_row(X: Any) -> Any:
    row = np.arange(X.shape[1], dtype=float)[None]
    return type(X._meta)(row, columns=X.columns) if hasattr(X, "columns") else row


def _result_names(estimator: Any, method: str, example: np.ndarray) -> Any:
    if example.ndim == 1:
        return method
    if method == "transform":
        return estimator.get_feature_names_out()
    return estimator.classes_ if method == "predict_proba" else None


def _shipped(estimator: Any) -> Any:
    import dask

    if "distributed" in sys.modules and len(pickle.dumps(estimator)) > LARGEST_INLINE_MODEL:
        try:
            return dask.delayed(sys.modules["distributed"].default_client().scatter(estimator, hash=False))
        except ValueError:
            pass  # there is no client, so the graph stays in this process
    return dask.delayed(estimator, traverse=False)


def _call(estimator: Any, call: tuple[str, tuple, dict], block: Any) -> np.ndarray:
    name, arguments, options = call
    return np.asarray(getattr(estimator, name)(_as_scipy(block), *arguments, **options))


def _on_block(call: tuple[str, tuple, dict], empty: np.ndarray, block: Any, estimator: Any) -> np.ndarray:
    return _call(estimator, call, block) if block.shape[0] else empty


def _on_frame(call: tuple[str, tuple, dict], empty: np.ndarray, names: Any, frame: Any, estimator: Any) -> Any:
    import pandas as pd

    values = _on_block(call, empty, frame, estimator)
    return pd.Series(values, frame.index, name=names) if values.ndim == 1 else pd.DataFrame(values, frame.index, names)
