"""Choose a file's reader."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from featurenet_dist.io.dataset import Dataset, ReadOptions
from featurenet_dist.rows import NpyRows


def read(path: str | Path, options: ReadOptions = ReadOptions(), columns: Sequence[str] | None = None) -> Dataset:  # noqa: B008
    """Read a samples × features matrix with its names and labels."""
    source = str(path)
    if source.endswith(".npy"):
        return Dataset(NpyRows(path), source=source)
    if source.endswith(".npz"):
        with np.load(path) as file:
            X = file.get("X")
            if X is None:
                X = sp.csr_array((file["data"], file["indices"], file["indptr"]), shape=tuple(file["shape"]))
            return Dataset(X, labels=file.get("y"), groups=file.get("groups"), source=source)
    import pandas as pd

    table = pd.read_csv(path)
    names = table.pop("sample").astype(str).tolist() if "sample" in table else None
    roles = (options.labels or "label", options.groups or "group", options.batch or "batch")
    labels, groups, batch = (table.pop(name).to_numpy() if name in table else None for name in roles)
    table = table[list(columns)] if columns is not None else table.drop(columns=list(options.ignore))
    return Dataset(table.to_numpy(float), names, list(table.columns), labels, groups, batch, source=source)
