"""Fixed-order products and the search for neighbours, exact and by cells."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from featurenet_dist import FeatureNet
from featurenet_dist.data import check_data
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.nearest import nearest
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.job import Job
from featurenet_dist.kernels.combine import combine
from featurenet_dist.rows import as_rows
from featurenet_dist.steps.correlation import standardize
from featurenet_dist.steps.neighbors import build_index


@settings(max_examples=60)
@given(st.integers(0, 999), st.integers(1, 70), st.integers(1, 300), st.integers(1, 40), st.integers(1, 9))
def test_nearest_equals_sorting_all_products(seed, n_queries, n_points, width, k):
    rng, k = np.random.default_rng(seed), min(k, n_points)
    queries, points = (rng.integers(-4, 5, (n, width)).astype(np.float32) for n in (n_queries, n_points))
    panels = [{"points": part} for part in np.array_split(points, min(3, n_points))]
    found, products = nearest({"points": queries}, panels, k, width), queries @ points.T
    expected = np.argsort(-products, axis=1, kind="stable")[:, :k]  # whole numbers, so ties are exact
    assert np.array_equal(found.nodes, expected)
    assert np.array_equal(found.similarities, np.take_along_axis(products, expected, axis=1))


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 20), st.integers(1, 30), st.integers(1, 40))
def test_combine_is_a_product_that_ignores_batch_and_form(seed, n, depth, width):
    rng = np.random.default_rng(seed)
    weights, table = (
        rng.normal(size=(n, depth)) * (rng.random((n, depth)) < 0.5),
        rng.random((depth, width), np.float32),
    )
    product = combine(weights, table)
    np.testing.assert_allclose(product, weights @ table, atol=1e-12)
    assert np.array_equal(product, combine(sp.csr_array(weights), table))
    assert np.array_equal(product[-1:], combine(weights[-1:], table))


def test_reported_recall_is_the_true_recall(monkeypatch):
    monkeypatch.setattr("featurenet_dist.steps.neighbors.MAX_PANEL_VALUES", 20_000)  # cells then straddle panels
    points = unit_rows(np.random.default_rng(0).normal(size=(6000, 10)))
    job, nodes = Job(ThreadEngine(2)), Nodes(np.arange(6000))
    rows = check_data(as_rows(points), None, job.engine).rows
    index = job.step(build_index, job.step(standardize, rows, nodes, "cosine"), nodes, approximate=True)
    found = index.search({"points": points[:1500]}, 11).nodes[:, 1:]
    truth = np.argsort(-points[:1500] @ points.T, axis=1)[:, 1:11]
    recall = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(found, truth, strict=True)])
    assert index.panels.count > 1
    assert 0.9 < recall < 0.999
    assert recall == pytest.approx(index.recall, abs=0.02)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_approximate_graph_is_near_the_exact_one_and_repeatable(some_digits, recipe):
    X, options = some_digits[0], {"recipe": recipe, "tau": 0.95, "n_walks": 1}
    exact = FeatureNet(**options).fit(X).graph_
    one, five = (FeatureNet(neighbors="approximate", n_jobs=n, **options).fit(X) for n in (1, 5))
    assert exact.multiply(one.graph_).nnz > 0.9 * exact.nnz
    assert np.array_equal(one.embedding_, five.embedding_)
    np.testing.assert_allclose(one.transform(X[::7]), one.embedding_[::7], atol=1e-4)
