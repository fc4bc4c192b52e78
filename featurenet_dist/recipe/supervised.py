"""The default recipe, with labels."""

from featurenet_dist.recipe.auto import AutoRecipe


class SupervisedRecipe(AutoRecipe):
    pass
