"""However a table is saved, it gives the clean file's numbers or an error that says where the trouble is."""

import bz2
import codecs
import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, delimited, read
from featurenet_dist.io.grid import Grid

pytestmark = pytest.mark.usefixtures("parser")


def csv(table, **options):
    return table.to_csv(**{"index": False, **options})


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAVED_AS = {
    "clean": csv,
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "semicolons and points": lambda t: csv(t, sep=";"),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "tabs and decimal commas": lambda t: csv(t, sep="\t", decimal=","),
    "spaces": lambda t: csv(t, sep=" "),
    "aligned": lambda t: t.to_string(index=False),
    "space after commas": lambda t: csv(t, quoting=2).replace(",", ", "),
    "all quoted": lambda t: csv(t, quoting=1),
    "byte-order mark": lambda t: codecs.BOM_UTF8 + csv(t).encode(),
    "UTF-16": lambda t: csv(t, sep="\t").encode("utf-16"),
    "UTF-16 big-endian": lambda t: codecs.BOM_UTF16_BE + csv(t).encode("utf-16-be"),
    "Windows-1252": lambda t: csv(t).encode("cp1252"),
    "CRLF": lambda t: csv(t, lineterminator="\r\n"),
    "CR": lambda t: csv(t, lineterminator="\r"),
    "no last line end": lambda t: csv(t).rstrip(),
    "blank rows": lambda t: "\n" + csv(t).replace("\ns5", "\n\n  \n,,,,,,,\ns5") + ",,,,,,,\n\n",
    "title": lambda t: "Study 7: expression\n\n" + csv(t),
    "padded title": lambda t: "Study 7,,,,,,,\nExported,2024,,,,,,\n" + csv(t),
    "title over spaces": lambda t: "Study 7 of 9\n" + csv(t, sep=" "),
    "comments": lambda t: "# made by a tool, version 2\n# more\n" + csv(t),
    "Excel's separator line": lambda t: "sep=;\n" + csv(t, sep=";"),
    "trailing separators": lambda t: each_line(csv(t), lambda line: line + ",,"),
    "trailing separators below the header": lambda t: each_line(csv(t), lambda x: x + "," * (x[1] != "a")),
    "an empty first column": lambda t: each_line(csv(t), lambda line: "," + line),
    "R's header": lambda t: csv(t, sep=" ", quoting=2).removeprefix('"sample" '),
    "pandas' unnamed index": lambda t: t.set_index("sample").rename_axis(None).to_csv(),
    "pandas' row numbers and names": lambda t: t.to_csv(),
    "typographic minus": lambda t: csv(t).replace("-", "−"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_form_gives_the_clean_table(form, table, numbers, write):
    dataset = read(write(SAVED_AS[form](table)), ReadOptions(labels="diagnosis"))
    assert_array_equal(dataset.X, numbers)
    assert dataset.row_names == list(table["sample"])
    assert dataset.labels.tolist() == list(table["diagnosis"])
    assert "12 samples × 6 features" in dataset.describe()


@pytest.mark.parametrize("form", ["clean", "semicolons and decimal commas", "aligned", "all quoted", "R's header"])
def test_a_tidy_table_stays_on_the_fast_path(form, table, write, monkeypatch):
    monkeypatch.setattr(delimited, "BYTES_WORTH_ARROW", 0)
    monkeypatch.delattr(Grid, "parse")
    table.iloc[[0, 5, 11], [1, 6]] = np.nan if form != "R's header" else 0
    assert_array_equal(read(write(SAVED_AS[form](table))).X, table.iloc[:, 1:7])


@pytest.mark.parametrize(("name", "compress"), [("a.CSV.gz", gzip.compress), ("a.txt.bz2", bz2.compress)])
def test_compressed(name, compress, table, numbers, write):
    assert_array_equal(read(write(compress(csv(table).encode()), name)).X, numbers)


def test_a_truncated_gzip_is_an_error(table, write):
    with pytest.raises(InputError, match="Cannot read"):
        read(write(gzip.compress(csv(table).encode())[:-20], "a.csv.gz"))


def test_names_in_an_8_bit_encoding(write):
    path = write("sample,a,b\nbé,1,2\nbè,5,3\n".encode("cp1252"))
    assert read(path).row_names == [r"b\xe9", r"b\xe8"]
    assert read(path, ReadOptions(encoding="cp1252")).row_names == ["bé", "bè"]


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_match_what_was_written(seed, write):
    random = np.random.default_rng(seed)
    n, d = random.integers(1, 260), random.integers(2, 12)
    X = random.normal(size=(n, d)) * 10.0 ** random.integers(-30, 30, size=d)
    X[random.random(X.shape) < 0.1] = np.nan
    names = [random.choice(["007", "NA", "=1+1", "<b>", 'a "b"', "c,d;e", "f\ng"]) + f"{row:03}" for row in range(n)]
    table = pd.DataFrame(X, pd.Index(names, name="id")).add_prefix("f")
    separator, decimal = [(",", "."), (";", ","), ("\t", ".")][seed % 3]
    dataset = read(write(table.to_csv(sep=separator, decimal=decimal, na_rep=["", "NA"][seed % 2])))
    assert_array_equal(dataset.X, X)
    assert (dataset.row_names, dataset.column_names) == (names, list(table))


def test_no_header_loses_no_row(table, numbers, write):
    bare = table.iloc[:, 1:7]
    assert_array_equal(read(write(csv(bare, header=False))).X, numbers)
    named = read(write(csv(table, header=False)), ReadOptions(labels="last"))
    assert_array_equal(named.X, numbers)
    assert (named.row_names[0], named.labels[0], named.column_names) == ("s0", "tumour", None)
    third = read(write(csv(bare.assign(gamma=[-1, 1] * 6), header=False)), ReadOptions(labels="3"))
    assert_array_equal(third.X, np.delete(numbers, 2, axis=1))
    assert third.labels.tolist() == [-1, 1] * 6 and third.labelled().all()


def test_a_first_row_with_a_gap_or_a_class_called_y_is_a_sample(write):
    assert read(write(",7,2\n5,1,3\n9,4,1\n")).X.shape == (3, 3)
    assert read(write("s1,,,\ns2,4,2,3\ns3,5,2,3\ns4,1,9,3\n")).row_names == ["s1", "s2", "s3", "s4"]
    assert read(write("1,7,\n8,2,4\n" + "1,9,\n" * 5)).X.shape == (7, 3)
    assert read(write("4,7,y\n5,1,n\n9,4,y\n"), ReadOptions(labels="last")).labels.tolist() == ["y", "n", "y"]


@pytest.mark.parametrize("index", [False, True])
def test_pandas_numbered_header_is_no_sample(index, numbers, write):
    assert_array_equal(read(write(pd.DataFrame(numbers).to_csv(index=index))).X, numbers)


def test_numpy_header(numbers, tmp_path):
    np.savetxt(tmp_path / "a.txt", numbers, header="a b c d e f")
    dataset = read(tmp_path / "a.txt")
    assert_array_equal(dataset.X, numbers)
    assert dataset.column_names == list("abcdef")


@pytest.mark.parametrize("header", [[400, 410, 425, 430, 470, 500], [7157, 6722, 9956, 3845, 4609, 5728]])
def test_a_header_of_numbers_must_be_settled(header, numbers, write):
    spectra = pd.DataFrame(numbers, columns=header)
    path = write(csv(spectra))
    with pytest.raises(InputError, match=r"line 1 .*--header.*--no-header"):
        read(path)
    assert_array_equal(read(path, ReadOptions(header=True)).X, numbers)
    assert_array_equal(read(path, ReadOptions(header=False)).X, [header, *numbers])
    assert_array_equal(read(path, columns=list(map(str, header))).X, numbers)
    assert_array_equal(read(write(csv(spectra.assign(Class=1)))).X, numbers)


def test_a_stray_word_in_the_first_row_is_no_header(write):
    with pytest.raises(InputError, match=r"'oops'.*--no-header"):
        read(write("1,oops,3,2\n4,5,6,1\n7,8,9,1\n"))


@pytest.mark.parametrize("name", ["label", "Class", "TARGET", "y", "id", "ID", "patient_id", "Group", "batch"])
def test_a_column_that_could_leak_is_never_a_feature_in_silence(name, table, numbers, write):
    path = write(csv(table.assign(**{name: range(12)})))
    for labels in (None, "diagnosis"):
        dataset = read(path, ReadOptions(labels=labels))
        assert_array_equal(dataset.X, numbers)
        assert repr(name) in dataset.describe()
    assert read(path, ReadOptions(keep=[name])).column_names[-1] == name


def test_ignore_batch_and_groups(table, numbers, write):
    path = write(csv(table.assign(age=range(12), dose="?!", run=[1, 2] * 6, donor=list("aabbccddeeff"))))
    dataset = read(path, ReadOptions(labels="diagnosis", ignore=["age,dose"], batch="run", groups="donor"))
    assert_array_equal(dataset.X, numbers)
    assert (dataset.batch.tolist(), dataset.groups.tolist()) == ([1, 2] * 6, list("aabbccddeeff"))
    assert "left out columns 'age', 'dose'" in dataset.describe()
    with pytest.raises(InputError, match="Did you mean 'age'"):
        read(path, ReadOptions(ignore=["agee"]))


def test_awkward_names_stay_text(write):
    assert read(write("who,a,b\n007,1,2\nNA,5,3\n=1+1,4,1\n<b>,0,2\n")).row_names == ["007", "NA", "=1+1", "<b>"]
    assert read(write("who,a,b\n007,1,2\n010,5,3\n")).row_names == ["007", "010"]


def test_missing_labels(write):
    assert read(write("a,b,y\n1,2,1\n2,1,\n3,1,NA\n4,1,-1.0\n")).labels.tolist() == [1, None, None, -1]
    assert read(write("a;y\n1,5;1,0\n2,5;2.000000E+00\n")).labels.tolist() == [1, 2]
    words = read(write("a,b,y\n1,2,EU\n2,1,\n3,1,NA\n4,1,eu\n5,1,None\n"))
    assert words.labels.tolist() == ["EU", None, None, "eu", "None"]
    assert words.labelled().tolist() == [True, False, False, True, True]
    assert "'None' counts as a class" in words.describe() and "'EU', 'eu'" in words.describe()
    assert read(write("a,b,y\n1,2,1\n2,1,1.0\n3,1,other\n4,1,2.0\n")).labels.tolist() == ["1", "1", "other", "2"]


@pytest.mark.parametrize("row", [0, 7, 299])
@pytest.mark.parametrize("word", ["oops", "1_0", "12%", "0x10"])
def test_a_stray_word_is_placed(row, word, write):
    table = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=list("abc"), dtype=object)
    table.loc[row, "b"] = word
    with pytest.raises(InputError, match=rf"line {row + 4}, column 2 \('b'\): '{word}' is not a number"):
        read(write("Title\n\n" + csv(table)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", r"line 4, column 3 \('c'\)"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3, column 4"),
        ("a,b,c\n" + "1,2,3\n" * 300 + "4,5", "line 302, column 3"),
        ("9,2\n1,5,3,4\n4,5,6,1\n6,7,8,1\n", "line 1, column 3"),
        ("s1,2\ns2,5,3,4\ns3,5,6,1\ns4,7,8,1\n", "line 1, column 3"),
        ("a b c\n1 2 3\n4  6\n7 8 9\n", "line 3"),
        ("a,b,c\n" + "1,2,low\n" * 250 + "1,2,3\n", r"line 2, column 3 \('c'\): 'low'"),
        ("a,b,c\n1,2,(3)\n2,1,(4)\n", r"'\(3\)' is not a number"),
        ('a,b,y\n1,2,"x\n3,4,x\n5,6,x\n', "line 2.*quotation"),
        ("a;b\n" + "1,5;2,5\n" * 300 + "1.500;2\n", "line 302.*--decimal"),
        ("a\tb\n1,234\t2\n5,678\t3\n", "decimals or for thousands"),
        ("id,a,b\nx,1,2\nz,3,1\nTotal,4,3\n", "line 4.*sum up"),
        ("id,a,b\n,mg,kg\nx,1,2\nz,3,1\nw,3,3\n", "line 2.*units"),
        ("a,b\n", "no rows"),
        ("a,b\nx,u\nz,v\n", "no column of numbers"),
        ("\n \n", "empty"),
        ("PK\3\4\0\0\1\0\0\0\0\1\0", "not a text table"),
    ],
    ids=lambda value: value[:24].encode("unicode_escape").decode(),
)
def test_faults_are_named(text, message, write):
    with pytest.raises(InputError, match=message):
        read(write(text))


