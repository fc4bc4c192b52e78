"""Samples in columns, and labels that are kept apart from the data."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, read

GENES = ["TP53", "MYC", datetime.date(2024, 3, 1), "MYC", "EGFR", datetime.date(2024, 3, 1)]


@pytest.fixture(params=["csv", "xlsx"])
def save(request, tmp_path):
    def save(rows, **other_sheets):
        path = tmp_path / f"data.{request.param}"
        if request.param == "csv":
            pd.DataFrame(rows).to_csv(path, header=False, index=False)
            return path
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, lines in (other_sheets | {"data": rows}).items():
            sheet = book.create_sheet(title)
            for line in lines:
                sheet.append(list(line))
        book.save(path)
        return path

    return save


@pytest.fixture
def genes(table, numbers):
    return [["gene", *table["sample"]], *([gene, *row] for gene, row in zip(GENES, numbers.T.tolist(), strict=True))]


def check(dataset, table, numbers):
    assert_array_equal(dataset.X, numbers)
    assert list(dataset.row_names) == list(table["sample"])
    assert dataset.labels.tolist() == list(table["diagnosis"])


@pytest.mark.parametrize("position", [0, 1, 7])
@pytest.mark.parametrize(("heading", "flag"), [("diagnosis", "diagnosis"), ("Class", None)])
@pytest.mark.parametrize("coded", [False, True])
def test_labels_in_a_row_show_the_orientation(position, heading, flag, coded, genes, table, numbers, save):
    if coded:
        table["diagnosis"] = [1, 0, 0] * 4
    genes.insert(position, [heading, *table["diagnosis"]])
    dataset = read(save(genes), ReadOptions(labels=flag))
    check(dataset, table, numbers)
    assert dataset.column_names == ["TP53", "MYC", "2024-03-01", "MYC", "EGFR", "2024-03-01"]
    assert "12 samples × 6 features" in dataset.describe() and "samples in columns" in dataset.describe()


def test_without_labels_the_corner_or_the_flag_decides(genes, numbers, save):
    path = save(genes)
    assert_array_equal(read(path).X, numbers)
    assert_array_equal(read(path, ReadOptions(transpose=False)).X, numbers.T)
    assert_array_equal(read(path, ReadOptions(transpose=True)).X, numbers)
    fitted = read(path, ReadOptions(transpose=True)).column_names
    assert_array_equal(read(path, columns=fitted).X, numbers)


def test_rows_and_columns_beside_the_genes(genes, table, numbers, save):
    genes += [["age", *range(12)], ["run", *"ab" * 6], ["diagnosis", *table["diagnosis"]]]
    rows = [[row[0], "a kinase" if i else "about", i or "length", *row[1:]] for i, row in enumerate(genes)]
    dataset = read(save(rows), ReadOptions(labels="diagnosis", batch="run", ignore=["age", "length"]))
    check(dataset, table, numbers)
    assert dataset.batch.tolist() == list("ab" * 6)


def test_genes_that_go_by_number(genes, table, numbers, save):
    rows = [["NCBI", *genes[0][1:]], *([7150 + i, *row[1:]] for i, row in enumerate(genes[1:]))]
    check(read(save([*rows, ["diagnosis", *table["diagnosis"]]]), ReadOptions(labels="diagnosis")), table, numbers)


def test_totals_are_no_gene_and_descriptions_are_no_names(genes, table, save):
    with pytest.raises(InputError, match="'Total' seems to sum up"):
        read(save([*genes, ["Total", *[100] * 12]]), ReadOptions(transpose=True))
    dataset = read(save([*genes, ["remark", *"abcdefghijkl"]]), ReadOptions(transpose=True))
    assert dataset.row_names == list(table["sample"]) and "left out row 'remark'" in dataset.describe()


def test_a_stray_word_among_the_genes(genes, save):
    genes[2][3] = "n.d."
    with pytest.raises(InputError, match=r"(line|row) 3, column 4 \('s2'\): 'n.d.'"):
        read(save(genes), ReadOptions(transpose=True))


@pytest.mark.parametrize("save", ["xlsx"], indirect=True)
@pytest.mark.parametrize("flag", ["diagnosis", "Samples", "samples:diagnosis"])
@pytest.mark.parametrize("in_columns", [False, True])
def test_labels_in_a_second_sheet(flag, in_columns, genes, table, numbers, save):
    labels = [["sample", "diagnosis"], *table[["sample", "diagnosis"]].to_numpy()[::-1].tolist()]
    rows = genes if in_columns else list(zip(*genes, strict=True))
    check(read(save(rows, notes=[["Read me"]], samples=labels), ReadOptions(labels=flag)), table, numbers)


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("in_columns", [False, True])
def test_a_label_file_is_matched_by_name(header, separator, in_columns, genes, table, numbers, write):
    data = pd.DataFrame(genes) if in_columns else pd.DataFrame(genes).T
    shuffled = table[["sample", "diagnosis"]].sample(frac=1, random_state=0)
    labels = write(shuffled.to_csv(index=False, header=header, sep=separator), "labels.txt")
    check(read(write(data.to_csv(index=False, header=False)), ReadOptions(labels=str(labels))), table, numbers)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: pd.concat([t, t[:1].replace({"tumour": "healthy"})]), "two values for 's0'"),
        (lambda t: t.assign(sample=t["sample"] + "x"), "No column .* holds the samples' names"),
        (lambda t: t[["diagnosis"]][2:], "11 values for 12 samples"),
        (lambda t: t.assign(age=1), "FILE:COLUMN"),
    ],
)
def test_a_label_file_that_does_not_match(change, message, table, write):
    labels = write(change(table[["sample", "diagnosis"]]).to_csv(index=False), "labels.csv")
    with pytest.raises(InputError, match=message):
        read(write(table.iloc[:, :7].to_csv(index=False)), ReadOptions(labels=str(labels)))


def test_one_file_gives_labels_and_batches(table, numbers, write, tmp_path):
    table[["diagnosis", "sample"]].assign(run=range(12))[::-1].to_excel(about := tmp_path / "about.xlsx", index=False)
    options = ReadOptions(labels=f"{about}:diagnosis", batch=f"{about}:run")
    dataset = read(write(table.iloc[:, :7].to_csv(index=False)), options)
    check(dataset, table, numbers)
    assert dataset.batch.tolist() == list(range(12))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("T cell\nB cell\nT cell\nNK\n", ["T cell", "B cell", "T cell", "NK"]),
        ("kind\nT\nB\nT\nB\n", ["T", "B", "T", "B"]),
        ("1\n\n-1\n1\n\n", [1, None, -1, 1]),
        ("1,2,1,2\n", [1, 2, 1, 2]),
        (",0\n0,a\n1,b\n2,a\n3,b\n", list("abab")),
    ],
)
def test_a_label_file_by_position(text, expected, write, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((4, 9)))
    assert read(tmp_path / "X.npy", ReadOptions(labels=str(write(text)))).labels.tolist() == expected


def test_a_heading_does_not_stand_in_for_a_lost_label(write, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((4, 9)))
    with pytest.raises(InputError, match="3 values for 4 samples"):
        read(tmp_path / "X.npy", ReadOptions(labels=str(write("kind\n1\n2\n1\n"))))


def test_the_number_of_labels_orients_a_bare_matrix(numbers, tmp_path):
    np.save(tmp_path / "X.npy", numbers.T)
    np.save(tmp_path / "y.npy", np.arange(12) % 2)
    options = {"labels": str(tmp_path / "y.npy")}
    assert_array_equal(read(tmp_path / "X.npy", ReadOptions(**options)).X, numbers)
    with pytest.raises(InputError, match="12 values for 6 samples"):
        read(tmp_path / "X.npy", ReadOptions(**options, transpose=False))
