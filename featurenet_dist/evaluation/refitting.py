"""The score of the classifier or the regressor, with every step of it refitted in each fold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from featurenet_dist import pipeline
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.evaluation.design import Cohort, Design
from featurenet_dist.evaluation.permutation import permutation_p_value
from featurenet_dist.evaluation.predictions import Predictions
from featurenet_dist.evaluation.validation import cohort_p_value, score_cohort, score_features
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.missing import ImputedRows, column_means
from featurenet_dist.model import Model
from featurenet_dist.progress import log, quietly
from featurenet_dist.recipe_options import fit_predictor
from featurenet_dist.recipes import Recipe
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import UNLABELLED, Block, as_rows, in_memory
from featurenet_dist.settings import Settings
from featurenet_dist.steps.prediction.answers import answer, sorted_classes


@dataclass(frozen=True)
class Assessment:
    predictions: Predictions
    #: Of a logistic or ridge regression on the standardised columns, for the same rows.
    baseline: Predictions
    unseen_batches: Predictions | None = None
    p_value: float | None = None


def assess_by_folds(
    data: Dataset, design: Design, settings: Settings, class_weight: str | None, remove_batch: bool = False
) -> Assessment:
    X = in_memory(data.X)
    recipe = partial(fit_predictor, class_weight=class_weight, remove_batch=remove_batch)
    # A fold has no run that the nodes of a cluster could share.
    out_of_fold = partial(_out_of_fold, X, settings.replace(engine="threads", dask=None, ray=None), recipe)
    design.warn_of_confined_classes()
    predictions, by_batch, p_value = out_of_fold(design), design.with_unseen_batches(), None
    if design.n_permutations:

        def merit_of(outcome: np.ndarray) -> float:
            return _merit(out_of_fold(design.with_outcome(outcome)))

        shuffles = design.n_permutations, design.groups, design.seed
        p_value = permutation_p_value(merit_of, design.outcome, _merit(predictions), *shuffles)
    baseline = score_features(_filled(X, X, settings), _once(design), settings.n_jobs).predictions
    return Assessment(predictions, baseline, out_of_fold(by_batch) if by_batch else None, p_value)


def assess_on_cohort(
    model: Model, data: Dataset, design: Design, test: Dataset, cohort: Cohort, settings: Settings
) -> Assessment:
    """Score the finished `model` once."""
    if model.placer.joins_batches:
        model = model.for_batches(test.X, "the test cohort" if test.batch is None else test.batch)
    answers = answer(model, test.X, usable_cores(settings.n_jobs), test.row_names)
    folds = np.where(cohort.scored, 0, UNLABELLED)
    if cohort.classes is None:
        outputs = answers.scores
    else:
        outputs = np.zeros((len(folds), len(cohort.classes)))
        position = {name: number for number, name in enumerate(cohort.classes.tolist())}
        outputs[:, [position[name] for name in sorted_classes(answers.placer.head).tolist()]] = answers.probabilities()
    predictions = _predictions(outputs, cohort.truth, folds, cohort.groups, cohort.classes)
    train, held_out = (_filled(X, data.X, settings) for X in (data.X, test.X))
    baseline = score_cohort(train, _once(design), held_out, cohort, settings.n_jobs).predictions
    return Assessment(
        predictions, baseline, p_value=cohort_p_value(predictions, design) if design.n_permutations else None
    )


def _out_of_fold(X: Block, settings: Settings, recipe: Recipe, design: Design) -> Predictions:
    outputs = np.zeros((len(design.truth), 1 if design.classes is None else len(design.classes)))
    pairs = design.splits
    for number, (train, test) in enumerate(pairs, start=1):
        log.info("Refitting for fold %d of %d.", number, len(pairs))
        if design.classes is not None and np.ptp(design.truth[train]) == 0:
            outputs[test, design.truth[train[0]]] = 1
            continue
        with (
            quietly(),
            pipeline.fitting(_fold(X, design, train, test), settings, supervised=True, recipe=recipe) as fit,
        ):
            model = fit.model
            if design.batch is not None and model.placer.joins_batches:
                model = model.for_batches(X[test], design.batch[test])
            answers = answer(model, X[test], usable_cores(settings.n_jobs))
        if design.classes is None:
            outputs[test] = answers.scores
        else:
            outputs[np.ix_(test, sorted_classes(answers.placer.head).astype(int))] = answers.probabilities()
        del fit, model, answers  # or two models would be held at once
    return _predictions(outputs, design.truth, design.folds, design.groups, design.classes)


def _fold(X: Block, design: Design, train: np.ndarray, test: np.ndarray) -> Dataset:
    """Unlabelled rows take part, as they do in the final model, unless they are related to a test row."""
    groups = np.arange(X.shape[0]) if design.groups is None else design.groups
    is_related = np.isin(groups, groups[test])
    if design.by_batch and design.batch is not None:
        is_related |= np.isin(design.batch, design.batch[test])
    rows = np.union1d(train, np.flatnonzero(~design.known & ~is_related))
    data, outcome = Dataset(X[rows], groups=groups[rows]), design.outcome[rows]
    data.batch = None if design.batch is None else design.batch[rows]
    if design.classes is None:
        data.target = outcome
    else:
        data.labels = pd.Categorical(outcome)  # a fold may leave so few rows a class that they look measured
    return data


def _predictions(outputs: np.ndarray, truth: np.ndarray, folds: np.ndarray, groups: Any, classes: Any) -> Predictions:
    if classes is None:
        return Predictions(truth, outputs[:, 0], folds, groups)
    return Predictions(truth, outputs.argmax(axis=1), folds, groups, classes, outputs)


def _merit(predictions: Predictions) -> float:
    truth, predicted = predictions.truth[predictions.scored], predictions.predicted[predictions.scored]
    return float(-np.mean((predicted - truth) ** 2 if predictions.classes is None else predicted != truth))


def _once(design: Design) -> Design:
    """The same folds, without the further tests that the baseline has no need of."""
    return replace(design, batch=None, n_permutations=0)


def _filled(X: Any, training: Any, settings: Settings) -> Block:
    if settings.impute is None:
        return in_memory(X)
    return in_memory(ImputedRows(as_rows(X), column_means(as_rows(training), ThreadEngine(1))))
