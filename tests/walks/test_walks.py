import numpy as np
import pytest
import scipy.sparse as sp
from scipy.stats import chi2

from featurenet_dist.walks import Walker, walk_tables


@pytest.fixture(scope="module")
def weights():
    rng = np.random.default_rng(0)
    upper = np.triu(rng.uniform(0.05, 1, (9, 9)) * (rng.random((9, 9)) < 0.5), 1)
    upper[:, 8], upper[0, 8] = 0, 0.3  # a leaf, from which a walk must return
    return (upper + upper.T).astype(np.float32)


def walks_on(weights, p, q, span=(0, 9000), length=40, seed=0):
    walker = Walker(p, q, length, seed)
    return walker(walker.with_starts(walk_tables(sp.csr_array(weights))), span)


def p_value(counts, odds):
    """Of the counts along the last axis, given odds that follow the definition."""
    expected = counts.sum(axis=-1, keepdims=True) * odds / odds.sum(axis=-1, keepdims=True)
    assert counts[odds == 0].sum() == 0
    enough = expected > 5
    assert counts[~enough].sum() < 2 * expected[~enough].sum() + 10
    freedom = enough.sum() - enough.any(axis=-1).sum()
    return chi2.sf(np.sum((counts - expected)[enough] ** 2 / expected[enough]), max(freedom, 1))


def second_order_p_value(walks, weights, p, q):
    counts = np.zeros((len(weights),) * 3)
    np.add.at(counts, (walks[:, :-2], walks[:, 1:-1], walks[:, 2:]), 1)
    bias = np.where(np.eye(len(weights)), 1 / p, np.where(weights > 0, 1, 1 / q))
    return p_value(counts, bias[:, None, :] * weights[None])


@pytest.mark.parametrize("tables", ["all", "no bitset", "no alias"])
@pytest.mark.parametrize(
    ("p", "q"), [(1, 1), (0.75, 1.5), (0.25, 4), (4, 0.25), (0.25, 0.5), (2, 1), (0.02, 1), (900, 300), (1e3, 1e-3)]
)
def test_transitions_have_the_exact_probabilities(weights, p, q, tables, monkeypatch):
    if tables == "no alias":
        monkeypatch.setattr("featurenet_dist.walks.tables._needs_alias", lambda *_: False)
    if tables == "no bitset":
        monkeypatch.setattr("featurenet_dist.walks.tables.MAX_BITSET_NODES", 0)
    assert second_order_p_value(walks_on(weights, p, q), weights, p, q) > 1e-4


def test_only_many_links_of_even_weight_go_without_an_alias_table(monkeypatch):
    even = np.random.default_rng(0).uniform(0.7, 1, (40, 40)).astype(np.float32)
    one_stands_out = even.copy()
    one_stands_out[0, 1:] = 1e-6

    def has_alias(matrix):
        return len(walk_tables(sp.csr_array(matrix))["alias"]) > 0

    assert has_alias(even)
    monkeypatch.setattr("featurenet_dist.walks.tables.MANY_LINKS", 1000)
    assert [has_alias(matrix) for matrix in (even, even**20, one_stands_out)] == [False, True, True]


def test_the_check_notices_a_wrong_bias_or_ignored_weights(weights):
    walks = walks_on(weights, 0.75, 1.5)
    assert second_order_p_value(walks, weights, 0.8, 1.5) < 1e-6
    assert second_order_p_value(walks, weights, 0.75, 1.4) < 1e-6
    assert second_order_p_value(walks_on(np.sign(weights), 0.75, 1.5), weights, 0.75, 1.5) < 1e-6


def test_first_steps_follow_the_weights_from_every_node_equally(weights):
    walks, counts = walks_on(weights, 0.25, 4), np.zeros((9, 9))
    np.add.at(counts, (walks[:, 0], walks[:, 1]), 1)
    assert (counts.sum(axis=1) == 1000).all()
    assert p_value(counts, weights) > 1e-4


def test_a_walk_depends_on_its_number_and_seed_and_not_on_its_shard(weights):
    whole = walks_on(weights, 0.5, 2, (0, 400))
    assert np.array_equal(
        whole, np.vstack([walks_on(weights, 0.5, 2, span) for span in ((0, 3), (3, 290), (290, 400))])
    )
    assert not np.array_equal(whole, walks_on(weights, 0.5, 2, (0, 400), seed=1))


def test_walk_numbers_go_past_32_bits(weights):
    far = 9 * 2**32
    near, later = walks_on(weights, 1, 1, (0, 9)), walks_on(weights, 1, 1, (far, far + 9))
    assert np.array_equal(near[:, 0], later[:, 0])
    assert not np.array_equal(near, later)


def test_links_may_lie_past_32_bit_offsets(weights, tmp_path):
    walker, far = Walker(0.5, 2, 20, 0), 2**31 + 5
    tables = walker.with_starts(walk_tables(sp.csr_array(weights)))
    moved = {**tables, "indptr": tables["indptr"] + far}
    for name in ("indices", "weights", "alias"):  # files with a hole, which takes no space
        small = tables[name]
        moved[name] = np.memmap(tmp_path / name, small.dtype, "w+", shape=(far + len(small), *small.shape[1:]))
        moved[name][far:] = small
    assert np.array_equal(walker(moved, (0, 200)), walker(tables, (0, 200)))
