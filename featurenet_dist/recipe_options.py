"""What a user's fit adds to a recipe: joined batches, an earlier model's features, and the way back to the columns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from featurenet_dist.data import Data, DataNeededError
from featurenet_dist.errors import InputError
from featurenet_dist.graph.links import LinkRule
from featurenet_dist.job import Job
from featurenet_dist.model import Fit, Model
from featurenet_dist.recipes import Recipe, recipe_for
from featurenet_dist.settings import Settings
from featurenet_dist.steps.alignment import MAX_WIDENED, WIDENING, fit_alignment
from featurenet_dist.steps.decoder import fit_decoder
from featurenet_dist.steps.prediction.answers import checked_class_weight, supervised_placer

#: Later components are mostly the batches' own, so fewer are kept, and none is whitened.
JOINED_COMPONENTS = 30


def complete_recipe(settings: Settings, remove_batch: bool = False, align_to: Model | None = None) -> Recipe:
    recipe, is_table = recipe_for(settings), settings.metric != "precomputed"
    if remove_batch and (settings.recipe == "paper" or not is_table):
        raise InputError("Only the default recipe joins batches, and only in a table. Leave out the recipe and metric.")
    if align_to is not None:
        if not is_table or align_to.settings.metric == "precomputed":
            raise InputError("Two graphs have no columns in common, so one cannot be aligned to the other.")
        recipe = partial(_aligned, recipe, align_to)
    if remove_batch:  # outermost, so that it counts the components by the features that were asked for
        recipe = partial(_joined, recipe)
    return partial(_with_decoder, recipe) if is_table else recipe


def fit_predictor(
    job: Job,
    data: Data,
    settings: Settings,
    widest: LinkRule | None = None,
    class_weight: Any = None,
    remove_batch: bool = False,
) -> Fit:
    """A supervised fit, marked as a classifier's or a regressor's."""
    assert data.target is not None
    weights = checked_class_weight(class_weight, data.target.classes)
    fit = complete_recipe(settings, remove_batch)(job, data, settings, widest)
    placer = replace(supervised_placer(fit.model), predicts=True, class_weight=weights)
    return replace(fit, model=replace(fit.model, placer=placer))


def _joined(recipe: Recipe, job: Job, data: Data, settings: Settings, widest: LinkRule | None) -> Fit:
    if data.batch is None:
        raise InputError("--remove-batch needs each sample's batch. Give it with --batch COLUMN or --batch FILE.")
    n_linear = settings.n_linear or max(JOINED_COMPONENTS, settings.n_components * 3 // 2)
    settings = settings.replace(n_linear=n_linear, whiten=settings.whiten or 0.0)
    return recipe(job, replace(data, remove_batch=True), settings, widest)


def _aligned(recipe: Recipe, earlier: Model, job: Job, data: Data, settings: Settings, widest: LinkRule | None) -> Fit:
    _check_alignable(earlier, data, settings)
    d = settings.n_components
    wider = settings.replace(n_components=max(d, min(WIDENING * d, MAX_WIDENED)))
    if settings.recipe == "auto" and settings.smoothing is None and earlier.settings.smoothing:
        # Few features are smoothed and many are not, and no linear map turns the one kind into the other.
        wider = wider.replace(smoothing=earlier.settings.smoothing)
        if settings.graph_weight is None:
            wider = wider.replace(graph_weight=earlier.settings.graph_weight)
    fit = recipe(job, data, wider, widest)
    fit = fit.adjusted(job, job.step(fit_alignment, data.rows, fit.features, earlier, data.batch))
    return replace(fit, model=replace(fit.model, settings=fit.model.settings.replace(n_components=d)))


def _with_decoder(recipe: Recipe, job: Job, data: Data, settings: Settings, widest: LinkRule | None) -> Fit:
    fit = recipe(job, data, settings, widest)
    try:
        decoder = job.step(fit_decoder, data.rows, fit.features)
    except DataNeededError:  # `featurenet train` has no data, and gives features without it
        return fit
    return replace(fit, model=replace(fit.model, decoder=decoder))


def _check_alignable(earlier: Model, data: Data, settings: Settings) -> None:
    d, before, now = earlier.settings.n_components, earlier.columns, data.columns
    if settings.n_components != d:
        raise InputError(f"The earlier model has {d} features, not {settings.n_components}. Ask for {d}.")
    if before.count != now.count:
        raise InputError(f"The earlier model has {before.count} columns, but this data has {now.count}. Give the same.")
    if before.names is not None and now.names is not None and not np.array_equal(before.names, now.names):
        raise InputError("This data's columns are not the earlier model's. Give the same ones, in their order.")
    if earlier.supervised and data.target is None:
        raise InputError(
            "The earlier model is supervised, and its labels would pass unmarked into this one. Supervise both."
        )
