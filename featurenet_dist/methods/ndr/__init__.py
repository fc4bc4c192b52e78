"""NDR mapping (Wu, Jong, Hu and Wu, 2021), reconstructed from the paper's outline."""

from featurenet_dist.methods.ndr.mapping import NDRMapping

__all__ = ["NDRMapping"]
