"""Exact t-SNE and SNE in any number of dimensions."""

from featurenet_dist.methods.sne.estimators import SNE, TSNE

__all__ = ["SNE", "TSNE"]
