"""One call for scanpy users."""

import json
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.estimator import FeatureNet, SupervisedFeatureNet

KEY = "featurenet"


def embed_anndata(
    adata: Any, *, layer: str | None = None, labels: str | None = None, batch: str | None = None, **settings: Any
) -> FeatureNet:
    """Embed `adata.X`, or a layer, in place.

    Writes the features as `obsm["X_featurenet"]`. The graph goes to `obsp["featurenet_connectivities"]`, its links'
    lengths to `obsp["featurenet_distances"]` and the settings to `uns["featurenet"]`, so that scanpy's tools take
    `neighbors_key="featurenet"`.

    Parameters
    ----------
    adata : AnnData
        Dense or sparse, in memory or backed by a file. Raw counts are welcome.
    layer : str, optional
        The layer to embed in place of `X`.
    labels : str, optional
        A column of `obs`. The features are then supervised, and marked so.
    batch : str, optional
        A column of `obs`, whose batches are joined. `batch_key`, as scanpy spells it, is the same.
    **settings
        Parameters of `FeatureNet`.

    Returns
    -------
    FeatureNet
        The fitted estimator. Its `transform` takes another AnnData, and matches the genes by name.
    """
    batch = settings.pop("batch_key", batch)
    obs = adata.obs, "column of obs"
    for name, known, noun in ((layer, adata.layers, "layer"), (labels, *obs), (batch, *obs)):
        if name is not None and name not in known:
            raise InputError(f"There is no {noun} called {name!r}. {suggestion(name, filter(None, known))}")
    model = FeatureNet(**settings) if labels is None else SupervisedFeatureNet(**settings)
    y, batches = (None if key is None else adata.obs[key] for key in (labels, batch))
    model._layer = layer
    model.fit(adata, y, batch=batches)

    features, graph = model.embedding_.copy(), sp.csr_matrix(model.graph_)
    adata.obsm[f"X_{KEY}"] = features
    adata.obsp[f"{KEY}_connectivities"] = graph
    adata.obsp[f"{KEY}_distances"] = _link_lengths(graph, features)
    adata.uns[KEY] = {
        "settings": json.dumps(model.settings_.algorithm()),
        "supervised": labels is not None,
        "connectivities_key": f"{KEY}_connectivities",
        "distances_key": f"{KEY}_distances",
        # scanpy's word for a graph whose weights lie between 0 and 1 is "umap".
        "params": {"n_neighbors": model.settings_.k, "method": "umap", "metric": "euclidean", "use_rep": f"X_{KEY}"},
    }
    return model


def _link_lengths(graph: sp.csr_matrix, features: np.ndarray) -> sp.csr_matrix:
    squares = np.zeros(graph.nnz, np.float32)
    for feature in np.ascontiguousarray(features.T):  # one at a time, or this would take many times the graph's memory
        squares += (np.repeat(feature, np.diff(graph.indptr)) - feature[graph.indices]) ** 2
    return sp.csr_matrix((np.sqrt(squares), graph.indices.copy(), graph.indptr.copy()), graph.shape)
