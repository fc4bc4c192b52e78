"""The search for the best settings, on Ray Tune. docs/tuning.md describes it."""

from featurenet_dist.search.results import SearchResult
from featurenet_dist.search.tuning import tune

__all__ = ["SearchResult", "tune"]
