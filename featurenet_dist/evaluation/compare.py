"""Score several ways of reducing one matrix, on the same folds."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import clone

from featurenet_dist.errors import FeatureNetError, InputError, suggestion
from featurenet_dist.evaluation.baseline import best_scaling, target_pls
from featurenet_dist.evaluation.design import PAPER_C, Cohort, Design, as_samples
from featurenet_dist.evaluation.validation import score_cohort, score_features, score_refitting
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.methods.base import finite, make_imputer
from featurenet_dist.methods.registry import METHODS, check_memory, choose_methods, make_method
from featurenet_dist.progress import each_warning_once, log
from featurenet_dist.rows import Block, in_memory
from featurenet_dist.settings import Settings


def compare(
    X: Any,
    labels: Any = None,
    methods: str | Sequence[str] | None = None,
    *,
    target: Any = None,
    groups: Any = None,
    batch: Any = None,
    test: tuple[Any, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    column_names: Sequence[str] | None = None,
    C: float | Sequence[float] = PAPER_C,
    n_folds: int = 10,
    n_permutations: int = 0,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Reduce `X` by each method and score the result, on the same folds.

    `labels`, `target`, `groups`, `batch`, `C`, `n_folds` and `n_permutations` are those of `evaluate`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
    methods : str or sequence of str
        Names from docs/methods.md. The default is the quick ones.
    test : (matrix, array)
        A held-out cohort, with its labels or target.
    options : mapping
        From `"perplexity"`, or `"tsne.perplexity"` for one method, to a value.
    column_names : sequence of str
        For the methods that choose columns.
    **settings
        FeatureNet's. The dimensions, seed, cores, memory and imputation apply to every method.

    Returns
    -------
    dict
        For each method, its score's `as_dict()`, `dimensions`, `seconds` for one fit and `fitted_on`. PCA also has
        its best `scaling`. A method that could not run has an `error`, and None for its scores and seconds.
    """
    chosen, data, cohort = Settings.from_mapping(settings), as_samples(X, labels, target, groups, batch), None
    data.column_names = list(map(str, X.columns)) if hasattr(X, "columns") else column_names
    if test is not None:
        cohort = as_samples(same_columns(test[0], X), **{"labels" if target is None else "target": test[1]})
    design = Design.of(data, groups is False, C, n_folds, chosen.random_state, n_permutations)
    return Comparison(data, design, cohort, chosen).run(methods, options or {})


class Comparison:
    """A mistake that would fail every method is raised on construction, once and before any work."""

    def __init__(self, data: Dataset, design: Design, test: Dataset | None, settings: Settings) -> None:
        load = in_memory if settings.impute else finite
        self.X, self.test_X = load(data.X), test and load(test.X)
        self.cohort = test and Cohort.of(test, data, design)
        self.design, self.settings, self.column_names = design, settings, data.column_names
        self.n_folds = int(design.folds.max()) + 1
        #: Of each method that has run.
        self.scores: dict[str, Any] = {}

    def run(self, methods: str | Sequence[str] | None, options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        names = choose_methods(methods, self.X.shape)
        if methods is None:
            names = [name for name in names if self._can_learn(name)]
        with each_warning_once():
            return {name: self._attempt(name, own) for name, own in _options_by_method(names, options).items()}

    def _can_learn(self, name: str) -> bool:
        return self.design.classes is not None or not METHODS[name].uses_labels or name == "pls"

    def _attempt(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        log.info("Scoring %s", name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                result = self._run_method(name, options)
            except Exception as error:  # whatever a library raises, the other methods still run
                reason = str(error) if isinstance(error, FeatureNetError) else f"{type(error).__name__}: {error}"
                figures = ("r2", "rmse") if self.design.classes is None else ("f1_micro", "f1_macro")
                result = dict.fromkeys((*figures, "seconds")) | {"error": " ".join(reason.split())}
        for warning in caught:
            log.warning("%s: %s", name, warning.message)
        return result

    def _run_method(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        method, template, result = METHODS[name], self._template(name, options), {}
        fits: list[_Fit] = []

        def new_fit() -> _Fit:
            fits.append(_Fit(clone(template), bool(self.settings.impute) and not method.takes_settings))
            return fits[-1]

        if name == "pca":
            result["scaling"], template = self._best_scaling(template)
        score, fitted_on = self._score(new_fit, method.uses_labels)
        result = score.as_dict() | result | {"dimensions": fits[0].dimensions, "fitted_on": fitted_on}
        result["seconds"] = float(np.mean([fit.seconds for fit in fits]))
        if hasattr(fits[0].transformer, "columns_"):
            honest = fits[: self.n_folds]  # later ones were given shuffled labels
            votes = Counter(word for fit in honest for word in fit.transformer.get_feature_names_out(self.column_names))
            result["columns"] = [word for word, _ in votes.most_common(fits[0].dimensions)]
        self.scores[name] = score
        return result

    def _template(self, name: str, options: dict[str, Any]) -> Any:
        method, settings = METHODS[name], self.settings
        if not self._can_learn(name):
            raise InputError(f"{name} learns from classes, and cannot use a continuous target.")
        shared = {key: getattr(settings, key) for key in ("n_components", "random_state", "n_jobs")}
        if method.takes_settings:
            shared = {key: value for key, value in asdict(settings).items() if key not in method.defaults}
        template = make_method(name, **shared | options)
        if self.cohort and not hasattr(template, "transform"):
            raise InputError(f"{name} cannot place new rows, so it has no score on a held-out cohort.")
        check_memory(name, template, self.X.shape, settings.memory_bytes)
        if name == "pls" and self.design.classes is None:
            return target_pls(template.n_components, self.X.shape)
        return template

    def _best_scaling(self, pca: Any) -> tuple[str, Any]:
        """Chosen on the training rows alone."""
        X = make_imputer().fit_transform(self.X) if self.settings.impute else self.X
        return best_scaling(pca, X, self.design, self.settings.n_jobs)[:2]

    def _score(self, new_fit: Callable[[], "_Fit"], uses_labels: bool) -> tuple[Any, str]:
        design, threads = self.design, self.settings.n_jobs
        if self.cohort:
            fit = new_fit()
            if uses_labels:
                known = np.flatnonzero(design.known)
                fit.fit_transform(self.X[known], design.truth[known])
            train = fit.transform(self.X) if uses_labels else fit.fit_transform(self.X)
            return score_cohort(train, design, fit.transform(self.test_X), self.cohort, threads), "training rows"
        if uses_labels:
            return score_refitting(new_fit, self.X, design), "each fold"
        return score_features(new_fit().fit_transform(self.X), design, threads), "all rows"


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


def same_columns(X: Any, training: Any) -> Any:
    """A data frame of test rows, with the training frame's columns in their order."""
    if not (hasattr(X, "columns") and hasattr(training, "columns")) or X.columns.equals(training.columns):
        return X
    columns = training.columns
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
