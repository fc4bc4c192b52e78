import logging

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.special import log_softmax, xlogy
from sklearn import manifold
from sklearn.manifold import _t_sne, _utils

from featurenet_dist.errors import BudgetError, InputError
from featurenet_dist.methods.sne import SNE, TSNE, estimators, kernels
from featurenet_dist.methods.sne.objective import Objective


def squared(Y):
    return squareform(pdist(Y, "sqeuclidean"))


def finite_differences(cost, Y, step=1e-5):
    nudges = step * np.eye(Y.size).reshape(-1, *Y.shape)
    return np.reshape([(cost(Y + nudge) - cost(Y - nudge)) / (2 * step) for nudge in nudges], Y.shape)


def test_decay_is_the_exponential():
    x = np.linspace(0, 55, 2001, dtype=np.float32)
    np.testing.assert_allclose([kernels.decay(value) for value in x], np.exp(-x.astype(float)), rtol=1e-5)
    assert 0 < kernels.decay(np.float32(1e30)) < 1e-23


@pytest.mark.parametrize(("n", "perplexity"), [(40, 5), (600, 30)])
def test_affinities_are_scikit_learns(rng, n, perplexity):
    X = rng.normal(size=(n, 7))
    affinities = Objective(X, perplexity, threads=1).affinities
    expected = squareform(_t_sne._joint_probabilities(squared(X), perplexity, 0))
    np.testing.assert_allclose(affinities, expected, rtol=2e-3, atol=1e-12)
    assert not affinities.diagonal().any()


@pytest.mark.parametrize(("d", "freedom"), [(1, 1), (2, 1), (3, 2), (5, 4), (6, 5), (16, 15), (16, 12)])
def test_tsne_cost_and_gradient(rng, d, freedom):
    X, Y = rng.normal(size=(21, 5)), rng.normal(size=(21, d))
    P = _t_sne._joint_probabilities(squared(X), 6, 0)

    def cost(Y):
        return _t_sne._kl_divergence(Y.ravel(), P, freedom, *Y.shape)[0]

    gradient, divergence = Objective(X, 6, threads=1).student(Y, 1.0, True, freedom)
    assert divergence == pytest.approx(cost(Y), rel=1e-4)
    np.testing.assert_allclose(gradient, finite_differences(cost, Y), atol=1e-5)


@pytest.mark.parametrize("outlier", [0, 30])
def test_sne_cost_and_gradient(rng, outlier):
    X, Y = rng.normal(size=(21, 5)), rng.normal(size=(21, 3))
    Y[0] += outlier  # all its weights underflow unless they are shifted
    P = _utils._binary_search_perplexity(squared(X).astype(np.float32), 6, 0)

    def cost(Y):
        log_q = log_softmax(-squared(Y) - 1e9 * np.eye(len(Y)), axis=1)
        return (xlogy(P, P) - P * log_q).sum() / len(Y)

    gradient, divergence = Objective(X, 6, threads=1).gaussian(Y, 1.0, True)
    assert divergence == pytest.approx(cost(Y), rel=1e-4)
    np.testing.assert_allclose(gradient, finite_differences(cost, Y), rtol=1e-3, atol=1e-3 if outlier else 1e-4)


def test_tsne_ends_as_low_as_scikit_learn(small_digits):
    X = small_digits[0][:150, 8:56]
    peer = manifold.TSNE(method="exact", random_state=0).fit(X).kl_divergence_
    assert TSNE().fit(X).kl_divergence_ < 1.03 * peer < TSNE(max_iter=4).fit(X).kl_divergence_


@pytest.mark.parametrize("method", [TSNE, SNE])
@pytest.mark.parametrize("d", [2, 16])
def test_maps_keep_neighbours(small_digits, method, d):
    X = small_digits[0]
    assert manifold.trustworthiness(X, method(d, max_iter=300).fit_transform(X)) > 0.95


def test_long_exaggeration_does_not_collapse_the_map(rng):
    X = rng.normal(size=(60, 30))
    assert manifold.trustworthiness(X, TSNE(16, max_iter=3000).fit_transform(X)) > 0.85


@pytest.mark.parametrize("method", [TSNE, SNE])
def test_threads_do_not_change_the_result(rng, method):
    X = rng.normal(size=(1203, 8))
    maps = [method(3, max_iter=8, n_jobs=threads).fit_transform(X) for threads in (1, 3)]
    np.testing.assert_array_equal(*maps)


def test_divergence_is_reported_as_it_runs(small_digits, caplog):
    with caplog.at_level(logging.INFO, "featurenet"):
        TSNE(max_iter=201).fit(small_digits[0][:60])
    lines = [message for message in caplog.messages if "KL" in message]
    assert [line.partition(":")[0] for line in lines] == ["TSNE step 100 of 201", "TSNE step 200 of 201"]
    assert all(0 < float(line.split()[-1]) < 5 for line in lines)


def test_large_flat_maps_go_to_opentsne(small_digits, monkeypatch):
    pytest.importorskip("openTSNE")
    monkeypatch.setattr(estimators, "MOST_EXACT_ROWS", 100)
    monkeypatch.setattr(estimators, "Objective", None)
    X = small_digits[0][:150]
    assert manifold.trustworthiness(X, TSNE(max_iter=200, n_jobs=1).fit_transform(X)) > 0.95
    assert TSNE(3).is_exact(150) and TSNE(exact=True).is_exact(150)


def test_refusals(rng, monkeypatch):
    with pytest.raises(InputError, match=r"perplexity of 30 needs more rows than 20.*perplexity=6"):
        TSNE().fit(rng.normal(size=(20, 3)))
    monkeypatch.setattr("featurenet_dist.budget.usable_memory", lambda: 10**6)
    with pytest.raises(BudgetError, match="1000 rows needs about 4 MB"):
        SNE().fit(rng.normal(size=(1000, 3)))
