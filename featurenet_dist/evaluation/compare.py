"""Score several ways of reducing one matrix, on the same folds."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from featurenet_dist.errors import FeatureNetError, InputError, suggestion
from featurenet_dist.evaluation.folds import encode, make_folds
from featurenet_dist.evaluation.score import (
    PAPER_C,
    Score,
    check_length,
    encode_cohorts,
    evaluate,
    evaluate_held_out,
    evaluate_refitting,
    rising,
)
from featurenet_dist.methods.base import finite, make_imputer
from featurenet_dist.methods.registry import METHODS, check_memory, choose_methods, make_method
from featurenet_dist.progress import each_warning_once, log
from featurenet_dist.rows import UNLABELLED, Block, in_memory
from featurenet_dist.settings import Settings


def compare(
    X: Any,
    labels: Any,
    methods: str | Sequence[str] | None = None,
    *,
    groups: Any = None,
    test: tuple[Any, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    column_names: Sequence[str] | None = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Reduce `X` by each method and score the result, as docs/methods.md describes.

    `test` is a held-out `(X, labels)`. `options` maps `"perplexity"`, or `"tsne.perplexity"` for one method, to a
    value. `settings` are FeatureNet's; the dimensions, seed, cores, memory and imputation apply to every method.

    Each method's entry has the fields of a `Score`, `dimensions`, `seconds` for one fit and `fitted_on`. That of a
    method that could not run has an `error`, and None for its scores and seconds.
    """
    chosen = Settings.from_mapping(settings)
    if hasattr(X, "columns"):
        column_names = list(map(str, X.columns))
        test = test and (_same_columns(test[0], X.columns), test[1])
    job = _Job(in_memory(X), labels, test and (in_memory(test[0]), test[1]), chosen, column_names)
    job.scoring = {"groups": groups, "C": rising(C), "n_folds": n_folds, "seed": chosen.random_state}
    names = choose_methods(methods, job.X.shape)
    with each_warning_once():
        job.check()
        return {name: _attempt(job, name, own) for name, own in _options_by_method(names, options or {}).items()}


def _attempt(job: "_Job", name: str, options: dict[str, Any]) -> dict[str, Any]:
    log.info("Scoring %s", name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            result = job.run(name, options)
        except Exception as error:  # whatever a library raises, the other methods still run
            reason = str(error) if isinstance(error, FeatureNetError) else f"{type(error).__name__}: {error}"
            result = {"f1_micro": None, "f1_macro": None, "seconds": None, "error": " ".join(reason.split())}
    for warning in caught:
        log.warning("%s: %s", name, warning.message)
    return result


@dataclass
class _Job:
    X: Block
    labels: Any
    test: tuple[Block, Any] | None
    settings: Settings
    column_names: Sequence[str] | None
    scoring: dict[str, Any] = field(default_factory=dict)

    def check(self) -> None:
        """A mistake that would fail every method is raised, once and before any work."""
        for X, labels in filter(None, [(self.X, self.labels), self.test]):
            if labels is None:
                raise InputError("A comparison needs labels. Give them with --labels.")
            check_length(X, len(labels))
            if X.shape[1] != self.X.shape[1]:
                raise InputError(f"The training rows have {self.X.shape[1]} columns but the test rows {X.shape[1]}.")
            if not self.settings.impute:
                finite(X)
        if self.test:
            encode_cohorts(self.labels, self.test[1])
        make_folds(self.labels, self.scoring["groups"], self.scoring["n_folds"])

    def run(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        method, settings = METHODS[name], self.settings
        shared = {key: getattr(settings, key) for key in ("n_components", "random_state", "n_jobs")}
        if method.takes_settings:
            shared = {key: value for key, value in asdict(settings).items() if key not in method.defaults}
        template = make_method(name, **shared | options)
        if self.test and not hasattr(template, "transform"):
            raise InputError(f"{name} cannot place new rows, so it has no score on a held-out cohort.")
        check_memory(name, template, self.X.shape, settings.memory_bytes)
        fits: list[_Fit] = []

        def new_fit() -> _Fit:
            fits.append(_Fit(clone(template), bool(settings.impute) and not method.takes_settings))
            return fits[-1]

        score, fitted_on = self._score(new_fit, method.uses_labels)
        result = score.as_dict() | {"dimensions": fits[0].dimensions, "fitted_on": fitted_on}
        result["seconds"] = float(np.mean([fit.seconds for fit in fits]))
        if hasattr(fits[0].transformer, "columns_"):
            votes = Counter(word for fit in fits for word in fit.transformer.get_feature_names_out(self.column_names))
            result["columns"] = [word for word, _ in votes.most_common(fits[0].dimensions)]
        return result

    def _score(self, new_fit: Callable[[], "_Fit"], uses_labels: bool) -> tuple[Score, str]:
        scoring = self.scoring | {"threads": self.settings.n_jobs}
        if self.test:
            fit, classes = new_fit(), encode(self.labels)
            if uses_labels:
                labelled = np.flatnonzero(classes != UNLABELLED)
                fit.fit_transform(self.X[labelled], classes[labelled])
            train = fit.transform(self.X) if uses_labels else fit.fit_transform(self.X)
            score = evaluate_held_out(train, self.labels, fit.transform(self.test[0]), self.test[1], **scoring)
            return score, "training rows"
        if uses_labels:
            return evaluate_refitting(new_fit, self.X, self.labels, **self.scoring), "each fold"
        return evaluate(new_fit().fit_transform(self.X), self.labels, **scoring), "all rows"


class _Fit:
    """One fit of a transformer, timed apart from the classifier that scores it."""

    def __init__(self, transformer: Any, impute: bool) -> None:
        self.transformer, self.imputer = transformer, make_imputer() if impute else None

    def fit_transform(self, X: Block, y: np.ndarray | None = None) -> Block:
        X = self.imputer.fit_transform(X) if self.imputer else X
        start = time.perf_counter()
        features = self.transformer.fit_transform(X, y)
        self.seconds, self.dimensions = time.perf_counter() - start, int(features.shape[1])
        return features

    def transform(self, X: Block) -> Block:
        return self.transformer.transform(self.imputer.transform(X) if self.imputer else X)


def _same_columns(X: Any, columns: Any) -> Any:
    if not hasattr(X, "columns") or X.columns.equals(columns):
        return X
    if missing := [name for name in columns if name not in X.columns]:
        raise InputError(f"The test rows lack {len(missing)} of the training columns, such as {missing[0]!r}.")
    return X[columns]


def _options_by_method(names: Sequence[str], options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A bare option goes to every method that has it. One that names its method wins over that."""
    shares: dict[str, dict[str, Any]] = {name: {} for name in names}
    known = {name: make_method(name).get_params(deep=False) for name in names if options and METHODS[name].installed}
    for key in sorted(options, key=lambda key: "." in key):
        owner, _, option = key.rpartition(".")
        takers = [name for name in known if owner in ("", name) and option in known[name]]
        if not takers and not (owner in names and owner not in known):
            spellings = [f"{name}.{word}" if owner else word for name in known for word in known[name]]
            raise InputError(f"No chosen method has the option {key!r}. {suggestion(key, dict.fromkeys(spellings))}")
        for name in takers:
            shares[name][option] = options[key]
    return shares
