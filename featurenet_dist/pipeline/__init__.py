"""Jobs: a recipe, planned, run on an engine and kept in a run. Nothing here imports scikit-learn."""

from featurenet_dist.pipeline.jobs import data_digest, estimate, fit, fitting, same_data
from featurenet_dist.pipeline.new_rows import placing
from featurenet_dist.pipeline.stages import build_graph, linking, training, walk

__all__ = [
    "build_graph",
    "data_digest",
    "estimate",
    "fit",
    "fitting",
    "linking",
    "placing",
    "same_data",
    "training",
    "walk",
]
