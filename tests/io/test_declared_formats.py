"""Formats that declare their layout are read with no flag."""

import gzip
import io
import struct
import warnings

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdata
import scipy.io
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, convert, read
from featurenet_dist.rows import in_memory

KINDS = ["case", "case", "control"] * 4

pytestmark = pytest.mark.usefixtures("small_blocks")


def dense(dataset):
    matrix = in_memory(dataset.X)
    return matrix.toarray() if sp.issparse(matrix) else matrix


def check(dataset, counts):
    assert_array_equal(dense(dataset), counts.T)
    assert (list(dataset.row_names), list(dataset.column_names)) == (list(counts), list(counts.index))


def line(*cells):
    return "\t".join(map(str, cells)) + "\n"


def beside(counts, corner, **columns):
    table = pd.concat([pd.DataFrame(columns, counts.index), counts], axis=1)
    return table.rename_axis(corner).to_csv(sep="\t")


def featurecounts(counts):
    exons = [";".join(str(1000 * gene + exon) for exon in range(1 + gene % 30)) for gene in range(40)]
    table = beside(counts, "Geneid", Chr=7, Start=exons, End=exons, Strand="+", Length=counts.iloc[:, 0])
    return '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n' + table


def gct_13(counts):
    header, rows = beside(counts, "id", symbol="x", entrez=range(40)).split("\n", 1)
    about = line("kind", "na", "na", *KINDS) + "".join(line(f"dose{i}", "na", "na", *range(12)) for i in range(9))
    return f"#1.3\n40\t12\t2\t10\n{header}\n{about}{rows}"


def series_matrix(counts):
    tags = [[f'"kind: {kind}"', '"age: 40"'][:: 1 if i % 2 else -1] for i, kind in enumerate(KINDS)]
    about = "".join(line("!Sample_characteristics_ch1", *cells) for cells in zip(*tags, strict=True))
    table = counts.rename_axis("ID_REF").to_csv(sep="\t", quoting=2)
    return f'!Series_title\t"A 5" disk"\n\n{about}!series_matrix_table_begin\n{table}!series_matrix_table_end\n'


def data_set(counts):
    subsets = "".join(
        f"^SUBSET = GDS1_{kind}\n!subset_description = {kind}\n"
        f"!subset_sample_id = {','.join(counts.columns[np.array(KINDS) == kind])}\n!subset_type = kind\n"
        for kind in set(KINDS)
    )
    table = beside(counts.assign(**{"Gene ID": 7}), "ID_REF", IDENTIFIER="x")
    return (
        f"^DATABASE = Geo\n^DATASET = GDS1\n{subsets}#ID_REF = probe\n!dataset_table_begin\n{table}!dataset_table_end\n"
    )


def family(counts):
    text = "^SERIES = GSE1\n^PLATFORM = GPL1\n!platform_table_begin\nID\tVALUE\na\t1\n!platform_table_end\n"
    for number, (name, kind) in enumerate(zip(counts, KINDS, strict=True)):
        table = pd.DataFrame({"VALUE": counts[name], "ABS_CALL": "P"}).rename_axis("ID_REF")[:: -1 if number % 2 else 1]
        text += f"^SAMPLE = {name}\n!Sample_characteristics_ch1 = kind: {kind}\n#VALUE = signal\n!sample_table_begin\n"
        text += table.to_csv(sep="\t") + "!sample_table_end\n"
    return text


FRAMES = {
    "featureCounts": featurecounts,
    "GCT 1.2": lambda counts: "#1.2\n40\t12\n" + beside(counts, "NAME", Description=range(40)),
    "GCT 1.3": gct_13,
    "series matrix": series_matrix,
    "data set": data_set,
    "family": family,
}


