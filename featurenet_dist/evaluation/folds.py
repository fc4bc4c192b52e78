"""The folds of a search."""

from featurenet_dist.folds import make_folds
from featurenet_dist.targets import encode

__all__ = ["encode", "make_folds"]
