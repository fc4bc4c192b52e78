import pickle
from collections import Counter

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from featurenet_dist import Node2Vec
from featurenet_dist.errors import BudgetError, InputError

QUICK = {"n_components": 8, "n_walks": 10}


def accuracy(vectors, groups):
    return cross_val_score(LogisticRegression(), vectors, groups, cv=3).mean()


@pytest.mark.parametrize(
    "settings",
    [{}, {"n_components": 20, "negative": 1, "ns_exponent": 0}, {"n_components": 8, "n_walks": 5, "epochs": 4}],
)
def test_communities_are_found(communities, settings):
    graph, groups = communities
    vectors = Node2Vec(**settings).fit_transform(graph)
    assert accuracy(vectors, groups) > 0.97
    assert accuracy(vectors, np.random.default_rng(0).permutation(groups)) < 0.4


def test_training_is_as_good_as_gensims(communities):
    pytest.importorskip("gensim")
    graph, groups = communities
    noisy = graph + sp.random_array(graph.shape, density=0.03, rng=0).astype(bool)
    ours, theirs = (
        Node2Vec(16, n_walks=30, directed=False, trainer=t).fit_transform(noisy) for t in ("native", "gensim")
    )
    assert accuracy(ours, groups) > accuracy(theirs, groups) - 0.03
    assert np.corrcoef((ours @ ours.T).ravel(), (theirs @ theirs.T).ravel())[0, 1] > 0.8


@pytest.mark.parametrize("change", [{"negative": 2}, {"ns_exponent": 0}, {"epochs": 2}, {"p": 4}, {"random_state": 1}])
def test_each_setting_has_an_effect(communities, change):
    assert not np.allclose(*(Node2Vec(**QUICK, **c).fit_transform(communities[0]) for c in ({}, change)))


def test_every_form_of_one_graph_gives_one_result(communities):
    upper = sp.triu(communities[0]).tocoo()
    upper.data = np.arange(upper.nnz) % 3 + 1.0
    matrix, names = (upper + upper.T).tocsr(), [f"n{node:03}" for node in range(240)]
    links = [(names[a], names[b], w) for a, b, w in zip(*upper.coords, upper.data, strict=True)]
    from_networkx = nx.MultiGraph()
    from_networkx.add_nodes_from(names)
    from_networkx.add_weighted_edges_from(links + links[:9])
    from_igraph = igraph.Graph(240, list(zip(*upper.coords, strict=True)), edge_attrs={"weight": upper.data})
    from_igraph.vs["name"] = names
    table = pd.DataFrame(links[::-1], columns=["gene_a", "gene_b", "strength"])
    expected = Node2Vec(**QUICK).fit_transform(matrix)
    for graph in (links, table, from_networkx, from_igraph, pd.DataFrame(matrix.toarray(), names, names)):
        model = Node2Vec(**QUICK).fit(graph)
        assert model.nodes_.tolist() == names
        assert np.array_equal(model.embedding_, expected)
    for graph in (matrix.toarray(), sp.coo_matrix(matrix), upper, np.column_stack([*upper.coords, upper.data])):
        assert np.array_equal(Node2Vec(**QUICK, directed=False).fit_transform(graph), expected)
    assert np.array_equal(*(Node2Vec(**QUICK, weight=None).fit_transform(g) for g in (table, communities[0])))


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.2, 3), (4, 0.3)])
def test_directed_walks_have_the_defined_odds_and_stop_at_dead_ends(p, q):
    weights = np.array([[1, 2, 1, 0, 0], [3, 0, 1, 2, 0], [0, 0, 0, 1, 4], [1, 1, 2, 0, 1], [0, 0, 0, 0, 0]], float)
    walks = Node2Vec(2, p=p, q=q, n_walks=6000, walk_length=8).fit(weights).walks()
    assert np.array_equal(walks[:, 1:] == -1, np.isin(walks[:, :-1], (4, -1)))
    steps = Counter(map(tuple, np.lib.stride_tricks.sliding_window_view(walks, 3, axis=1).reshape(-1, 3).tolist()))
    for back, here in zip(*np.nonzero(weights[:, :4]), strict=True):
        odds = weights[here] * np.where(np.arange(5) == back, 1 / p, np.where(weights[back] > 0, 1, 1 / q))
        seen = np.array([steps[back, here, there] for there in range(5)])
        assert not seen[odds == 0].any()
        assert np.abs(seen / seen.sum() - odds / odds.sum()).max() < 2 / np.sqrt(seen.sum())


def test_only_a_node_without_any_link_gets_zeros():
    graph = nx.DiGraph([("a", "b"), ("b", "c"), ("c", "a"), ("c", "sink"), ("loop", "loop")])
    graph.add_node(("all", "alone"))
    model = Node2Vec(4).fit(graph)
    assert model.embedding_.any(axis=1).tolist() == [True] * 5 + [False]
    assert not model.vectors_of([("all", "alone")]).any()
    assert ["sink"] in model.walks(names=True)


@pytest.mark.parametrize("graph", [nx.path_graph(2), nx.star_graph(3000), nx.complete_bipartite_graph(3, 300)])
@pytest.mark.parametrize("settings", [{}, {"window": 40, "negative": 40, "walk_length": 80, "n_walks": 2}])
def test_hubs_do_not_overshoot(graph, settings):
    vectors = Node2Vec(32, **{"n_walks": 20} | settings).fit_transform(graph)
    assert np.linalg.norm(vectors, axis=1).max() < 15


def test_one_seed_gives_one_result_on_any_cores_and_from_a_run(communities, tmp_path):
    graph = sp.block_diag([communities[0]] * 2)
    model = Node2Vec(**QUICK, n_jobs=1).fit(graph)
    assert np.array_equal(
        model.embedding_, clone(model).set_params(n_jobs=2).fit_transform(graph, run=tmp_path / "run")
    )
    assert np.array_equal(pickle.loads(pickle.dumps(model)).walks(), model.walks())


@pytest.mark.cluster
def test_a_cluster_gives_the_same_vectors(communities):
    graph = sp.triu(communities[0])  # with dead ends
    assert np.array_equal(*(Node2Vec(**QUICK, engine=e).fit_transform(graph) for e in ("threads", "cluster")))


def test_vectors_load_in_gensim(communities):
    pytest.importorskip("gensim")
    keyed = Node2Vec(**QUICK).fit(communities[0]).to_gensim()
    assert {int(name) % 4 for name, _ in keyed.most_similar("5")} == {1}


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "b", 1), ("b", "c", -2)], "from b to c has the weight -2"),
        (sp.csr_array([[0, np.nan], [1, 0]]), "from 0 to 1 has the weight nan"),
        ([("a", "b"), ("b", None)], "Row 1 .* lacks a node"),
        (np.ones((9, 5)), "no graph"),
        (sp.csr_array((3, 4)), "square"),
        (nx.empty_graph(3), "no links"),
        ("graph.edg", "read_edge_list"),
    ],
)
def test_bad_graphs_are_refused(graph, message):
    with pytest.raises(InputError, match=message):
        Node2Vec().fit(graph)


def test_a_graph_too_large_for_its_memory_is_refused_with_what_it_needs():
    with pytest.raises(BudgetError, match=r"200,000 nodes.*--memory .*GB"):
        Node2Vec(1024, memory="1GB").fit(sp.eye_array(200_000, k=1))
