"""What is no measurement never becomes a feature or a sample, and what is one needs no flag."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, convert, read
from featurenet_dist.io.edge_detection import is_edge_list

pytestmark = pytest.mark.filterwarnings("error")

TURNED = ReadOptions(transpose=True)


def noise(n_rows=60, n_columns=8, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_rows, n_columns)).round(3)
    return pd.DataFrame(values).add_prefix("f")


def tsv(table, **options):
    return table.to_csv(sep="\t", **options)


CASE_NUMBERS = {
    "from one": np.arange(1, 61),
    "with gaps": 100_000 + np.random.default_rng(0).integers(1, 900, 60).cumsum(),
    "falling": np.arange(60)[::-1] * 7,
    "rising within each class": np.r_[5000 + 13 * np.arange(30), 11 * np.arange(30)],
    "shuffled": np.random.default_rng(0).permutation(60),
    "written as floats": np.arange(60.0),
}


@pytest.mark.parametrize("kind", CASE_NUMBERS)
@pytest.mark.parametrize(("position", "header"), [(0, True), (3, True), (8, True), (0, False)])
def test_case_numbers_are_no_feature_under_any_heading(kind, position, header, write):
    table = noise()
    table.insert(position, "MRN", CASE_NUMBERS[kind])
    path = write(table.to_csv(index=False, header=header))
    assert_array_equal(read(path, ReadOptions(header=header)).X, noise())
    assert_array_equal(read(path, ReadOptions(header=header, keep=[str(position + 1)])).X, table)


def test_case_numbers_among_thousands_of_counts(write):
    table = pd.DataFrame(np.random.default_rng(0).poisson(500, (30, 6000))).add_prefix("g")
    assert_array_equal(read(write(table.assign(row=range(30)).to_csv(index=False))).X, table)


def test_shuffled_case_numbers_in_a_wide_table(write):
    table = noise(60, 4000)
    assert_array_equal(read(write(table.assign(row=CASE_NUMBERS["shuffled"]).to_csv(index=False))).X, table)


@pytest.mark.parametrize("seed", range(30))
def test_whole_measurements_need_no_flag(seed, write):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers(4, 80), random.integers(4, 300)
    table = pd.DataFrame(random.integers(0, 10 ** random.integers(1, 7, n_columns), (n_rows, n_columns)))
    table = table.add_prefix("m").assign(age=np.sort(random.integers(20, 24, n_rows)))
    assert_array_equal(read(write(table.to_csv(index=False))).X, table)


def test_counts_of_words_for_people_are_features(write):
    words = ["mouse", *"abcdefg", "subject", "patient", *"hijklmn"]
    table = pd.DataFrame(np.random.default_rng(0).poisson([0.3] * 9 + [9] * 8, (60, 17)), columns=words)
    dataset = read(write(table.to_csv(index=False)))
    assert_array_equal(dataset.X, table)
    assert dataset.row_names is None and dataset.groups is None


def test_numbered_annotation_is_not_of_the_samples_series(counts, write):
    places = np.random.default_rng(0).integers(1, 10**8, 40)
    dataset = read(write(tsv(counts.assign(hg19_from=places, hg19_to=places + 900))))
    assert_array_equal(dataset.X, counts.T)
    assert "'hg19_from', 'hg19_to'" in dataset.doubts[0]


def test_running_totals_are_measurements(write):
    table = pd.DataFrame(np.random.default_rng(0).integers(1, 9, (50, 12)).cumsum(axis=0)).add_prefix("total")
    assert_array_equal(read(write(table.to_csv(index=False))).X, table)


def test_an_individuals_rows_are_a_group(write):
    table = noise().assign(sample=[f"s{row}" for row in range(60)], patient=np.arange(60) // 3)
    dataset = read(write(table.to_csv(index=False)))
    assert_array_equal(dataset.X, noise())
    assert_array_equal(dataset.groups, table["patient"])
    assert read(write(table.to_csv(index=False)), ReadOptions(labels="patient")).groups is None


def test_numbers_that_come_once_for_each_visit_are_a_group(write):
    table = noise().assign(sample=[f"s{row}" for row in range(60)], MRN=7000 + 13 * (np.arange(60) // 3))
    dataset = read(write(table.to_csv(index=False)))
    assert_array_equal(dataset.X, noise())
    assert_array_equal(dataset.groups, table["MRN"])
    doses = noise().assign(dose=np.arange(60) // 10)
    assert_array_equal(read(write(doses.to_csv(index=False))).X, doses)


@pytest.mark.parametrize("heading", ["site_id", "patient"])
def test_an_id_of_few_values_names_no_samples(heading, write):
    dataset = read(write(noise().assign(**{heading: [1, 2] * 30}).to_csv(index=False)))
    assert dataset.row_names is None and dataset.groups is None and dataset.X.shape == (60, 8)


def test_the_answer_under_another_name_is_no_feature(write):
    kinds = np.random.default_rng(0).integers(0, 3, 60)
    nearly = np.r_[kinds[:-1], (kinds[-1] + 1) % 3]
    table = noise().assign(nearly=nearly, code=10 - kinds, diagnosis=np.array(list("abc"))[kinds], copy=noise()["f0"])
    path = write(table.to_csv(index=False))
    dataset = read(path, ReadOptions(labels="diagnosis", target="f0"))
    assert dataset.column_names == [*list(noise())[1:], "nearly"] and "'code', 'copy'" in dataset.doubts[0]
    assert "code" in read(path, ReadOptions(labels="diagnosis", keep=["code"])).column_names


@pytest.mark.parametrize("role", ["labels", "target", "batch"])
def test_a_column_of_the_data_given_as_a_file(role, write):
    table = noise(6).assign(dose=[1, 2, 3, 1, 2, 3])
    path = write(table.to_csv(index=False))
    dataset = read(path, ReadOptions(**{role: f"{path.parent}/./{path.name}:dose"}))
    assert_array_equal(dataset.X, noise(6))
    assert_array_equal(getattr(dataset, role), table["dose"])
    with pytest.raises(InputError, match="names the data itself"):
        read(path, ReadOptions(**{role: str(path)}))


def test_a_target_is_floats_with_gaps(write):
    path = write("id;a;b;sugar\nx;1;2,5;1,250\nz;3;1,5;NA\nw;2;0,5;7\n")
    assert_array_equal(read(path, ReadOptions(target="sugar")).target, [1.25, np.nan, 7])
    with pytest.raises(InputError, match="sample 1 has 'x'"):
        read(path, ReadOptions(target="id"))


ANNOTATION = {
    "Entrez_Gene_Id": lambda random, counts: random.integers(1, 10**5, 40),
    "Length": lambda random, counts: random.poisson(60, 40),
    "size_bp": lambda random, counts: random.integers(300, 9000, 40),
    "gc": lambda random, counts: random.uniform(0.3, 0.6, 40),
    "exons": lambda random, counts: random.poisson(50, 40),
    "log2FoldChange": lambda random, counts: random.normal(size=40),
    "baseMean": lambda random, counts: counts.mean(axis=1).round(),
    "linkage": lambda random, counts: [*random.integers(1, 5, 38), "X", "Y"],
    "remark": lambda random, counts: [None] * 40,
}


@pytest.mark.parametrize("name", ANNOTATION)
@pytest.mark.parametrize("position", [0, 12])
def test_annotation_beside_samples_is_left_out(name, position, counts, write):
    table = counts.copy()
    table.insert(position, name, ANNOTATION[name](np.random.default_rng(0), counts))
    dataset = read(write(tsv(table)), TURNED)
    assert_array_equal(dataset.X, counts.T)
    assert dataset.row_names == list(counts) and repr(name) in dataset.describe()


def test_the_first_genes_may_lack_a_symbol(counts, write):
    table = pd.concat([counts] * 6).reset_index(names="Hugo_Symbol")
    table.loc[:220, "Hugo_Symbol"] = ""
    table.insert(1, "Entrez_Gene_Id", range(240))
    assert_array_equal(read(write(tsv(table, index=False))).X, table.iloc[:, 2:].T)


def test_points_among_counts_may_separate_thousands(counts, write):
    path = write(tsv((3 * counts).map(lambda count: f"{count:,}".replace(",", "."))))
    with pytest.raises(InputError, match="decimals or for thousands"):
        read(path)
    assert_array_equal(read(path, ReadOptions(decimal=",")).X, 3 * counts.T)


def test_a_short_shard_has_the_first_ones_names(write, tmp_path):
    table = noise().assign(row=range(60))
    paths = [write(part.to_csv(index=False), f"{len(part)}.csv") for part in (table[:57], table[57:])]
    assert convert(paths, tmp_path / "a.zarr").row_names == list(map(str, range(60)))


def test_samples_named_or_valued_apart_stay_samples(counts, write):
    counts = counts.rename(columns={"S01": "Control"}).sort_values("Control")
    counts["S12"] //= 30
    counts["Control"] *= 10
    assert_array_equal(read(write(tsv(counts)), TURNED).X, counts.T)
    assert len(read(write(tsv(counts.assign(Length=7))), ReadOptions(transpose=True, keep=["Length"])).X) == 13


def test_an_odd_column_among_unnumbered_samples_is_a_doubt(counts, write):
    counts.columns = [f"tissue {letter}" for letter in "abcdefghijkl"]
    assert_array_equal(read(write(tsv(counts)), TURNED).X, counts.T)
    path = write(tsv(counts.assign(gc=np.random.default_rng(0).random(40))))
    with pytest.raises(InputError, match=r"--ignore 'gc' .* --keep 'gc'"):
        read(path, TURNED)
    assert_array_equal(read(path, ReadOptions(transpose=True, ignore=["gc"])).X, counts.T)
    assert len(read(path, ReadOptions(transpose=True, keep=["gc"])).X) == 13


@pytest.mark.parametrize("heading", ["Wavelength (nm)", "t", None])
@pytest.mark.parametrize("axis", [900 + 4 * np.arange(40), np.geomspace(0.1, 9, 40).round(3)[::-1]])
def test_an_axis_names_the_features(heading, axis, write):
    spectra = noise(40).rename(columns=lambda name: name.replace("f", "run"))
    path = write(spectra.set_index(pd.Index(axis, name=heading)).to_csv(header=bool(heading)))
    dataset = read(path, ReadOptions(transpose=True, header=bool(heading)))
    assert_array_equal(dataset.X, spectra.T)
    assert list(map(float, dataset.column_names)) == list(axis)


@pytest.mark.parametrize("convert", [lambda nm: 1e7 / nm, lambda nm: 1239.84 / nm])
def test_a_second_axis_is_no_sample(convert, write):
    nm = 900 + 4 * np.arange(30)
    spectra = pd.DataFrame(np.random.default_rng(0).random((9, 30)).cumsum(axis=1).round(4), columns=nm)
    spectra = spectra.rename(index="s{}".format).rename_axis("nm")
    second = pd.DataFrame([convert(nm).round(5)], pd.Index(["other unit"], name="nm"), nm)
    assert_array_equal(read(write(spectra.to_csv()), ReadOptions(header=True)).X, spectra)
    path = write(pd.concat([second, spectra]).to_csv())
    assert_array_equal(read(path, ReadOptions(header=True)).X, spectra)
    assert len(read(path, ReadOptions(header=True, keep=["other unit"])).X) == 10


@pytest.mark.parametrize("tallies", [["__no_feature", "__ambiguous"], ["N_unmapped"], ["no_feature", "ambiguous"]])
def test_an_aligners_tallies_are_no_genes(tallies, counts, write):
    table = pd.concat([counts, pd.DataFrame(10**6, pd.Index(tallies, name="gene"), counts.columns)])
    for text in (tsv(table), tsv(table.T)):
        assert_array_equal(read(write(text)).X, counts.T)


@pytest.mark.parametrize("form", ["LFQ intensity {}", "{}_TPM"])
def test_one_of_several_quantities_is_chosen_by_a_pattern(form, counts, write):
    other = form.replace("LFQ intensity", "Intensity").replace("TPM", "count")
    path = write(
        tsv(pd.concat([(2 * counts).rename(columns=other.format), counts.rename(columns=form.format)], axis=1))
    )
    with pytest.raises(InputError, match=r"several columns for each .* --columns"):
        read(path, TURNED)
    assert_array_equal(read(path, ReadOptions(columns=form.format("*"))).X, counts.T)


def test_paired_samples_of_one_quantity_need_no_pattern(counts, write):
    counts.columns = [f"counts_{kind}_{pair}" for kind in ("tumour", "normal") for pair in range(6)]
    assert_array_equal(read(write(tsv(counts))).X, counts.T)


def test_patterns_choose_and_ignore_features(write):
    path = write(noise().assign(**{"mass [kDa]": 1.5, "label": "a"}).to_csv(index=False))
    assert read(path, ReadOptions(columns=["mass [*],f1"])).column_names == ["f1", "mass [kDa]"]
    assert read(path, ReadOptions(ignore=["F?"])).column_names == ["mass [kDa]"]
    with pytest.raises(InputError, match=r"--columns g\*: there is no such column"):
        read(path, ReadOptions(columns=["g*"]))


@pytest.mark.parametrize("name", ["y", "Id", "Abc-Id", "CaspID"])
@pytest.mark.parametrize("row", [1, 20, 38])
def test_a_gene_may_be_called_like_a_label_or_an_id(name, row, counts, write):
    counts.iloc[row] = [31, 5, 77, 12, 40, 9, 66, 23, 18, 50, 2, 35]
    dataset = read(write(tsv(counts.rename(index={f"GENE{row}": name}))), TURNED)
    assert_array_equal(dataset.X, counts.T)
    assert dataset.labels is None and dataset.row_names == list(counts)


def test_a_gene_y_among_the_columns_is_no_label(counts, write):
    dataset = read(write(tsv(counts.rename(index={"GENE1": "x", "GENE21": "y"}).T)))
    assert dataset.labels is None and "left out column 'y'" in dataset.describe()


def test_a_last_row_y_of_few_values(counts, write):
    counts.loc["y"] = [0, 1] * 6
    with pytest.raises(InputError, match="--labels y or --keep y"):
        read(write(tsv(counts)))
    assert read(write(tsv(counts)), ReadOptions(keep=["y"])).X.shape == (12, 41)
    counts = counts.astype(float)
    counts.iloc[:40] += 0.5
    assert read(write(tsv(counts))).labels.tolist() == [0, 1] * 6


def test_numbered_samples_between_columns_of_calls(counts, write):
    order = [1, 2, 3, 10, 11, 12, 4, 5, 6, 7, 8, 9]
    lines = ["What," + ",".join(f"{number},call" for number in order)]
    lines += [gene + "".join(f",{value},{'AP'[value % 2]}" for value in row) for gene, row in counts.iterrows()]
    dataset = read(write("\n".join(lines)), TURNED)
    assert_array_equal(dataset.X, counts.T)
    assert dataset.row_names == list(map(str, order))


@pytest.mark.parametrize(
    ("corner", "gene", "sample"),
    [
        (None, "ENSG{:011}.3", "S{}"),
        (None, "{}_s_at", "wt_{}"),
        ("sample", "A{}B", "TCGA-AA-{:04}-01"),
        ("#OTU ID", "x{}f", "gut.{}"),
        ("Entrez_Gene_Id", "{}7", "P-{}"),
        ("Name", "q{}", "AAACCTGAGAAACCAT-{}"),
    ],
)
def test_names_show_that_samples_are_in_columns(corner, gene, sample, counts, write):
    counts.index = pd.Index(map(gene.format, range(1, 41)), name=corner)
    counts.columns = list(map(sample.format, range(12)))
    assert_array_equal(read(write(tsv(counts))).X, counts.T)
    assert_array_equal(read(write(tsv(counts)), ReadOptions(transpose=False)).X, counts)
    if corner != "Entrez_Gene_Id":
        assert_array_equal(read(write(tsv(counts.T))).X, counts.T)


def test_gene_symbols_under_a_blank_corner_are_a_doubt(counts, write):
    counts.index = [f"{'ABCDEFGH'[row % 8]}{'KLMNO'[row % 5]}X{row % 3 + 1}" for row in range(40)]
    with pytest.raises(InputError, match=r"--transpose .* --no-transpose"):
        read(write(tsv(counts)))
    assert_array_equal(read(write(tsv(counts.T))).X, counts.T)
    cell_lines = noise(40).set_index(counts.index)
    assert_array_equal(read(write(tsv(cell_lines))).X, cell_lines)


LINKS = [(a, b) for a in range(12) for b in range(a + 1, 12) if (a * b + a) % 3]
SHUFFLED = [LINKS[i][:: 1 if i % 2 else -1] for i in np.random.default_rng(0).permutation(len(LINKS))]
EDGE_LISTS = {
    "ours.tsv": "".join(f"{a}\t{b}\t0.{a + b}\n" for a, b in LINKS),
    "snap.txt": "# Nodes: 12\n# FromNodeId\tToNodeId\n" + "".join(f"{a}\t{b}\n" for a, b in SHUFFLED),
    "named.txt": "".join(f"n{a} n{b} 0.5\n" for a, b in SHUFFLED),
    "bare names.txt": "".join(f"n{a} n{b}\n" for a, b in SHUFFLED),
    "networkx.txt": "".join(f"{a} {b} {{'weight': 2}}\n" for a, b in LINKS),
    "gephi.csv": "Source,Target,Type,Weight\n" + "".join(f"{a},{b},Undirected,1\n" for a, b in LINKS),
    "short.edg": "1 2\n",
}


@pytest.mark.parametrize("name", EDGE_LISTS)
def test_an_edge_list_is_never_a_table(name, write):
    path = write(EDGE_LISTS[name], name)
    assert is_edge_list(path, ReadOptions())
    with pytest.raises(InputError, match="is an edge list"):
        read(path)


def test_a_narrow_table_is_no_edge_list(write):
    points = np.random.default_rng(0).integers(0, 10**6, (300, 2))
    assert_array_equal(read(write(pd.DataFrame(points).to_csv(header=False, index=False))).X, points)
    assert not is_edge_list(write("gene1,gene2,gene3,gene4\n" + "1,5,3,2\n7,0,4,4\n" * 3), ReadOptions())
    assert not is_edge_list(write("a,b,c\n" + EDGE_LISTS["ours.tsv"].replace("\t", ",")), ReadOptions())
    assert read(write(EDGE_LISTS["ours.tsv"]), ReadOptions(keep=["1,2"], header=False)).X.shape == (len(LINKS), 3)
