"""Labels as class numbers."""

from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.settings import Settings
from featurenet_dist.targets import require_classes

MAX_CLASSES = 1000


def class_codes(labels: Any, settings: Settings) -> np.ndarray:
    """Each row's class, numbered from 0 in order of appearance, or UNLABELLED where its label is None or NaN."""
    if settings.recipe != "auto" or settings.metric == "precomputed":
        raise InputError("Supervised features build on recipe='auto' and on the rows themselves. Use that recipe.")
    if labels is None:
        raise InputError("Supervised features need labels. Name them with --labels.")
    require_classes(labels)
    numbers: dict[Any, int] = {}
    codes = [
        UNLABELLED if label is None or label != label else numbers.setdefault(label, len(numbers))
        for label in np.asarray(labels).tolist()
    ]
    if len(numbers) < 2:
        raise InputError(f"The labelled rows have {len(numbers)} class, and supervised features need at least 2.")
    if len(numbers) > MAX_CLASSES:
        raise InputError(
            f"The labels have {len(numbers)} values, and the limit is {MAX_CLASSES}. Group them into classes."
        )
    return np.array(codes)
