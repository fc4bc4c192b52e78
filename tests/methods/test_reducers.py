"""The methods that need no file of their own, each against its definition."""

import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist
from sklearn.neural_network import MLPRegressor

from featurenet_dist.methods import make_method


def assert_same_but_for_signs(actual, expected):
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 8), (12, 30)])
def test_ppca_is_the_posterior_mean(rng, shape):
    X = rng.normal(size=shape)
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(np.cov(X.T)))
    noise = values[3:].mean()
    W = vectors[:, :3] * np.sqrt(values[:3] - noise)
    expected = (X - X.mean(axis=0)) @ W @ np.linalg.inv(W.T @ W + noise * np.eye(3))
    assert_same_but_for_signs(make_method("ppca", 3).fit_transform(X), expected)


@pytest.mark.parametrize("name", ["kpca-poly", "kpca-gaussian"])
def test_kernel_pca_is_the_centred_kernels_eigenvectors(rng, name):
    X = 255 * rng.random((80, 6))
    if name == "kpca-poly":
        kernel = (X @ X.T / (X**2).sum(axis=1).mean() + 1) ** 3
    else:
        kernel = np.exp(-cdist(X, X, "sqeuclidean") / X.var(axis=0).sum())
    centring = np.eye(80) - 1 / 80
    values, vectors = np.linalg.eigh(centring @ kernel @ centring)
    assert_same_but_for_signs(make_method(name, 3).fit_transform(X), (vectors * np.sqrt(np.abs(values)))[:, :-4:-1])


def test_two_class_lda_is_fishers_direction(rng):
    y = np.arange(100) % 2
    X = rng.normal(size=(100, 5)) @ rng.normal(size=(5, 5)) + y[:, None]
    direction = np.linalg.solve(np.cov(X[y == 0].T) + np.cov(X[y == 1].T), X[y == 1].mean(0) - X[y == 0].mean(0))
    features = make_method("lda", 16).fit_transform(X, 2 * y - 1)
    assert features.shape == (100, 1)
    assert abs(np.corrcoef(features[:, 0], X @ direction)[0, 1]) == pytest.approx(1)


def test_pls_starts_with_the_direction_of_greatest_covariance(rng):
    y = np.arange(90) % 3
    X = rng.normal(size=(90, 6)) + y[:, None]
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    covariance = standard.T @ np.eye(3)[y]
    first = make_method("pls", 4).fit_transform(X, np.array(["a", "b", "c"])[y])[:, 0]
    assert abs(np.corrcoef(first, standard @ eigh(covariance @ covariance.T)[1][:, -1])[0, 1]) > 0.9999


def test_spe_recovers_the_distances_of_a_flat_sheet_for_new_rows_too(rng):
    X = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 20)) + 1e9

    def error(model):
        return np.abs(pdist(model.fit(X[:100]).transform(X)) - pdist(X)).mean() / pdist(X).mean()

    assert error(make_method("spe", 3)) < 0.01 < 0.2 < error(make_method("spe", 3, n_steps=1))


@pytest.mark.parametrize("d", [2, 16])
def test_spe_places_a_row_alike_in_any_batch(small_digits, d):
    X = small_digits[0] / 7
    model = make_method("spe", d).fit(X)
    features = model.transform(X)
    np.testing.assert_allclose(model.transform(X[::-3]), features[::-3], atol=1e-4 * features.std())


def test_spe_with_a_cutoff_unrolls_an_arc():
    angles = np.linspace(0, 1.5 * np.pi, 100)
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    ends = [pdist(make_method("spe", 2, cutoff=cutoff).fit_transform(X)[[0, -1]])[0] for cutoff in (None, 0.1)]
    assert ends[0] == pytest.approx(np.sqrt(2), rel=0.01) and ends[1] > 1.2 * ends[0]


def test_autoencoder_features_are_the_networks_code_and_beat_a_line(rng):
    t = rng.uniform(-1.5, 1.5, 400)
    X = np.column_stack([t, t**2])
    model = make_method("autoencoder", 1, hidden_layers=(16,), max_iter=300).fit(X)
    network, inputs = model.network_, model.components_(X)
    hidden = np.tanh(np.tanh(model.transform(X)) @ network.coefs_[2] + network.intercepts_[2])
    decoded = hidden @ network.coefs_[3] + network.intercepts_[3]
    np.testing.assert_allclose(decoded, network.predict(inputs), atol=1e-6)
    assert ((decoded - inputs) ** 2).sum() < 0.2 * (inputs[:, 1] ** 2).sum()


def test_an_interrupted_autoencoder_is_not_passed_off_as_trained(rng, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(MLPRegressor, "_backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        make_method("autoencoder", 2).fit(rng.normal(size=(30, 4)))
