"""Recipes: what happens before the walks and after the training, and how new rows are placed."""

from featurenet_dist.recipe.auto import AutoRecipe
from featurenet_dist.recipe.base import Recipe
from featurenet_dist.recipe.paper import PaperRecipe
from featurenet_dist.recipe.precomputed import PrecomputedRecipe
from featurenet_dist.recipe.supervised import SupervisedRecipe
from featurenet_dist.settings import Settings


def recipe_for(settings: Settings, supervised: bool = False) -> type[Recipe]:
    if supervised:
        return SupervisedRecipe
    if settings.metric == "precomputed":
        return PrecomputedRecipe
    return PaperRecipe if settings.recipe == "paper" else AutoRecipe
