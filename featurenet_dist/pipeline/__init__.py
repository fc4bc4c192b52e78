"""Jobs: the stages of a fit, run on an engine and kept in a run. Nothing here imports scikit-learn."""

from featurenet_dist.pipeline.jobs import build_graph, data_digest, estimate, fit, fitting, same_data, train, walk

__all__ = ["build_graph", "data_digest", "estimate", "fit", "fitting", "same_data", "train", "walk"]
