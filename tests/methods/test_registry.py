import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.utils.estimator_checks import check_estimator

from featurenet_dist.errors import BudgetError, InputError, MissingExtraError
from featurenet_dist.methods import METHODS, fit_method, make_method, parse_options
from featurenet_dist.methods.registry import choose_methods

OURS = [name for name, method in METHODS.items() if method.home.startswith(".")]
BRIEF = {
    "tsne": {"max_iter": 8, "perplexity": 2},
    "sne": {"max_iter": 8, "perplexity": 2},
    "spe": {"n_steps": 200},
    "autoencoder": {"max_iter": 2, "hidden_layers": (4,)},
    "ndr": {"n_supports": 1},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in OURS if name != "haar"])  # the checks' rows are not images
def test_scikit_learn_accepts_it(name):
    check_estimator(make_method(name, 1, n_jobs=1, **BRIEF.get(name, {})))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*OURS, "raw", "pca", "isomap"])
def test_sparse_bytes_give_the_same_geometry_as_dense_floats(rng, name):
    X, y = rng.integers(256, size=(60, 16)) * (rng.random((60, 16)) < 0.6), np.arange(60) % 4
    forms = X.astype(float), sp.csr_array(X.astype(np.uint8))
    first, second = (fit_method(name, form, y, n_components=3, **BRIEF.get(name, {}))[1] for form in forms)
    np.testing.assert_allclose(pdist(first), pdist(second), atol=1e-3 * pdist(first).mean())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["tsne", "sne", "spe", "autoencoder", "ndr"])
@pytest.mark.parametrize("kind", ["copies", "constant", "huge", "tiny", "one column"])
def test_awkward_data_gives_finite_features(rng, name, kind):
    X = rng.normal(size=(40, 5))
    X = {"copies": X[np.arange(40) % 2], "constant": 0 * X, "huge": 1e30 * X, "tiny": 1e-30 * X}.get(kind, X[:, :1])
    options = {"n_supports": 3} if name == "ndr" else BRIEF[name]
    features = make_method(name, 3, **options).fit_transform(X)
    assert features.shape == (40, 3) and np.isfinite(features).all()


def test_unlabelled_rows_are_placed_but_not_learned_from(small_digits):
    X, y = small_digits
    labels = np.array([*y[:200], *[None] * 100])
    expected = make_method("pls", 4).fit(X[:200], y[:200]).transform(X)
    np.testing.assert_allclose(fit_method("pls", X, labels, n_components=4)[1], expected)


def test_missing_values_are_located_or_filled(small_digits):
    X = small_digits[0].copy()
    X[4, 9] = np.nan
    for form in (X, sp.csr_array(X)):
        with pytest.raises(InputError, match=r"row 4 .* column 9 .*--impute mean"):
            fit_method("pca", form)
    assert fit_method("raw", X, impute="mean")[1][4, 9] == pytest.approx(np.nanmean(X[:, 9]))


def test_mistakes_name_their_remedy(small_digits, monkeypatch):
    X = small_digits[0]
    with pytest.raises(InputError, match="Did you mean 'tsne'"):
        make_method("t-sne")
    with pytest.raises(InputError, match="Did you mean 'perplexity'"):
        make_method("tsne", perplexty=5)
    with pytest.raises(InputError, match="--labels"):
        fit_method("lda", X)
    with pytest.raises(InputError, match=r"pca cannot use.*100"):
        fit_method("pca", X, n_components=100)
    with pytest.raises(BudgetError, match="isomap on 300 × 64 needs about 3 MB"):
        fit_method("isomap", X, memory=10**6)
    monkeypatch.setitem(sys.modules, "umap", None)
    with pytest.raises(MissingExtraError, match=r"pip install .*\[umap\]"):
        make_method("umap")


def test_options_are_read_as_values():
    words = ["perplexity=2.5", "image_shape=28,20", "metric=cosine", "exact=True", "exact2=false"]
    assert list(parse_options(words).values()) == [2.5, (28, 20), "cosine", True, False]
    with pytest.raises(InputError, match="NAME=VALUE"):
        parse_options(["perplexity"])


def test_choosing_methods():
    assert choose_methods("PCA, paper", (9, 9))[:3] == ["pca", "featurenet-paper", "ppca"]
    assert len(choose_methods("paper", (9, 9))) == 11
    assert "isomap" in choose_methods(None, (1000, 784))
    assert choose_methods(None, (70_000, 784)) == ["featurenet", "pca"]


def test_the_table_imports_no_heavy_library():
    script = "import sys, featurenet_dist.cli.compare; sys.exit(bool({'numpy', 'sklearn', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
