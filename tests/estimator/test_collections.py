"""Dask arrays and data frames, on Dask's own threads."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from featurenet_dist import FeatureNet

QUICK = {"n_walks": 2, "walk_length": 20}
pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.fixture(scope="module")
def table(some_digits):
    return pd.DataFrame(some_digits[0][:300], index=np.arange(300) * 7).add_prefix("pixel")


def test_a_data_frame_is_fitted_and_transformed_lazily_with_its_index(table, tmp_path):
    expected, seen = FeatureNet(4, **QUICK).set_output(transform="pandas").fit(table), []
    frame = dd.from_pandas(table, npartitions=4)
    model = FeatureNet(4, **QUICK).set_output(transform="pandas").fit(frame)
    assert np.array_equal(model.embedding_, expected.embedding_)
    assert list(model.feature_names_in_) == list(table.columns)

    watched = frame.map_partitions(lambda part: seen.append(len(part)) or part, meta=table[:0])
    lazy = model.transform(watched.map_partitions(lambda part: part[part.index > 700], meta=table[:0]))
    assert seen == []
    pd.testing.assert_frame_equal(lazy.compute(), expected.transform(table[table.index > 700]), check_exact=True)
    lazy.to_parquet(tmp_path / "out")
    assert np.array_equal(pd.read_parquet(tmp_path / "out"), expected.embedding_[101:])
    assert np.array_equal(model.unfamiliar(frame).compute(), expected.unfamiliar(table))
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list(table.columns[::-1])])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_arrays_of_unknown_chunks(table, form):
    X = table.to_numpy()
    array = da.from_array(X, chunks=(70, 30))
    unknown = array.rechunk({1: -1})[array[:, 20] > 3].map_blocks(form, meta=form(X[:0]))
    kept = form(X[X[:, 20] > 3])
    model = FeatureNet(**QUICK).fit(unknown)
    assert np.array_equal(model.embedding_, FeatureNet(**QUICK).fit_transform(kept))
    lazy = model.transform(unknown)
    assert isinstance(lazy, da.Array)
    assert np.array_equal(lazy.compute(), model.transform(kept))
    with pytest.raises(ValueError, match="has 60 features"):
        model.transform(array[:, :60])
