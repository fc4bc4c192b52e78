"""Rows that are not independent: those of one group, those that share a name, and copies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.rows import UNLABELLED, Block, Rows, as_rows
from featurenet_dist.targets import encode

#: Values hashed at once, which stay in the cache, and read at once from a file.
HASHED_VALUES, READ_VALUES = 2**15, 2**21
#: Rows with more columns than this are not equal by chance.
MAX_CHANCE_COLUMNS = 32
#: Equal rows are copies if chance would give a row fewer equals than this.
CHANCE_EQUALS = 0.1
NO_NAMES = ("", "nan", "None", "NA")


def related_rows(X: Any = None, names: Sequence[Any] | None = None, groups: Any = None) -> np.ndarray | None:
    """A number for each row, equal for rows that must stay in one fold, or None if all rows stand alone.

    Rows are related if they share a group or a name, or are copies, directly or through other rows. A data frame's
    index gives the names. Where a row's group is missing its number is NaN, which `make_folds` refuses.
    """
    from scipy.sparse.csgraph import connected_components

    names = names_of(X) if names is None else names
    keys = [] if groups is None else [encode(groups, "groups")]
    if names is not None:
        keys.append(name_numbers(names))
    if X is not None:
        keys.append(copy_numbers(X))
    if len({len(key) for key in keys}) > 1:
        raise InputError(f"There are {len(keys[0])} groups or names for {len(keys[-1])} rows. Give one for each row.")
    missing = keys[0] == UNLABELLED if groups is not None else np.zeros(0, bool)
    joining = [key for key in keys if np.count_nonzero(key != UNLABELLED) > key.max(initial=-1) + 1]
    if not joining and not missing.any():
        return None
    n = len(keys[0])
    links = sum((_links_to_first(key) for key in joining), sp.coo_array((n, n)))
    numbers = connected_components(links, directed=False)[1]
    return np.where(missing, np.nan, numbers) if missing.any() else numbers


def _links_to_first(key: np.ndarray) -> sp.coo_array:
    rows = np.flatnonzero(key != UNLABELLED)
    _, first, inverse = np.unique(key[rows], return_index=True, return_inverse=True)
    return sp.coo_array((np.ones(len(rows)), (rows, rows[first][inverse])), shape=(len(key), len(key)))


def names_of(X: Any) -> Sequence[Any] | None:
    return list(X.index) if hasattr(X, "columns") and hasattr(X, "iloc") else None


def name_numbers(names: Sequence[Any]) -> np.ndarray:
    """Equal for equal names. Rows without a name share nothing."""
    import pandas as pd

    texts = pd.Series([str(name).strip() for name in names], dtype=object)
    return pd.factorize(texts.mask(texts.isin(NO_NAMES)))[0]


def copy_numbers(*matrices: Any) -> np.ndarray:
    """A number for each row of the matrices in turn, equal for copies.

    In a few columns of a few values each, such as yes and no, different samples coincide. Those are not copies.
    """
    import pandas as pd

    parts = [as_rows(X) for X in matrices]
    dtype = np.float32 if any(rows.dtype == np.float32 for rows in parts) else np.float64
    hashes = np.concatenate([row_hashes(rows, dtype) for rows in parts])
    numbers = pd.factorize(hashes)[0]
    if numbers.max(initial=-1) + 1 < len(numbers) and parts[0].shape[1] <= MAX_CHANCE_COLUMNS:
        blocks = [rows.read(0, len(rows)) for rows in parts]
        table = np.vstack([block.toarray() if sp.issparse(block) else block for block in blocks], dtype=dtype)
        by_chance = np.flatnonzero(_chance_equals(table) >= CHANCE_EQUALS)
        numbers[by_chance] = len(numbers) + by_chance
        numbers = pd.factorize(numbers)[0]
    return numbers


def _chance_equals(table: np.ndarray) -> np.ndarray:
    """How many other rows would equal each row, if the columns were independent."""
    import pandas as pd

    expected = np.full(len(table), len(table) - 1.0)
    for column in table.T:
        values = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= (np.bincount(values)[values] - 1) / (len(table) - 1)
    return expected


def row_hashes(rows: Rows, dtype: Any = np.float64) -> np.ndarray:
    """64 bits for each row, equal for equal values whether they are stored densely or sparsely."""
    column_keys = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    row_size = max(1, rows.n_stored // max(1, len(rows)))
    step = max(1, (READ_VALUES if rows.portable or rows.sparse else HASHED_VALUES) // row_size)
    blocks = (rows.read(start, min(start + step, len(rows))) for start in range(0, len(rows), step))
    return np.concatenate([np.zeros(0, np.uint64), *(_hash_block(block, column_keys, dtype) for block in blocks)])


def _hash_block(block: Block, column_keys: np.ndarray, dtype: Any) -> np.ndarray:
    if not sp.issparse(block):
        return _mixed(block.astype(dtype), column_keys).sum(axis=1)
    running = np.zeros(block.nnz + 1, np.uint64)
    np.cumsum(_mixed(block.data.astype(dtype), column_keys[block.indices]), out=running[1:])
    return np.diff(running[block.indptr])


def _mixed(values: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Scramble each value with its column's key. Zero stays zero."""
    values = np.where(np.isnan(values), np.nan, values + 0.0)  # one NaN, and no negative zero
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= keys
    return bits ^ (bits >> np.uint64(29))