def test_thousands_need_the_decimal_mark(write):
    path = write("a\tb\n1,234\t2\n5,678\t3\n")
    assert read(path, ReadOptions(decimal=".")).X[:, 0].tolist() == [1234, 5678]
    assert read(path, ReadOptions(decimal=",")).X[:, 0].tolist() == [1.234, 5.678]
    assert read(write("a;b\n1.234,5;2\n5 678,5;3\n"), ReadOptions(decimal=",")).X[:, 0].tolist() == [1234.5, 5678.5]


def test_a_models_columns_are_matched_by_name(table, numbers, write):
    fitted = list(table)[1:7]
    dataset = read(write(csv(table.iloc[:, ::-1].assign(extra=1))), columns=fitted)
    assert_array_equal(dataset.X, numbers)
    assert "'extra'" in dataset.describe()
    with pytest.raises(InputError, match=r"lacks 2 .*'alpha', 'zeta'"):
        read(write(csv(table.drop(columns=["alpha", "zeta"]))), columns=fitted)
    assert read(write("y,x\n1,2\n"), columns=["x", "y"]).X.tolist() == [[2, 1]]
    assert read(write("a,b,a\n1,2,3\n"), columns=["a", "b", "a"]).X.tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match="Several columns are called 'a'"):
        read(write("a,a,b\n1,2,3\n"), columns=["a", "b", "a"])
    with pytest.raises(InputError, match="3 unnamed columns, but 2"):
        read(write("5,1,3\n2,9,4\n"), columns=["a", "b"])
