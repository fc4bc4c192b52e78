"""The report's cross-validated scores. Where one cannot be given honestly, a note says why."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from featurenet_dist.budget import spare_memory
from featurenet_dist.errors import FeatureNetError
from featurenet_dist.evaluation.baseline import best_scaling
from featurenet_dist.evaluation.design import Design
from featurenet_dist.evaluation.metrics import advantage
from featurenet_dist.evaluation.validation import score_features, score_refitting
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.progress import log
from featurenet_dist.related import names_of, related_rows
from featurenet_dist.report.classes import Classes
from featurenet_dist.rows import as_rows, in_memory
from featurenet_dist.settings import Settings, format_size

#: The classifier's cost grows with the classes, and beyond this they are likelier to be names or measurements.
MAX_CLASSES = 1000
#: The data as it is stored, in float64, scaled, and a working copy.
BYTES_PER_VALUE = 32
NO_DATA = "the data was not at hand. Give it with --data FILE, or X= in Python"


@dataclass
class Scores:
    """How well each method's features predict one kind of class, or a continuous target."""

    #: A `Score`, or a `TargetScore`.
    by_method: dict[str, Any] = field(default_factory=dict)
    #: The accuracy of always naming the largest class.
    guess: float | None = None
    #: The scaling under which PCA did best.
    pca_scaling: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def advantage(self) -> tuple[float, float, float] | None:
        """FeatureNet's accuracy or R² less PCA's, and the ends of its paired 95% interval."""
        if not {"FeatureNet", "PCA"} <= set(self.by_method):
            return None
        return advantage(self.by_method["FeatureNet"].predictions, self.by_method["PCA"].predictions)

    def attempt(self, method: str, score: Callable[[], Any]) -> None:
        try:
            self.by_method[method] = score()
        except FeatureNetError as error:
            self.notes.append(f"No score for {method}: {error}")

    def as_dict(self) -> dict[str, Any]:
        found = {method: score.as_dict() for method, score in self.by_method.items()}
        if "PCA" in found:
            found["PCA"]["scaling"] = self.pca_scaling
        return found


def score_labels(
    features: np.ndarray,
    labels: Any,
    groups: Any,
    X: Any,
    settings: Settings,
    supervised: bool,
    *,
    names: Sequence[Any] | None = None,
    batch: Any = None,
    target: Any = None,
) -> Scores:
    """FeatureNet beside PCA with as many dimensions, on the same folds. A `target` takes the place of the labels."""
    scores = Scores() if target is not None else _begun(Classes.of(labels, len(features)))
    if scores.notes:
        return scores
    log.info("Scoring the features")
    unusable = _why_unusable(X, settings)
    rows = Dataset(features if unusable else X, names_of(X) if names is None else names, batch=batch, groups=groups)
    try:
        design = Design.of(replace(rows, labels=labels, target=target), seed=settings.random_state)
    except FeatureNetError as error:
        return Scores(notes=[f"No score can be given. {error}"])
    if not supervised:
        scores.attempt("FeatureNet", partial(score_features, features, design, settings.n_jobs))
    elif unusable or target is not None:
        scores.notes.append(
            "No score can be given. These features have seen the labels, so only a model refitted in each fold"
            f" can be scored, and {unusable or '`featurenet fit` does that for a continuous target'}."
        )
    else:
        from featurenet_dist.estimator import SupervisedFeatureNet

        log.info("Refitting the supervised model in each fold")
        model = partial(SupervisedFeatureNet, **settings.algorithm(), n_jobs=settings.n_jobs, memory=settings.memory)
        scores.attempt("FeatureNet", partial(score_refitting, model, X, design))
        scores.notes.append("FeatureNet was refitted in each fold, and scored only on rows that it had not seen.")
    if not unusable:
        scores.attempt("PCA", partial(_score_pca, scores, X, features.shape[1], design, settings))
    elif not supervised:
        scores.notes.append(f"There is no score for PCA, because {unusable}.")
    return scores


def score_batch(
    features: np.ndarray,
    batch: Any,
    labels: Classes,
    groups: Any,
    settings: Settings,
    *,
    names: Sequence[Any] | None = None,
) -> Scores:
    """How well the features predict the batch, beside what the labels alone give away."""
    batches = Classes.of(batch, len(features))
    scores = _begun(batches)
    if scores.guess is None:
        return scores
    log.info("Predicting the batch")
    related = related_rows(features, names, groups)
    # Holding out a batch's only group would hide that batch from the classifier.
    plain = related is not None and _spans_one_group(batches, Classes.of(related, len(features)))
    named = np.where(batches.known, np.array([*batches.names, None], dtype=object)[batches.codes], np.array(None))
    rows = Dataset(features, labels=pd.Categorical(named), groups=related)  # numbered batches are no measurements
    design = Design.of(rows, plain, seed=settings.random_state)
    scores.attempt("FeatureNet", partial(score_features, features, design, settings.n_jobs))
    if 1 < len(labels.names) <= 100:
        indicators = (labels.codes[:, None] == np.arange(len(labels.names))).astype(np.float32)
        scores.attempt("The labels alone", partial(score_features, indicators, design, settings.n_jobs))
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


def _score_pca(scores: Scores, X: Any, dimensions: int, design: Design, settings: Settings) -> Any:
    from featurenet_dist.methods import make_method
    from featurenet_dist.methods.base import make_imputer

    X = in_memory(X)
    if np.isnan((X.data if sp.issparse(X) else X).sum()):
        X = make_imputer().fit_transform(X)
    pca = make_method("pca", dimensions, settings.random_state, settings.n_jobs)
    scores.pca_scaling, _, features = best_scaling(pca, X, design, settings.n_jobs)
    return score_features(features, design, settings.n_jobs)
