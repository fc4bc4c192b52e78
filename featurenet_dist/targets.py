"""What a model may learn to predict: classes, or a continuous target. Neither is ever taken for the other."""

from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.rows import UNLABELLED

#: Up to this many numbers, such as doses or grades, can be the levels of a design.
MAX_LEVELS = 10
#: Classes repeat. Numbers of which this share occur only once were measured.
SINGLE_SHARE = 0.1


def encode(values: Any, what: str = "labels") -> np.ndarray:
    """Number the distinct values in sorted order. None and NaN become `UNLABELLED`."""
    return encode_with_names(values, what)[0]


def encode_with_names(values: Any, what: str = "labels") -> tuple[np.ndarray, np.ndarray]:
    """`encode`, and the value that each number stands for."""
    import pandas as pd

    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.ndim != 1:
        raise InputError(f"Expected one value for each row in the {what}, got shape {array.shape}.")
    return pd.factorize(array if array.dtype.kind in "biuf" else array.astype(object), sort=True)


def require_classes(labels: Any) -> None:
    """Refuse labels that are measurements or names. A pandas categorical is taken at its word."""
    if str(getattr(labels, "dtype", "")) == "category":
        return
    codes, names = encode_with_names(labels)
    sizes = np.bincount(codes[codes != UNLABELLED])
    mostly_distinct = len(sizes) > MAX_LEVELS and 2 * len(sizes) > len(codes)
    if mostly_distinct or _look_measured(names, sizes):
        raise InputError(
            f"The labels hold {len(sizes)} different values in {sizes.sum()} rows, so they look like measurements or "
            "names, and not classes. Give a continuous value with --target (target=, or FeatureNetRegressor). If they "
            "are classes, put a letter in their names."
        )


def _look_measured(names: np.ndarray, sizes: np.ndarray) -> bool:
    try:
        values = np.sort(names.astype(np.float64))
    except (ValueError, TypeError):
        return False
    if len(values) <= 2:
        return False
    n_single = np.count_nonzero(sizes == 1)
    if np.any(values != np.round(values)):
        return len(values) > MAX_LEVELS or n_single > SINGLE_SHARE * sizes.sum()
    if values[0] in (-1, 0, 1) and np.all(np.diff(values) == 1):  # numbered classes
        return False
    # A long tail of rare classes has a few large ones at its head. Rounded measurements are spread thin throughout.
    effective_count = sizes.sum() ** 2 / np.sum(sizes**2)
    return bool(effective_count > MAX_LEVELS and n_single >= SINGLE_SHARE * len(values))


def as_target(values: Any) -> np.ndarray:
    """A continuous target as float64, with NaN where it is unknown."""
    import pandas as pd

    array = np.asarray(values)
    if array.ndim != 1:
        raise InputError(f"Expected one value for each row in the target, got shape {array.shape}.")
    try:
        target = np.where(pd.isna(array), np.nan, array).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise InputError(f"A target must hold numbers: {error}. Give classes with --labels.") from error
    if n_infinite := np.count_nonzero(np.isinf(target)):
        raise InputError(f"The target holds {n_infinite} infinite values. Leave them empty, or correct them.")
    return target
