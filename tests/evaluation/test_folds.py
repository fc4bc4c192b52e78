import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from featurenet_dist.errors import InputError
from featurenet_dist.folds import make_folds, make_target_folds
from featurenet_dist.related import copy_numbers, related_rows
from featurenet_dist.targets import as_target, encode, require_classes

rng = np.random.default_rng(0)


def test_groups_names_and_copies_join_through_each_other():
    X = rng.normal(size=(8, 5))
    X[3] = X[2]
    names, groups = ["a", "b", "b", "c", "", "", "d", "e"], [0, 0, 1, 2, 3, 4, 5, 5]
    assert related_rows(X, names, groups).tolist() == [0, 0, 0, 0, 1, 2, 3, 3]
    assert related_rows(pd.DataFrame(X, index=names)).tolist() == [0, 1, 1, 1, 2, 3, 4, 5]
    assert related_rows(X[3:], list("vwxyz"), np.arange(5)) is None


@given(st.integers(0, 1000))
def test_copies_are_the_rows_that_numpy_finds_equal(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 0, 0, 0, 0, 0, 0, 1, -1, 2], (12, 40))[rng.integers(12, size=20)].astype(float)
    X[0], X[1] = X[2][::-1], -X[2]
    expected = pd.factorize(np.unique(X + 0.0, axis=0, return_inverse=True)[1].ravel())[0]
    assert copy_numbers(X).tolist() == expected.tolist()
    assert copy_numbers(sp.csr_array(X[:9]), np.asfortranarray(X[9:], np.float32)).tolist() == expected.tolist()


def test_rows_that_coincide_by_chance_are_no_copies():
    assert related_rows(rng.integers(2, size=(200, 4))) is None
    assert related_rows(np.eye(3)[np.arange(60) % 3]) is None
    assert related_rows(np.tile(rng.normal(size=(50, 2)), (2, 1))).max() == 49


@pytest.mark.parametrize("n_groups", [30, 150, 2000])
def test_grouped_folds_are_as_even_as_scikit_learns(n_groups):
    groups = rng.integers(n_groups, size=400)
    labels = rng.choice(3, n_groups, p=[0.6, 0.3, 0.1])[groups]
    ours, theirs = make_folds(labels, groups, 5), np.empty(400, int)
    for fold, (_, test) in enumerate(StratifiedGroupKFold(5).split(labels, labels, groups)):
        theirs[test] = fold
    unevenness = [pd.crosstab(folds, labels, normalize="columns").std().mean() for folds in (ours, theirs)]
    assert unevenness[0] <= unevenness[1] + 0.005
    for folds in (ours, make_target_folds(rng.normal(size=400), groups, 5)):
        assert pd.Series(folds).groupby(groups).nunique().max() == 1
        assert len(set(folds)) == 5
    assert not np.array_equal(ours, make_folds(labels, groups, 5, seed=1))


@pytest.mark.parametrize(
    "values",
    [
        rng.normal(size=12).round(2),
        rng.normal(17, 3, 215).round(1),
        rng.normal(170, 22, 215).round(),
        rng.normal(7, 0.3, 2000).round(1),
        rng.normal(55, 12, 1000).round().astype(int),
        rng.normal(17, 3, 215).round(1).astype(str),
        [f"patient {number}" for number in range(30)],
    ],
)
def test_measurements_are_never_classes(values):
    with pytest.raises(InputError, match="--target"):
        require_classes(values)


@pytest.mark.parametrize(
    "values",
    [
        [0.5, 1.0, 2.5] * 4,
        [-1, 1, None] * 3,
        np.repeat(np.arange(100), 2),
        np.repeat(np.arange(101, 181, 2), 10),
        np.minimum(rng.zipf(1.7, 500), 65),
        pd.Categorical(rng.normal(17, 3, 215).round(1)),
        [*range(40), *[None] * 360],
    ],
)
def test_numbered_classes_are_classes(values):
    require_classes(values)
    assert encode(values).max() > 0


def test_a_target_holds_numbers():
    assert np.array_equal(as_target([1, None, "2.5"]), [1, np.nan, 2.5], equal_nan=True)
    with pytest.raises(InputError, match="--labels"):
        as_target(["low", "high"])
