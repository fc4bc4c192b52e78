"""One call for scanpy users."""

import json
from typing import Any

import scipy.sparse as sp

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.estimator import FeatureNet, SupervisedFeatureNet


def embed_anndata(adata: Any, *, layer: str | None = None, labels: str | None = None, **settings: Any) -> FeatureNet:
    """Embed `adata.X`, or a layer, in place, and return the fitted estimator.

    Writes `obsm["X_featurenet"]`, the graph as `obsp["featurenet_connectivities"]` and the settings in
    `uns["featurenet"]`. With `labels`, a column of `obs`, the features are supervised and marked so.
    """
    for name, known, noun in ((layer, adata.layers, "layer"), (labels, adata.obs, "column of obs")):
        if name is not None and name not in known:
            raise InputError(f"There is no {noun} called {name!r}. {suggestion(name, filter(None, known))}")
    X = adata.X if layer is None else adata.layers[layer]
    X = X.to_memory() if hasattr(X, "to_memory") else X  # sparse and backed by a file
    model = FeatureNet(**settings) if labels is None else SupervisedFeatureNet(**settings)
    adata.obsm["X_featurenet"] = model.fit_transform(X, None if labels is None else adata.obs[labels])
    adata.obsp["featurenet_connectivities"] = sp.csr_matrix(model.graph_)
    adata.uns["featurenet"] = {"settings": json.dumps(model.settings_.algorithm()), "supervised": labels is not None}
    return model
