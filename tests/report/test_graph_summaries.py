import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics import adjusted_rand_score

from featurenet_dist.report import find_communities
from featurenet_dist.report.classes import Classes
from featurenet_dist.report.links import ClassLinks, link_density


def planted(sizes, inside, outside, seed=0):
    random = np.random.default_rng(seed)
    blocks = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    upper = np.triu(random.random((len(blocks),) * 2) < np.where(blocks[:, None] == blocks, inside, outside), 1)
    return sp.csr_array((upper | upper.T).astype(np.float32)), blocks


@pytest.mark.parametrize("seed", range(3))
def test_planted_communities_are_found_and_ranked_by_size(seed):
    graph, blocks = planted([150, 100, 60, 40], 0.4, 0.01, seed)
    np.testing.assert_array_equal(find_communities(graph, seed), blocks)
    assert adjusted_rand_score(blocks, find_communities(planted([150, 100, 60, 40], 0.1, 0.1, seed)[0])) < 0.05


def test_modularity_matches_networkx(digits):
    nx = pytest.importorskip("networkx")
    graph, found = nx.from_scipy_sparse_array(digits.graph), find_communities(digits.graph)
    ours = nx.community.modularity(graph, [np.flatnonzero(found == code).tolist() for code in set(found)])
    assert ours > nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=0)) - 0.005


def test_weights_decide_where_every_pair_is_linked():
    halves = np.arange(20) % 2
    graph = np.where(halves[:, None] == halves, 1, 0.01) - np.eye(20)
    assert adjusted_rand_score(halves, find_communities(graph)) == 1


def test_rows_without_links_have_no_community(ring):
    graph = sp.block_diag([ring(1), ring(2), ring(3), ring(1)], format="csr")
    assert find_communities(graph).tolist() == [-1, 1, 1, 0, 0, 0, -1]
    assert find_communities(sp.csr_array((2, 2))).tolist() == [-1, -1]


def test_wide_indices_give_the_same_communities(digits):
    wide = digits.graph.copy()
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    np.testing.assert_array_equal(find_communities(wide), find_communities(digits.graph))


def test_summaries_do_not_copy_the_graph():
    graph, blocks = planted([500] * 3, 0.9, 0.1)

    def summarise():
        ClassLinks.count(graph, Classes.of(blocks, 1500))
        link_density(graph, np.argsort(blocks), 50)

    summarise()  # loads the kernels
    tracemalloc.start()
    summarise()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < graph.indices.nbytes / 4


def test_share_within_a_class_leaves_out_unlabelled_rows(digits):
    labels = np.where(np.arange(300) % 3, digits.labels, np.nan)
    left, right = (labels[ends] for ends in digits.graph.nonzero())
    expected = np.mean((left == right)[~np.isnan(left + right)])
    assert ClassLinks.count(digits.graph, Classes.of(labels, 300)).share == pytest.approx(expected)


def test_shuffled_labels_link_by_chance(digits):
    links = ClassLinks.count(digits.graph, Classes.of(np.random.default_rng(0).permutation(digits.labels), 300))
    assert links.share == pytest.approx(links.chance @ links.chance, abs=0.025)


def test_density_is_the_reordered_matrix_in_blocks(digits):
    order = np.random.default_rng(0).permutation(300)
    dense = digits.graph.toarray()[np.ix_(order, order)]
    np.testing.assert_array_equal(link_density(digits.graph, order, 400), dense)
    np.testing.assert_allclose(link_density(digits.graph, order, 30), dense.reshape(30, 10, 30, 10).mean(axis=(1, 3)))


def test_classes_are_in_natural_order_and_minus_one_is_a_class():
    classes = Classes.of(["day 10", None, 1.0, "day 2", -1, np.nan, "NA"], 7)
    assert classes.names == ["-1", "1", "day 2", "day 10", "NA"]
    assert classes.codes.tolist() == [3, -1, 1, 2, 0, -1, 4]
