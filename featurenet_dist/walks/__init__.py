"""Exact, weighted, second-order node2vec walks."""

from featurenet_dist.walks.tables import Walker, walk_tables

__all__ = ["Walker", "walk_tables"]
