"""The paper's graph against its definition in float64."""

from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from featurenet_dist import Settings, pipeline
from featurenet_dist.graph.layout import Layout
from featurenet_dist.io import Dataset


def graph_of(X, panel=None, tile=None, dtype=np.float64, **options):
    def layout(n_nodes, width, values_per_row):
        return Layout(n_nodes, width, panel, tile, dtype)

    with patch.object(Layout, "for_data", layout) if panel else nullcontext():
        return pipeline.build_graph(Dataset(X), Settings(recipe="paper", **options))


def differences(graph, similarity, k, tau, rounding=1e-5):
    """Links that the definition demands or forbids beyond rounding, and wrong weights."""
    c = similarity - 9 * np.eye(len(similarity))
    descending = -np.sort(-c, axis=1)
    k = min(k, len(c) - 1)
    sure = (c >= tau + rounding) | (c > descending[:, [k]] + rounding)
    possible = (c >= tau - rounding) | (c >= descending[:, [k - 1]] - rounding)
    weights = graph.toarray()
    linked = weights > 0
    wrong_weight = linked & (np.abs(weights - np.maximum(c, 0)) > rounding)
    too_few = linked.sum(axis=1) < k
    return (
        np.sum((sure | sure.T) & ~linked)
        + np.sum(linked & ~(possible | possible.T))
        + wrong_weight.sum()
        + too_few.sum()
    )


def random_rows(seed, n, width, density):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, 3)) @ rng.normal(size=(3, width)) + rng.normal(size=(n, width))) * (
        rng.random((n, width)) < density
    )
    X[:, 0] = rng.normal(size=n)  # no row is empty or a copy
    return X


@settings(max_examples=120)
@given(
    seed=st.integers(0, 999),
    n=st.integers(2, 90),
    width=st.integers(3, 60),
    density=st.sampled_from([0.05, 0.4, 1]),
    sparse=st.booleans(),
    k=st.integers(1, 12),
    tau=st.floats(-1, 1),
    panel=st.integers(7, 50),
    tile=st.integers(3, 40),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_graph_equals_the_definition(seed, n, width, density, sparse, k, tau, panel, tile, dtype):
    X = random_rows(seed, n, width, density)
    graph = graph_of(sp.csr_array(X) if sparse else X, panel, tile, dtype, k=k, tau=tau)
    assert differences(graph, np.corrcoef(X), k, tau) == 0
    assert (graph != graph.T).nnz == 0
    assert graph.has_canonical_format


@pytest.mark.parametrize(("k", "tau"), [(4, 0.6), (6, 0.6), (5, 0.5), (5, 0.7)])
def test_the_oracle_notices_another_graph(k, tau):
    X = random_rows(0, 80, 30, 1)
    assert differences(graph_of(X, k=5, tau=0.6), np.corrcoef(X), k, tau) > 0


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_own_layout_with_several_panels(form):
    X = random_rows(1, 2300, 120, 0.1)
    assert differences(graph_of(form(X), k=50, tau=0.5), np.corrcoef(X), 50, 0.5) == 0


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_other_metrics(form):
    X = np.round(random_rows(2, 70, 40, 0.3), 1) + np.eye(70, 40)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    for metric, similarity in (("cosine", unit @ unit.T), ("spearman", np.corrcoef(rankdata(X, axis=1)))):
        assert differences(graph_of(form(X), k=3, tau=0.4, metric=metric), similarity, 3, 0.4) == 0
        assert differences(graph_of(form(X), k=3, tau=0.4), similarity, 3, 0.4) > 0


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("panel", "tile"), [(40, 40), (7, 3)])
def test_ties_go_to_the_lower_index(form, panel, tile):
    linked = graph_of(form(np.eye(40)), panel, tile, k=2, tau=0.9).toarray() > 0  # all correlations are −1/39
    assert [np.flatnonzero(row).tolist() for row in linked[2:]] == [[0, 1]] * 38


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "change",
    [
        lambda X: X.astype(np.uint8),
        lambda X: (X * 128 - 16000).astype(np.int16),
        lambda X: X / 256 + 1e9,
        lambda X: X * 1e-30,
        lambda X: (X * 1e30).astype(np.float32),
        lambda X: X * 1e200,
    ],
)
def test_extreme_values_give_the_exact_graph(form, change):
    X = np.random.default_rng(3).integers(0, 256, (60, 25)).astype(float)
    assert differences(graph_of(form(change(X)), 17, 9, np.float32, k=4, tau=0.3), np.corrcoef(X), 4, 0.3) == 0


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_copies_link_only_to_the_first_and_constant_rows_to_none(form):
    distinct = random_rows(4, 30, 20, 0.5)
    X = np.vstack(
        [np.zeros(20), distinct[:9], distinct[2], np.full(20, 7), distinct[9:], distinct[[2, 29]], np.zeros(20)]
    )
    graph = graph_of(form(X), 8, 5, k=3, tau=0.5).toarray()
    firsts = np.r_[1:10, 12:33]
    assert differences(sp.csr_array(graph[np.ix_(firsts, firsts)]), np.corrcoef(distinct), 3, 0.5) == 0
    assert [np.flatnonzero(graph[row]).tolist() for row in (10, 33, 34, 0, 11, 35)] == [[3], [3], [32], [], [], []]
    assert np.array_equal(graph, graph.T)
