"""What stays in its file must equal what is loaded from it."""

import pickle
import uuid

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from featurenet_dist import io
from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions
from featurenet_dist.io.parquet_files import ParquetTable
from featurenet_dist.long_columns import LazyNames
from featurenet_dist.rows import Rows, in_memory

pytestmark = pytest.mark.usefixtures("long_at_100")

N = 300
X = np.random.default_rng(0).normal(size=(N, 12)).astype(np.float32)
NAMES = [f"cell {row}" for row in range(N)]
LABELS = [None if row % 17 == 0 else "abc"[row // 100] for row in range(N)]
COLUMNS = {f"g{column}": X[:, column] for column in range(12)}


def write_parts(folder, table, sizes=(130, 0, 20, 150)):
    folder.mkdir()
    for number, start in enumerate(np.cumsum([0, *sizes[:-1]])):
        pq.write_table(table.slice(start, sizes[number]), folder / f"part-{number + 8}.parquet", row_group_size=60)
    return folder


def dense(block):
    return block.toarray() if sp.issparse(block) else block


def read_both(path, options=io.reading.NO_OPTIONS, columns=None):
    lazy, loaded = io.read(path, options, columns, lazy=True), io.read(path, options, columns)
    assert isinstance(lazy.X, Rows) and lazy.X.portable
    rows, whole = pickle.loads(pickle.dumps(lazy.X)), dense(in_memory(loaded.X))
    assert (rows.shape, rows.dtype) == (whole.shape, whole.dtype)
    cuts = np.sort(np.random.default_rng(1).integers(N + 1, size=(30, 2)))
    for start, stop in [*cuts, *((start, start + 25) for start in range(0, N, 25))]:
        np.testing.assert_array_equal(dense(rows.read(start, stop)), whole[start:stop])
    assert lazy.column_names == loaded.column_names
    assert list(pickle.loads(pickle.dumps(lazy.row_names)) or ()) == list(loaded.row_names or ())
    for role in ("labels", "groups", "batch", "target"):
        np.testing.assert_array_equal(getattr(lazy, role), getattr(loaded, role))
    assert (lazy.notes, lazy.doubts, lazy.supervised) == (loaded.notes, loaded.doubts, loaded.supervised)
    return lazy


@pytest.mark.parametrize("in_parts", [False, True])
def test_plain_columns_with_every_role(tmp_path, in_parts):
    roles = {"sample": NAMES, "label": pa.array(LABELS).dictionary_encode(), "batch": np.arange(N) % 3}
    others = {"donor": [f"d{row % 9}" for row in range(N)], "fat": [None, *X[1:, 0] ** 2], "count": np.arange(N) % 7}
    table, path = pa.table(roles | COLUMNS | others), tmp_path / "cells.parquet"
    if in_parts:
        write_parts(path, table)
    else:
        pq.write_table(table, path)
    data = read_both(path, ReadOptions(target="fat"))
    np.testing.assert_array_equal(data.X.read(0, N), np.column_stack([X, others["count"]]))
    assert isinstance(data.row_names, LazyNames)
    assert (data.row_names[-1], data.row_names[250:120:-7]) == (NAMES[-1], NAMES[250:120:-7])
    assert data.labels.tolist() == LABELS and data.groups.tolist() == others["donor"]


def test_vectors_in_partitions_matched_to_a_model(tmp_path):
    table = pa.table({"id": np.arange(N) + 1000, "embedding": list(X), "label": [str(row // 100) for row in range(N)]})
    pq.write_to_dataset(table, tmp_path / "rows", partition_cols=["label"], row_group_size=40)
    data = read_both(tmp_path / "rows", columns=["embedding_5", "embedding_2"])
    np.testing.assert_array_equal(data.X.read(0, N), X[:, [5, 2]])
    assert data.labels.tolist() == [row // 100 for row in range(N)]


def test_a_copy_of_the_labels_is_no_feature(tmp_path):
    pq.write_table(pa.table(COLUMNS | {"code": np.arange(N) // 100 * 2.5, "label": LABELS}), tmp_path / "t.parquet")
    assert read_both(tmp_path / "t.parquet").column_names == list(COLUMNS)


@pytest.mark.parametrize("visits", [1, 3])
def test_case_numbers_group_the_rows_if_they_repeat(tmp_path, visits):
    columns = {"sample": NAMES, "nr": 1 + np.arange(N) // visits, "subject": [f"p{row}" for row in range(N)]}
    pq.write_table(pa.table(columns | COLUMNS), tmp_path / "t.parquet")
    assert (read_both(tmp_path / "t.parquet").groups is None) == (visits == 1)


def test_a_sample_sheet_is_joined_by_name(tmp_path):
    pq.write_table(pa.table({"sample": NAMES} | COLUMNS), tmp_path / "t.parquet")
    pd.DataFrame({"sample": NAMES, "kind": LABELS})[::-1].to_csv(tmp_path / "sheet.csv", index=False)
    assert read_both(tmp_path / "t.parquet", ReadOptions(f"{tmp_path}/sheet.csv:kind")).labels.tolist() == LABELS


def test_short_tables_and_numbers_stored_as_text_are_loaded(tmp_path):
    pq.write_table(pa.table(COLUMNS).slice(0, 100), tmp_path / "short.parquet")
    pq.write_table(pa.table(COLUMNS | {"late": X[:, 0].astype(str)}), tmp_path / "text.parquet")
    assert io.read(tmp_path / "short.parquet", lazy=True).X.shape == (100, 12)
    for name in ("short", "text"):
        assert isinstance(io.read(tmp_path / f"{name}.parquet", lazy=True).X, np.ndarray)


def test_faults_far_down_name_their_row(tmp_path):
    pq.write_table(pa.table({"v": [*X[:250], X[250, :5], *X[251:]]}), tmp_path / "ragged.parquet")
    with pytest.raises(InputError, match="row 251: 'v' has 5 numbers"):
        io.read(tmp_path / "ragged.parquet", lazy=True).X.read(240, 260)
    pq.write_table(pa.table({"sample": [*NAMES[:-1], "Total"]} | COLUMNS), tmp_path / "summed.parquet")
    with pytest.raises(InputError, match=r"row 300.*seems to sum up"):
        io.read(tmp_path / "summed.parquet", lazy=True)


def test_tasks_in_turn_decode_a_row_group_once(tmp_path, monkeypatch):
    pq.write_table(pa.table(COLUMNS), tmp_path / "t.parquet")
    rows, starts, from_group = io.read(tmp_path / "t.parquet", lazy=True).X, [], ParquetTable._from_group
    monkeypatch.setattr(ParquetTable, "_from_group", lambda *given: starts.append(given) or from_group(*given))
    blocks = [pickle.loads(pickle.dumps(rows)).read(start, start + 30) for start in range(0, N, 30)]
    np.testing.assert_array_equal(np.vstack(blocks), X)
    assert len(starts) == 1


@pytest.mark.parametrize("name", ["cells", "cells/part-8.parquet"])
def test_parquet_on_s3(tmp_path, s3, name):
    table, prefix = pa.table({"sample": NAMES, "label": LABELS} | COLUMNS), f"runs/{uuid.uuid4().hex}"
    for part in write_parts(tmp_path / "cells", table, (130, 170) if name == "cells" else (N,)).iterdir():
        s3.pipe_file(f"{prefix}/cells/{part.name}", part.read_bytes())
    data = io.read(f"s3://{prefix}/{name}", lazy=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data.X)).read(50, 290), X[50:290])
    assert (list(data.row_names), data.labels.tolist()) == (NAMES, LABELS)
    np.testing.assert_array_equal(io.read(f"s3://{prefix}/{name}").X, X)


@pytest.fixture
def cells():
    obs = {"label": pd.Categorical(LABELS), "donor": [f"d{row % 9}" for row in range(N)], "age": X[:, 0]}
    types = {"feature_types": ["Gene Expression"] * 10 + ["Antibody Capture"] * 2}
    obs, var = (pd.DataFrame(table, pd.Index(at, dtype=object)) for table, at in ((obs, NAMES), (types, COLUMNS)))
    data = anndata.AnnData(sp.csr_matrix(np.maximum(X, 0)), obs, var, layers={"scaled": X}, obsm={"X_pca": X[:, :3]})
    data.raw = data
    return data


@pytest.mark.parametrize("matrix", [None, "scaled", "raw", "obsm/X_pca"])
def test_a_long_h5ad_stays_in_its_file(tmp_path, cells, matrix):
    cells.write_h5ad(tmp_path / "cells.h5ad", compression="gzip")
    data = read_both(tmp_path / "cells.h5ad", ReadOptions(matrix=matrix, target="age"))
    assert isinstance(data.row_names, LazyNames) and list(data.row_names) == NAMES
    assert data.labels.tolist() == LABELS and len(set(data.groups)) == 9


def test_an_h5ad_stored_by_columns_is_loaded(tmp_path, cells):
    cells.X = sp.csc_matrix(X)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(io.read(tmp_path / "cells.h5ad", lazy=True).X.toarray(), X[:, :10])


@pytest.mark.filterwarnings("ignore")  # about zarr's formats
def test_a_long_zarr_keeps_its_names(tmp_path, cells):
    cells.write_zarr(tmp_path / "cells.zarr")
    assert isinstance(read_both(tmp_path / "cells.zarr").row_names, LazyNames)
