"""Other ways to reduce a matrix, each a scikit-learn transformer. Importing this package loads no heavy library."""

from featurenet_dist.methods.registry import METHODS, Method, fit_method, make_method, parse_options

__all__ = ["METHODS", "Method", "fit_method", "make_method", "parse_options"]
