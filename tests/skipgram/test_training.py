"""Our trainer against gensim on the same walks, judged by the objective that both minimise."""

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from featurenet_dist import FeatureNet, Settings
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.evaluation import evaluate
from featurenet_dist.skipgram.native import _noise_table
from featurenet_dist.skipgram.rounds import _draw_negatives
from featurenet_dist.steps.node2vec import Training
from featurenet_dist.walks import walk_tables

GRAPHS = {
    "star": nx.star_graph(60),
    "linked stars": nx.compose_all(
        [nx.star_graph(range(s, s + 80)) for s in (0, 80, 160, 240)] + [nx.path_graph([0, 80, 160, 240])]
    ),
    "clique": nx.complete_graph(30),
    "ring of cliques": nx.ring_of_cliques(8, 8),
    "tiny components": nx.disjoint_union_all([nx.path_graph(2 + i % 2) for i in range(110)]),
    "20 nodes": nx.planted_partition_graph(2, 10, 0.7, 0.03, seed=0),
    "2 nodes": nx.path_graph(2),
}


def train(graph, d=16, threads=1, **options):
    matrix = nx.to_scipy_sparse_array(graph, sorted(graph), np.float32)
    matrix.sort_indices()
    training, tables = Training.of(Settings(**options), len(graph), d), walk_tables(matrix)
    walks = training.walks.walker(training.walks.walker.with_starts(tables), (0, len(training.walks)))
    return training.vectors(lambda _: tables, ThreadEngine(threads)), walks


def loss(vectors, walks, window=10):
    """Skip-gram's loss for each pair, with the context vectors that suit these vectors best."""
    n = len(vectors)
    pairs = np.zeros((n, n))
    for gap in range(1, window + 1):
        np.add.at(pairs, (walks[:, :-gap], walks[:, gap:]), window + 1 - gap)
    pairs = (pairs + pairs.T) / (2 * pairs.sum())
    noise = np.bincount(walks.ravel()) ** 0.75
    negatives = 5 * np.outer(pairs.sum(axis=1), noise / noise.sum())

    def objective(flat):
        scores = vectors @ flat.reshape(-1, n)
        slope = negatives * expit(scores) - pairs * expit(-scores)
        value = -np.sum(pairs * log_expit(scores) + negatives * log_expit(-scores))
        return value + flat @ flat / (200 * n), (vectors.T @ slope).ravel() + flat / (100 * n)

    return minimize(objective, np.zeros(vectors.size), jac=True, method="L-BFGS-B", options={"maxiter": 100}).fun


@pytest.mark.parametrize("recipe", ["auto", "paper"])  # in blocks, and in tiles
@pytest.mark.parametrize("name", GRAPHS)
def test_awkward_graphs_train_as_well_as_gensim(name, recipe):
    (ours, walks), (theirs, _) = train(GRAPHS[name], recipe=recipe), train(GRAPHS[name], trainer="gensim")
    untrained = np.random.default_rng(0).uniform(-1 / 16, 1 / 16, ours.shape)
    start, reference = loss(untrained, walks), loss(theirs, walks)
    assert np.abs(ours).max() < 3 * np.abs(theirs).max()
    assert start > 1.1 * reference
    assert loss(ours, walks) < reference + 0.03 * (start - reference)


@pytest.mark.parametrize(("d", "window", "length"), [(2, 10, 80), (5, 1, 80), (17, 30, 25), (40, 4, 61)])
@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_any_dimension_window_and_length(d, window, length, recipe):
    graph, options = GRAPHS["ring of cliques"], {"window": window, "walk_length": length, "recipe": recipe}
    (ours, walks), (theirs, _) = train(graph, d, **options), train(graph, d, trainer="gensim", **options)
    assert ours.shape == (64, d)
    assert loss(ours, walks, min(window, 10)) < 1.1 * loss(theirs, walks, min(window, 10))


def test_wide_vectors_of_a_large_graph_train_as_well_from_fewer_draws(monkeypatch):
    graph = GRAPHS["ring of cliques"]
    usual, walks = train(graph, 48)
    monkeypatch.setattr("featurenet_dist.skipgram.native.LARGE_GRAPH", 10)
    thinned, _ = train(graph, 48)
    assert not np.array_equal(usual, thinned)
    assert loss(thinned, walks) < 1.03 * loss(usual, walks) < loss(1e-3 * usual, walks)


def test_a_hub_of_many_shards_stays_finite_and_repeatable():
    results = [train(nx.star_graph(20_000), threads=threads, n_walks=1)[0] for threads in (1, 2, 5)]
    assert np.abs(results[0]).max() < 10
    assert all(np.array_equal(results[0], other) for other in results[1:])


def test_digits_classify_as_well_as_with_gensim(some_digits):
    X, y = some_digits
    ours, theirs, untrained = (
        evaluate(FeatureNet(recipe="paper", tau=0.95, **options).fit_transform(X), y).f1_micro
        for options in ({}, {"trainer": "gensim"}, {"n_walks": 1, "walk_length": 2})
    )
    assert ours > max(0.95, theirs - 0.01)
    assert untrained < 0.3


@pytest.mark.parametrize("run", [1, 16])
def test_negatives_follow_the_visits_to_the_power_of_three_quarters(run):
    visits = np.random.default_rng(0).integers(1, 1000, 50)
    negatives = np.empty(320_000, np.int32)
    _draw_negatives(_noise_table(visits, 0.75), np.uint64(12345), run, negatives, np.zeros(50, np.int32))
    shares = np.bincount(negatives, minlength=50) / len(negatives)
    assert np.abs(shares - visits**0.75 / np.sum(visits**0.75)).max() < 0.0005
    assert np.abs(shares - visits / visits.sum()).max() > 0.002