@pytest.fixture
def arrays(counts):
    return counts.rename(columns=lambda name: f"GSM{name[1:]}", index={"GENE39": "y", "GENE0": "class"})


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize("kind", FRAMES)
def test_a_framed_table(kind, arrays, write):
    text = FRAMES[kind](arrays)
    check(read(write(text, "a.txt")), arrays)
    check(read(write(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")), "a.gz")), arrays)
    assert_array_equal(read(write(text), ReadOptions(transpose=False)).X, arrays)


@pytest.mark.parametrize("kind", ["featureCounts", "GCT 1.2", "GCT 1.3", "series matrix"])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_frame_that_a_spreadsheet_has_padded(kind, separator, arrays, write):
    rows = pd.DataFrame([text.replace('"', "").split("\t") for text in FRAMES[kind](arrays).splitlines()])
    check(read(write(rows.to_csv(sep=separator, header=False, index=False))), arrays)


@pytest.mark.parametrize("kind", ["GCT 1.3", "series matrix", "data set", "family"])
def test_a_frame_describes_its_samples(kind, arrays, write):
    path = write(FRAMES[kind](arrays))
    assert read(path).sheet["kind"].tolist() == KINDS and "--labels can choose 'kind'" in read(path).describe()
    assert read(path, ReadOptions(labels="Kind")).labels.tolist() == KINDS
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        read(path, ReadOptions(labels="kinds"))
    if kind != "family":
        assert read(path, ReadOptions(labels="kind", ignore=["GSM01"])).labels.tolist() == KINDS[1:]


@pytest.mark.parametrize("kind", list(FRAMES)[1:])
def test_a_frame_that_is_cut_short(kind, arrays, write):
    with pytest.raises(InputError, match="Fetch it again"):
        read(write("".join(FRAMES[kind](arrays).splitlines(keepends=True)[:-3])))


def test_a_series_without_values(arrays, write):
    with pytest.raises(InputError, match="supplementary files"):
        read(write(series_matrix(arrays[:0])))


def test_a_gct_finds_its_cls(counts, write):
    write("12 2 1\n# case control\n" + " ".join("001" * 4), "study.cls")
    assert read(write(FRAMES["GCT 1.2"](counts), "study.gct")).labels.tolist() == KINDS


ARFF = """% Don't mind this comment
@RELATION 'a study'
@attribute name string
@attribute 'first one' REAL
@attribute smokes {0,1}
@attribute colour{red, 'light, blue'}
@ATTRIBUTE\tcount\tinteger
@attribute outcome {'got better',worse}

@DATA
"""


@pytest.mark.usefixtures("parser")
@pytest.mark.parametrize(
    "rows",
    [
        "'O\\'Neil',1.5,0,red,3,worse\n% a comment\nb, ?, 1, 'light, blue', 0, 'got better'\nc,0,0,red,7,?\n",
        "{0 'O\\'Neil',1 1.5,4 3,5 worse}\n% a comment\n{0 b, 1 ?, 2 1, 3 'light, blue'}\n{0 c,4 7,5 ?}\n",
    ],
    ids=["dense", "sparse"],
)
def test_arff(rows, write):
    dataset = read(write(ARFF + rows, "a.arff"))
    assert_array_equal(dense(dataset), [[1.5, 0, 3], [np.nan, 1, 0], [0, 0, 7]])
    assert (dataset.column_names, dataset.row_names) == (["first one", "smokes", "count"], ["O'Neil", "b", "c"])
    assert dataset.labels.tolist() == ["worse", "got better", None]
    assert dataset.sheet["colour"].tolist() == ["red", "light, blue", "red"]


TYPES = ["Gene Expression"] * 36 + ["Antibody Capture"] * 4


@pytest.fixture
def write_10x(write):
    def write_10x(counts, matrix, barcodes, features, types=("Gene Expression",) * 40):
        scipy.io.mmwrite(entries := io.BytesIO(), sp.csc_array(counts.to_numpy()))
        genes = "".join(line(gene, "symbol", kind) for gene, kind in zip(counts.index, types, strict=False))
        for name, content in [
            (barcodes, "\n".join(counts).encode()),
            (features, genes.encode()),
            (matrix, entries.getvalue()),
        ]:
            if name:
                path = write(gzip.compress(content) if name.endswith(".gz") else content, f"run/{name}")
        return path

    return write_10x


@pytest.mark.parametrize(
    "names",
    [
        ("matrix.mtx.gz", "barcodes.tsv.gz", "features.tsv.gz"),
        ("matrix.mtx", "barcodes.tsv.gz", "genes.tsv"),
        ("GSM1_a_matrix.mtx.gz", "GSM1_a_barcodes.tsv.gz", "GSE9_features.tsv.gz"),
        ("GSM1.counts.mtx", "GSM1.cell_names.txt", "GSM1.gene_names.txt"),
        (
            "outs/filtered_gene_bc_matrices/hg19/matrix.mtx",
            *(f"outs/filtered_gene_bc_matrices/hg19/{n}.tsv" for n in ("barcodes", "genes")),
        ),
    ],
)
@pytest.mark.parametrize("n_genes", [40, 12])
def test_a_10x_matrix_finds_its_names(names, n_genes, counts, write_10x, tmp_path):
    matrix = write_10x(counts[:n_genes], *names)
    for path in (matrix, tmp_path / "run"):
        check(read(path), counts[:n_genes])
    check(read(matrix, ReadOptions(transpose=True)), counts[:n_genes])


def test_10x_matrices_in_one_folder_keep_their_own_cells(counts, write_10x, tmp_path):
    other = counts.add_suffix("b") + 1
    first = write_10x(counts, "GSM1_matrix.mtx", "GSM1_barcodes.tsv", "features.tsv")
    second = write_10x(other, "GSM12_matrix.mtx", "GSM12_barcodes.tsv", None)
    check(convert([first, second], tmp_path / "both.zarr"), pd.concat([counts, other], axis=1))
    check(read(first.parent, ReadOptions(matrix="GSM12_matrix")), other)
    with pytest.raises(InputError, match="several matrices"):
        read(first.parent)
    (first.parent / "GSM1_barcodes.tsv").unlink()
    assert read(first).row_names is None and read(first).X.shape == (12, 40)
    (first.parent / "GSM1_barcodes.tsv").write_text("a\nb\n")
    with pytest.raises(InputError, match="has 2 lines"):
        read(first)


def write_h5(path, counts, version):
    matrix = sp.csc_array(counts.to_numpy(np.int32))
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix" if version == 3 else "GRCh38")
        group.update({"data": matrix.data, "indices": matrix.indices.astype(np.int64), "indptr": matrix.indptr})
        group.update({"shape": matrix.shape, "barcodes": np.array(counts.columns, "S")})
        group["features/id" if version == 3 else "genes"] = np.array(counts.index, "S")
        if version == 3:
            group["features/feature_type"] = np.array(TYPES, "S")
    return path


def test_an_early_10x_hdf5_file(counts, tmp_path):
    check(read(write_h5(tmp_path / "a.h5", counts, 2)), counts)
    check(convert([tmp_path / "a.h5"], tmp_path / "a.zarr"), counts)


def test_antibodies_are_no_genes(counts, write_10x, tmp_path):
    cells = anndata.AnnData(counts.T.astype(float), var=pd.DataFrame({"feature_types": TYPES}, counts.index))
    cells.write_h5ad(tmp_path / "a.h5ad")
    paths = [
        write_10x(counts, "matrix.mtx", "barcodes.tsv", "features.tsv", TYPES),
        write_h5(tmp_path / "a.h5", counts, 3),
    ]
    for path in [*paths, tmp_path / "a.h5ad"]:
        check(read(path), counts[:36])
        check(read(path, ReadOptions(keep=["Antibody*"])), counts)
    for path in paths:
        check(read(path, ReadOptions(matrix="Antibody Capture")), counts[36:])


def test_a_folder_of_parquet_parts(counts, tmp_path):
    table = counts.T.rename_axis("sample").reset_index()
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    for part in range(12):
        rows = table[part : part + 1]
        (rows.iloc[:, ::-1].astype({"GENE0": float}) if part == 3 else rows).to_parquet(folder / f"part.{part}.parquet")
    check(read(folder), counts)
    table.assign(label=[0] * 6 + [1] * 6, year=2020).to_parquet(tmp_path / "hive", partition_cols=["label", "year"])
    check(dataset := read(tmp_path / "hive"), counts)
    assert dataset.labels.tolist() == [0] * 6 + [1] * 6


def test_no_level_of_a_parquet_index_is_a_feature(counts, tmp_path):
    counts.T.set_index([np.arange(12) // 2, np.arange(12) % 2 / 2]).rename_axis(["pen", "hour"]).to_parquet(
        tmp_path / "a.pq"
    )
    assert_array_equal(read(tmp_path / "a.pq").X, counts.T)
    assert read(tmp_path / "a.pq", ReadOptions(groups="pen", keep=["hour"])).X.shape == (12, 41)
    counts.to_parquet(tmp_path / "a.pq")
    check(read(tmp_path / "a.pq"), counts)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.int64(), 40), pa.large_list(pa.float64())])
def test_a_parquet_column_of_vectors(kind, counts, tmp_path):
    vectors = counts.T.to_numpy().tolist()
    columns = {"id": list(counts), "vector": pa.array(vectors, kind), "year": [2020] * 12, "label": KINDS}
    pq.write_table(pa.table(columns | {"tokens": [[1] * row for row in range(12)]}), path := tmp_path / "a.parquet", 5)
    dataset = read(path)
    assert_array_equal(dataset.X, vectors)
    assert (dataset.row_names, dataset.labels.tolist()) == (list(counts), KINDS)
    pq.write_table(pa.table(columns | {"other": [[0.5, 1.5], None] * 6}), path)
    with pytest.raises(InputError, match="--matrix vector or other"):
        read(path)
    assert_array_equal(read(path, ReadOptions(matrix="other")).X, [[0.5, 1.5], [np.nan, np.nan]] * 6)


def test_vectors_of_different_lengths_are_refused(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2.0], [1.0], [3.0, 4.0]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 2: 'v' has 1 numbers"):
        read(tmp_path / "a.parquet")


def test_r_data_frames(counts, tmp_path):
    table = counts.T.astype(float).assign(kind=pd.Categorical([None, *KINDS[1:]]))
    rdata.write_rds(tmp_path / "a.rds", table)
    with warnings.catch_warnings(action="error"):
        check(dataset := read(tmp_path / "a.rds", ReadOptions(labels="kind")), counts)
    assert dataset.labels.tolist() == [None, *KINDS[1:]]
    about = pd.DataFrame({"kind": pd.Categorical(KINDS)}, counts.columns)[::-1]
    rdata.write_rda(tmp_path / "a.RData", {"genes": counts.astype(float), "about": about})
    check(dataset := read(tmp_path / "a.RData", ReadOptions(labels="kind")), counts)
    assert dataset.labels.tolist() == KINDS


def test_an_r_list_of_a_matrix_and_its_labels(counts, tmp_path):
    for matrix in (counts, counts.T):
        rdata.write_rda(tmp_path / "a.rda", {"study": {"x": matrix.to_numpy(float), "y": pd.Categorical(KINDS)}})
        assert_array_equal(read(tmp_path / "a.rda").X, counts.T)
        assert read(tmp_path / "a.rda").labels.tolist() == KINDS


def test_a_mat_file_that_also_holds_a_string(counts, tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    # An object has the class 17, and no shape: its name, its type system and its class, then a matrix of references.
    references = element(6, struct.pack("<II", 13, 0)) + element(5, struct.pack("<ii", 1, 1))
    references += element(1, b"") + element(6, struct.pack("<I", 0xDD000000))
    texts = b"".join(element(1, text) for text in (b"note", b"MCOS", b"string"))
    scipy.io.savemat(plain := io.BytesIO(), {"X": counts.T.to_numpy(), "y": np.arange(12) % 2})
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + texts + element(14, references))
    (path := tmp_path / "a.mat").write_bytes(plain.getvalue()[:128] + opaque + plain.getvalue()[128:])
    assert_array_equal(read(path).X, counts.T)
    assert read(path).labels.tolist() == [0, 1] * 6


def test_a_far_cell_that_is_only_formatted(counts, tmp_path):
    counts.T.to_excel(path := tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    check(read(path), counts)
