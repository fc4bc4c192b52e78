"""The report's cross-validated scores. Where one cannot be given honestly, a note says why."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.budget import spare_memory
from featurenet_dist.errors import FeatureNetError
from featurenet_dist.evaluation import Score, evaluate, evaluate_refitting
from featurenet_dist.progress import log
from featurenet_dist.report.classes import Classes
from featurenet_dist.rows import as_rows, in_memory
from featurenet_dist.settings import Settings, format_size

#: The classifier's cost grows with the classes, and beyond this they are likelier to be names or measurements.
MAX_CLASSES = 1000
#: The data as it is stored and in float64, and a working copy.
BYTES_PER_VALUE = 24
NO_DATA = "the data was not at hand. Give it with --data FILE, or X= in Python"


@dataclass
class Scores:
    """How well each method's features predict one kind of class."""

    by_method: dict[str, Score] = field(default_factory=dict)
    #: The accuracy of always naming the largest class.
    guess: float | None = None
    notes: list[str] = field(default_factory=list)

    def attempt(self, method: str, score: Callable[[], Score]) -> None:
        try:
            self.by_method[method] = score()
        except FeatureNetError as error:
            self.notes.append(f"No score for {method}: {error}")

    def as_dict(self) -> dict[str, Any]:
        return {method: score.as_dict() for method, score in self.by_method.items()}


def score_labels(
    features: np.ndarray, labels: Any, groups: Any, X: Any, settings: Settings, supervised: bool
) -> Scores:
    """FeatureNet beside PCA with as many dimensions, on the same folds."""
    scores = _begun(Classes.of(labels, len(features)))
    if scores.guess is None:
        return scores
    log.info("Scoring the features")
    options = _options(labels, groups, settings)
    unusable = _why_unusable(X, settings)
    if not supervised:
        scores.attempt("FeatureNet", partial(evaluate, features, **options))
    elif unusable:
        scores.notes.append(
            "No score can be given. These features have seen the labels, so only a model refitted in each fold"
            f" can be scored, and {unusable}."
        )
    else:
        from featurenet_dist.estimator import SupervisedFeatureNet

        log.info("Refitting the supervised model in each fold")
        model = partial(SupervisedFeatureNet, **settings.algorithm(), n_jobs=settings.n_jobs, memory=settings.memory)
        folds = {"groups": groups, "seed": settings.random_state}
        scores.attempt("FeatureNet", partial(evaluate_refitting, model, X, labels, **folds))
        scores.notes.append("FeatureNet was refitted in each fold, and scored only on rows that it had not seen.")
    if not unusable:
        scores.attempt("PCA", lambda: evaluate(_pca(X, features.shape[1], settings), **options))
    elif not supervised:
        scores.notes.append(f"There is no score for PCA, because {unusable}.")
    return scores


def score_batch(features: np.ndarray, batch: Any, labels: Classes, groups: Any, settings: Settings) -> Scores:
    """How well the features predict the batch, beside what the labels alone give away."""
    batches = Classes.of(batch, len(features))
    scores = _begun(batches)
    if scores.guess is None:
        return scores
    log.info("Predicting the batch")
    if groups is not None and _spans_one_group(batches, Classes.of(groups, len(features))):
        groups = None  # holding out that group would hide its batch from the classifier
    options = _options(batch, groups, settings)
    scores.attempt("FeatureNet", partial(evaluate, features, **options))
    if 1 < len(labels.names) <= 100:
        indicators = labels.codes[:, None] == np.arange(len(labels.names))
        scores.attempt("The labels alone", partial(evaluate, indicators.astype(np.float32), **options))
    return scores


def _begun(classes: Classes) -> Scores:
    count, rows = len(classes.names), int(classes.known.sum())
    if not 2 <= count <= min(MAX_CLASSES, rows // 2):
        return Scores(
            notes=[
                f"No score can be given for {count:,} different values in {rows:,} rows. A score needs from 2 to"
                f" {MAX_CLASSES:,} classes, with two rows for each on average."
            ]
        )
    return Scores(guess=classes.sizes.max() / rows)


def _options(labels: Any, groups: Any, settings: Settings) -> dict[str, Any]:
    return {"labels": labels, "groups": groups, "seed": settings.random_state, "threads": settings.n_jobs}


def _spans_one_group(batch: Classes, groups: Classes) -> bool:
    pairs = np.unique(np.column_stack([batch.codes, groups.codes])[batch.known], axis=0)
    return bool((np.bincount(pairs[:, 0]) == 1).any())


def _why_unusable(X: Any, settings: Settings) -> str | None:
    if settings.metric == "precomputed":
        return "the input was a graph, not a table"
    if X is None:
        return NO_DATA
    needed, allowed = BYTES_PER_VALUE * as_rows(X).n_stored, min(settings.memory_bytes or math.inf, spare_memory())
    if needed > allowed:
        return f"the data would take {format_size(needed)} in memory, where {format_size(allowed)} may be used"
    return None


def _pca(X: Any, dimensions: int, settings: Settings) -> np.ndarray:
    from sklearn.impute import SimpleImputer

    from featurenet_dist.methods import make_method

    X = in_memory(X)
    if np.isnan((X.data if sp.issparse(X) else X).sum()):
        X = SimpleImputer(keep_empty_features=True).fit_transform(X)
    dimensions = max(1, min(dimensions, min(X.shape) - sp.issparse(X)))
    return make_method("pca", dimensions, settings.random_state, settings.n_jobs).fit_transform(X)
