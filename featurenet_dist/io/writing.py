"""Export features and graphs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.atomic import replacing
from featurenet_dist.io.dataset import Dataset


def check_output(path: str | Path, inputs: Iterable[Any] = (), supervised: bool = False) -> None:
    if any(source and Path(source).resolve() == Path(path).resolve() for source in inputs):
        raise InputError(f"{path} is an input. Choose another name for the output.")


def write_features(path: str | Path, features: np.ndarray, dataset: Dataset, supervised: bool = False) -> None:
    with replacing(path) as temporary:
        if temporary.suffix == ".npy":
            np.save(temporary, features)
            return
        import pandas as pd

        table = pd.DataFrame(features).add_prefix("feature_")
        if dataset.row_names is not None:
            table.insert(0, "sample", list(dataset.row_names))
        if dataset.labels is not None:
            table["label"] = dataset.labels
        table.to_csv(temporary, index=False)


def write_edges(path: str | Path, graph: Any) -> None:
    links = graph.tocoo()
    with replacing(path) as temporary, temporary.open("w") as file:
        file.writelines(f"{i}\t{j}\t{w}\n" for i, j, w in zip(links.row, links.col, links.data, strict=True) if i < j)
