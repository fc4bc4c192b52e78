"""The default recipe's choices, and the supervised model's regression."""

import numpy as np
import pytest

from featurenet_dist import FeatureNet
from featurenet_dist.evaluation import evaluate
from featurenet_dist.steps.ridge import Ridge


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


@pytest.mark.parametrize("graph_prior", [0, 0.3, 50])
def test_ridge_equals_solving_afresh_without_each_row(graph_prior):
    rng = np.random.default_rng(0)
    linear, graph, targets = (part - part.mean(axis=0) for part in np.split(rng.normal(size=(30, 12)), [7, 10], axis=1))
    scores, prior = np.linalg.qr(linear)[0], rng.uniform(0.5, 20, 7)
    inputs = np.column_stack([scores, graph, np.ones(30)])
    penalty = np.diag([*1 / prior, *[1 / max(graph_prior, 1e-14)] * 3, 0])

    def solve(rows):
        return np.linalg.solve(inputs[rows].T @ inputs[rows] + penalty, inputs[rows].T @ targets[rows])

    left_out = np.array([inputs[row] @ solve(np.arange(30) != row) for row in range(30)])
    [fit] = Ridge(scores, graph, targets).fits(prior, np.array([graph_prior]))
    np.testing.assert_allclose(fit.coefficients, solve(slice(None))[:-1], atol=1e-9)
    assert fit.error == pytest.approx(np.sum((left_out - targets) ** 2))


@pytest.mark.parametrize(("crowded_rows", "share"), [((5000, 50_000), 1 / 2), ((10, 100), 1 / 8)])
def test_links_weigh_their_ranks_and_less_if_one_end_alone_chose_them(monkeypatch, crowded_rows, share):
    monkeypatch.setattr("featurenet_dist.steps.rules.CROWDED_ROWS", crowded_rows)
    graph = FeatureNet(k=1).fit(np.random.default_rng(0).normal(size=(300, 20))).graph_
    n_mutual = 2 * 300 - graph.nnz  # each row chose one, and a mutual choice is stored once for each end
    assert sorted(graph.data) == [share] * (graph.nnz - n_mutual) + [1] * n_mutual
