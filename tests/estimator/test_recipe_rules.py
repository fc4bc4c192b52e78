"""The default recipe's choices."""

import numpy as np
import pytest

from featurenet_dist import FeatureNet
from featurenet_dist.evaluation import evaluate


def test_a_graph_without_communities_gets_little_weight(some_digits):
    noise = np.random.default_rng(0).normal(size=(600, 300))
    assert FeatureNet().fit(noise).settings_.graph_weight < 0.3
    assert FeatureNet().fit(some_digits[0]).settings_.graph_weight == 0.8


def test_smoothing_keeps_the_overall_shape_of_many_small_islands(monkeypatch):
    rng = np.random.default_rng(0)
    hidden = np.repeat(rng.normal(size=(100, 4)), 20, axis=0) + 0.01 * rng.normal(size=(2000, 4))
    X, side = hidden @ rng.normal(size=(4, 40)), hidden[:, 0] > 0

    def score():
        return evaluate(FeatureNet(4, smoothing=60, graph_weight=2).fit_transform(X), side).f1_micro

    assert score() > 0.9
    monkeypatch.setattr("featurenet_dist.steps.smoothing.START_GRAPH_WEIGHT", 100)
    assert score() < 0.8


@pytest.mark.parametrize(("crowded_rows", "share"), [((5000, 50_000), 1 / 2), ((10, 100), 1 / 8)])
def test_links_weigh_their_ranks_and_less_if_one_end_alone_chose_them(monkeypatch, crowded_rows, share):
    monkeypatch.setattr("featurenet_dist.steps.rules.CROWDED_ROWS", crowded_rows)
    graph = FeatureNet(k=1).fit(np.random.default_rng(0).normal(size=(300, 20))).graph_
    n_mutual = 2 * 300 - graph.nnz  # each row chose one, and a mutual choice is stored once for each end
    assert sorted(graph.data) == [share] * (graph.nnz - n_mutual) + [1] * n_mutual


def small_clusters_in_noise():
    """Forty clusters in 20 hidden dimensions, among 80 columns of noise."""
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 40
    return 0.25 * rng.normal(size=(40, 20))[y] @ rng.normal(size=(20, 80)) / 1.6 + rng.normal(size=(2000, 80)), y


def test_components_that_hold_only_noise_are_not_turned_up(monkeypatch):
    X, y = small_clusters_in_noise()

    def links_within_a_class():
        links = FeatureNet(n_walks=1).fit(X).graph_.tocoo()
        return np.mean(y[links.row] == y[links.col])

    denoised = links_within_a_class()
    monkeypatch.setattr("featurenet_dist.steps.rules.NOISE_SHARE", 0)
    assert denoised > links_within_a_class() + 0.05


def test_more_rows_of_the_same_clusters_do_not_lower_the_trust(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 30))[np.arange(4000) % 25] + rng.normal(size=(4000, 30))

    def weight(rows):
        return FeatureNet(n_walks=1).fit(rows).settings_.graph_weight

    of_few, of_all = weight(X[:400]), weight(X)
    monkeypatch.setattr("featurenet_dist.steps.cohesion.MAX_NODES", 400)
    assert of_all < of_few - 0.2
    assert weight(X) == pytest.approx(of_few, abs=0.15)


def test_a_refit_packs_many_communities_as_the_first_fit_did(monkeypatch):
    rng = np.random.default_rng(0)
    sizes = rng.integers(10, 25, 60)
    X = np.repeat(rng.normal(size=(60, 100)), sizes, axis=0) + 0.8 * rng.normal(size=(sizes.sum(), 100))

    def change():
        first, second = FeatureNet().fit_transform(X)[1:], FeatureNet().fit_transform(X[1:])
        return np.linalg.norm(first - second) / np.linalg.norm(first)

    started_from_components = change()
    monkeypatch.setattr("featurenet_dist.steps.node2vec.unit_rows", np.zeros_like)
    assert started_from_components < 0.7 * change()
