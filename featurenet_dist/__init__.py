"""FeatureNet: a few features that classify well, from wide data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from featurenet_dist.anndata_call import embed_anndata as embed_anndata
    from featurenet_dist.clusterer import FeatureNetCommunities as FeatureNetCommunities
    from featurenet_dist.engines import local_cluster as local_cluster
    from featurenet_dist.estimator import FeatureNet as FeatureNet
    from featurenet_dist.estimator import SupervisedFeatureNet as SupervisedFeatureNet
    from featurenet_dist.estimator import load as load
    from featurenet_dist.graph_estimator import Node2Vec as Node2Vec
    from featurenet_dist.predictors import FeatureNetClassifier as FeatureNetClassifier
    from featurenet_dist.predictors import FeatureNetRegressor as FeatureNetRegressor
    from featurenet_dist.settings import Settings as Settings

__version__ = "0.1.0"

# Imported on first use, so that `featurenet --help` loads no heavy library.
_HOMES = {
    "FeatureNet": "estimator",
    "SupervisedFeatureNet": "estimator",
    "Node2Vec": "graph_estimator",
    "FeatureNetCommunities": "clusterer",
    "FeatureNetClassifier": "predictors",
    "FeatureNetRegressor": "predictors",
    "load": "estimator",
    "Settings": "settings",
    "embed_anndata": "anndata_call",
    "local_cluster": "engines",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
