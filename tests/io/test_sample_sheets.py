"""A sample sheet is joined by name, whatever else it holds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, convert, read

KINDS = ["case", "case", "control"] * 4


@pytest.fixture
def sheet(counts):
    """In another order than the data."""
    about = pd.DataFrame({"sample": counts.columns, "kind": KINDS, "plate": [1, 2] * 6, "dose": np.arange(12) / 4})
    return about.sample(frac=1, random_state=0)


@pytest.fixture
def join(write):
    def join(data, sheet, column=":kind", **options):
        text = sheet if isinstance(sheet, str) else sheet.to_csv(index=False)
        return read(write(data.to_csv()), ReadOptions(labels=f"{write(text, 'sheet.txt')}{column}", **options))

    return join


def test_a_sheet_may_hold_more_and_fewer_samples(counts, sheet, join):
    extra = pd.DataFrame({"sample": ["S98", "S99", "S99"], "kind": ["other", "case", "control"]})
    assert not join(counts, pd.concat([extra, sheet])).doubts
    dataset = join(counts, pd.concat([extra, sheet.drop(index=[0, 7])]))
    assert dataset.labels.tolist() == [None if row in (0, 7) else kind for row, kind in enumerate(KINDS)]
    assert "lacks 2 of the samples: 'S01', 'S08'" in dataset.doubts[0] and "2 unlabelled" in dataset.describe()
    assert dataset.sheet["plate"].tolist()[:3] == [None, 2, 1]
    assert_array_equal(dataset.sheet["dose"][:3], [np.nan, 0.25, 0.5])


def tabs(sheet):
    return sheet.to_csv(index=False, sep="\t")


def under_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


SAVED_AS = {
    "QIIME 2": lambda t: under_header(tabs(t), "#q2:types" + "\tcategorical" * (t.shape[1] - 1)),
    "QIIME 1": lambda t: under_header(tabs(t).replace("sample", "#SampleID"), "#a study of mice, 2011"),
    "cBioPortal": lambda t: (
        "#" + "\t".join(t.columns.str.title()) + "\n#" + "\t".join(["1"] * t.shape[1]) + "\n" + tabs(t)
    ),
    "comments all over": lambda t: (
        "# one, two; three\n" + t.to_csv(index=False).replace("\nS05", "\n# redo\nS05") + "# end\n"
    ),
    "a title": lambda t: "Study 7\n\n" + t.to_csv(index=False),
    "semicolons": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "R's row names": lambda t: t.to_csv(index=False, sep=" ", quoting=2).removeprefix('"sample" '),
    "trailing separators": lambda t: t.to_csv(index=False).replace("\n", ",,\n"),
    "capitals": lambda t: t.assign(sample=t["sample"].str.lower()).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("column", ["", ":kind"])
def test_comments_and_titles(form, column, counts, sheet, join):
    dataset = join(counts, SAVED_AS[form](sheet if column else sheet[["sample", "kind"]]), column)
    assert dataset.labels.tolist() == KINDS
    assert_array_equal(dataset.X, counts.T)


@pytest.mark.parametrize(
    ("in_data", "in_sheet"),
    [
        ("X{}.A", "{}-A"),
        ("WT.rep.{}", "WT rep {}"),
        ("/work/bam/S{}.sorted.bam", "S{}"),
        ("LFQ intensity mouse_{}", "mouse_{}"),
        ("TCGA-AB-{:04}-01", "TCGA-AB-{:04}"),
        ("{}", "{:03}"),
        ("{}", "{}.0"),
    ],
)
def test_names_that_a_tool_rewrote(in_data, in_sheet, counts, sheet, join):
    counts.columns = [in_data.format(number) for number in range(1, 13)]
    sheet["sample"] = [in_sheet.format(row + 1) for row in sheet.index]
    assert join(counts, sheet).labels.tolist() == KINDS


def test_names_that_only_resemble_each_other_are_not_joined(counts, sheet, join):
    counts.columns = [f"{kind}_{number}" for kind in ("WT", "KO") for number in range(6)]
    with pytest.raises(InputError, match=r"the data has 'WT_0'.* the sheet has '6'"):
        join(counts, sheet.assign(sample=sheet.index))


@pytest.mark.parametrize("heading", ["Tag", "Ear mark"])
@pytest.mark.parametrize("position", [0, 17])
def test_numbers_that_both_files_hold_are_the_key(heading, position, counts, sheet, write):
    tags = np.random.default_rng(0).choice(9000, 12, replace=False)
    data = counts.T
    data.insert(position, "Tag", tags)
    labels = write(pd.DataFrame({heading: tags[sheet.index], "kind": sheet["kind"]}).to_csv(index=False), "sheet.csv")
    dataset = read(write(data.to_csv(index=False)), ReadOptions(labels=str(labels)))
    assert dataset.labels.tolist() == KINDS
    assert_array_equal(dataset.X, counts.T)


def test_row_numbers_do_not_overrule_names(counts, sheet, join):
    data = counts.T.reset_index(names="sample")
    assert join(data, sheet.reset_index(drop=True).to_csv()).labels.tolist() == KINDS
    with pytest.raises(InputError, match="No column"):
        join(data, sheet.reset_index(drop=True).assign(sample=list("abcdefghijkl")).to_csv())
    with pytest.raises(InputError, match="No column"):  # one counts from 0, and the other from 1
        join(counts.T.reset_index(drop=True), sheet.assign(sample=sheet.index + 1))


def test_another_shared_column_does_not_overrule_names(counts, sheet, join):
    data = counts.T.assign(day=[f"day {min(row, 8)}" for row in range(12)])
    sheet.insert(0, "day", data["day"].to_numpy()[sheet.index])
    assert join(data, sheet[sheet.index < 9]).labels.tolist() == KINDS[:9] + [None] * 3


def test_a_sheet_of_patients_groups_their_samples(counts, join):
    data = counts.T.assign(who=[f"p{row // 2}" for row in range(12)])
    dataset = join(data, pd.DataFrame({"who": [f"p{i}" for i in range(6)], "kind": list("ababab")})[::-1])
    assert dataset.labels.tolist() == list("aabb" * 3) and dataset.groups.tolist() == list(data["who"])
    assert dataset.row_names == list(counts)


def test_the_sheets_values_are_no_feature_of_the_data(counts, sheet, join):
    dataset = join(counts.T.assign(plate=[1, 2] * 6, dose=0.5), sheet, ":plate")
    assert dataset.column_names == [*counts.index, "dose"]


def test_a_target_from_a_sheet_of_a_workbook(counts, sheet, write, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "about.xlsx") as writer:
        pd.DataFrame({"Read me": ["doses in mg"]}).to_excel(writer, sheet_name="notes", index=False)
        sheet[1:].to_excel(writer, sheet_name="samples", index=False)
    expected = np.where(np.arange(12) == sheet.index[0], np.nan, np.arange(12) / 4)
    options = ReadOptions(target=f"{book}:dose")
    assert_array_equal(read(write(counts.to_csv()), options).target, expected)
    assert_array_equal(convert([write(counts.to_csv())], tmp_path / "a.zarr", options).target, expected)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("# ALL AML\n0 0 1 1", "ALL ALL AML AML"),
        ("#ALL AML\nAML\tALL\nAML ALL", "AML ALL AML ALL"),
        ("# ALL AML\n2 2 1 2", "ALL ALL AML ALL"),
        ("# ALL AML\n1 0 0 1", "AML ALL ALL AML"),
    ],
)
def test_a_cls_file(lines, expected, write, tmp_path):
    np.save(tmp_path / "X.npy", np.ones((4, 9)))
    dataset = read(tmp_path / "X.npy", ReadOptions(labels=str(write(f"4 2 1\r\n{lines}\r\n", "a.cls"))))
    assert dataset.labels.tolist() == expected.split()
    assert bool(dataset.doubts) == lines.endswith("1 0 0 1")
