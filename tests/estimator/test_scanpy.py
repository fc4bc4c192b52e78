import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

from featurenet_dist import FeatureNet, embed_anndata
from featurenet_dist.cli.main import main
from featurenet_dist.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.fixture
def cells():
    """Counts of three cell types from two donors, whose effect is larger than the types' differences."""
    random = np.random.default_rng(0)
    kind, donor = np.arange(240) % 3, np.arange(240) // 120
    rates = random.lognormal(0, 0.6, (3, 200))[kind] * random.lognormal(0, 0.8, (2, 200))[donor]
    obs = pd.DataFrame({"kind": pd.Categorical(kind), "donor": pd.Categorical(np.array(["a", "b"])[donor])})
    genes = pd.DataFrame(index=[f"gene{number}" for number in random.permutation(200)])
    return anndata.AnnData(sp.csr_matrix(random.poisson(rates).astype(np.float32)), obs.rename(index=str), genes)


def test_scanpy_clusters_and_maps_the_joined_graph(cells, tmp_path):
    scanpy = pytest.importorskip("scanpy")

    def agreement():
        scanpy.tl.leiden(cells, 0.3, neighbors_key="featurenet", flavor="igraph", n_iterations=2)
        return adjusted_rand_score(cells.obs["kind"], cells.obs["leiden"])

    embed_anndata(cells)
    assert agreement() < 0.7
    embed_anndata(cells, batch="donor")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert agreement() == 1
    scanpy.tl.paga(cells, "donor", neighbors_key="featurenet")
    scanpy.tl.umap(cells, neighbors_key="featurenet", maxiter=100)
    positions, kind = cells.obsm["X_umap"], cells.obs["kind"]
    assert KNeighborsClassifier().fit(positions[:120], kind[:120]).score(positions[120:], kind[120:]) > 0.95
    lengths, features = cells.obsp["featurenet_distances"].tocoo(), cells.obsm["X_featurenet"]
    np.testing.assert_allclose(
        lengths.data, np.linalg.norm(features[lengths.row] - features[lengths.col], axis=1), 1e-5
    )


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_matrix, sp.csr_matrix.toarray])
def test_backed_input_gives_the_features_of_input_in_memory(cells, tmp_path, form):
    cells.X = form(cells.X)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    embed_anndata(backed, batch_key="donor")
    expected = FeatureNet().fit_transform(cells.X, batch=cells.obs["donor"])
    np.testing.assert_array_equal(backed.obsm["X_featurenet"], expected)


def test_the_model_matches_genes_by_name_and_keeps_to_its_layer(cells, tmp_path):
    cells.layers["counts"], cells.X = cells.X, cells.X * 0
    model = embed_anndata(cells, layer="counts")
    features, reordered = cells.obsm.pop("X_featurenet"), cells[:, sorted(cells.var_names)].copy()
    np.testing.assert_array_equal(model.transform(reordered), features)
    with pytest.raises(InputError, match="lacks 1 of the needed columns"):
        model.transform(reordered[:, 1:])

    paths = [str(tmp_path / name) for name in ("model.zarr", "sorted.h5ad", "placed.npy")]
    model.save(paths[0])
    reordered.write_h5ad(paths[1])
    assert main(["transform", *paths[:2], "--matrix", "counts", "-o", paths[2]]) == 0
    np.testing.assert_array_equal(np.load(paths[2]), features)


def test_an_unknown_column_is_named(cells):
    with pytest.raises(InputError, match="Did you mean 'donor'"):
        embed_anndata(cells, batch="donors")
