"""Batches as users name them, and as numbers."""

from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.targets import encode


def batch_codes(batch: Any, n_rows: int) -> tuple[np.ndarray, list[str]]:
    """Each row's number, and the batches' names. Names are text, so 1, 1.0 and "1" are one batch in any file."""
    values = np.asarray(batch, dtype=object if isinstance(batch, list | tuple) else None)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise InputError(f"Expected a batch for each of the {n_rows} rows, got shape {values.shape}.")
    codes = encode(values)
    missing = np.flatnonzero(codes == UNLABELLED)
    if len(missing):
        raise InputError(
            f"{len(missing)} rows have no batch; the first is row {missing[0]}, counted from 0. "
            "Give each its batch, or leave them out."
        )
    found = values[np.unique(codes, return_index=True)[1]]
    texts = [str(int(name) if isinstance(name, float | np.floating) and name.is_integer() else name) for name in found]
    names, renumbered = np.unique(texts, return_inverse=True)
    return renumbered[codes], names.tolist()
