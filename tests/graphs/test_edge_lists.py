import gzip

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.io import ReadOptions, edge_lists, read_edge_list, write_edges
from featurenet_dist.io.label_sets import read_label_sets

PLAIN = {("a", "b"): 1, ("b", "c"): 1, ("a", "c"): 1}
WEIGHTED = {("a", "b"): 0.5, ("b", "c"): 2, ("a", "c"): 3}


@pytest.fixture
def read(tmp_path):
    def links(text, name="graph.edg", encoding="utf-8", **options):
        content = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        network = read_edge_list(tmp_path / name, **options)
        found = (network.adjacency if network.directed else sp.triu(network.adjacency)).tocoo()
        return {(network.names[a], network.names[b]): w for a, b, w in zip(*found.coords, found.data, strict=True)}

    return links


@pytest.mark.parametrize(
    "text",
    [
        "a b\nb c\nc a",
        "# Nodes: 3\n# FromNodeId\tToNodeId\na\tb\r\nb\tc\r\n\r\nc\ta\r\n",
        "% sym\n  a   b \nb\tc\nc a  # the last\n",
        "source,target\na,b\nb,c\nc,a\n,\n",
        "regulator;regulated_gene\na;b\nb;c\nc;a\n",
        '"","from","to"\n"1","a","b"\n"2","b","c"\n"3","c","a"\n',
        "a b {}\nb c {}\nc a {}\n",
        "a|b\nb|c\nc|a\nb|a\na|b\n",
        "gene1\tgene2\tkind\na\tb\tbinds\nb\tc\tbinds\nc\ta\tblocks\n",
    ],
)
def test_lists_without_weights(read, text):
    assert read(text) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\t.5\nb\tc\t2\nc\ta\t3e0\n",
        "protein1 protein2 combined_score\na b 0.5\nb a 0.5\nb c 2\nc b 2\nc a 3\na c 3\n",
        "#node1\tnode2\thomology\tcombined_score\na\tb\t0\t0.5\nb\tc\t0\t2\nc\ta\t1\t3\n",
        "x;y;strength\na;b;0,5\nb;c;2\nc;a;3,0\n",
        "a b 0,5\nb c 2,0\nc a 3,0\n",
        "a, b, 0.5\nb, c, 2\nc, a, 3\na, c, 1\n",
        "weight,target,source\n0.5,a,b\n2,b,c\n3,c,a\n",
        "from to weight\n1 a b 0.5\n2 b c 2\n3 c a 3\n",
        "a b {'weight': 0.5, 'colour': 'red'}\nb c {'weight': np.float64(2.0)}\nc a {'x': 1, 'weight': 3}\n",
    ],
)
def test_lists_with_weights(read, text):
    assert read(text) == WEIGHTED
    assert read(text, weight=None) == PLAIN


@pytest.mark.parametrize(("name", "encoding"), [("g.edg.gz", "utf-8"), ("g.txt", "utf-16"), ("g.csv", "utf-8-sig")])
def test_packing_and_encodings(read, name, encoding):
    assert read("São Paulo\tNA\r\nNA\t007\r\n007\t7\r\n", name, encoding, directed=True) == dict.fromkeys(
        [("São Paulo", "NA"), ("NA", "007"), ("007", "7")], 1
    )


def test_a_first_line_is_a_link_if_its_names_recur_or_are_like_the_others(read):
    assert ("source", "target") in read("source target\nb c\nc source\n")
    assert ("P1", "P2") in read("P1 P2\nP3 P4\nP4 P5\n")
    assert ("P1", "P2") not in read("P1 P2\nP3 P4\nP4 P5\n", options=ReadOptions(header=True))
    assert read("u v\n1 2\n2 10\n") == {("1", "2"): 1, ("2", "10"): 1}


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("x", "fields"),
        ("x y", "fields"),
        ("x y 1 2", "fields"),
        ("x y -1", "negative"),
        ("x y z", "finite"),
        ("x y inf", "finite"),
    ],
)
def test_a_broken_line_is_named(read, monkeypatch, line, problem):
    monkeypatch.setattr(edge_lists, "CHARACTERS_AT_ONCE", 50)
    with pytest.raises(InputError, match=f"line 43: '{line}' .*{problem}"):
        read("# links\n\n" + "a b 1\n" * 40 + f"{line}\nb c 1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing\n", "no links"),
        ("a b heavy\nb c 1\nc a 2\n", "line 1"),
        ("a,b,1\n,c,1\n", "line 2.*lacks a node"),
        ("from,to,year,cost\na,b,1999,2\n", "year, cost.*--weights"),
        ("a\tb\t1,200\nb\tc\t30\n", "--decimal"),
    ],
)
def test_doubts_are_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("seed", range(4))
def test_random_lists_read_as_networkx_reads_them(read, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(edge_lists, "CHARACTERS_AT_ONCE", 200)
    generator, graph = np.random.default_rng(seed), nx.DiGraph()
    graph.add_weighted_edges_from((f"v{a}", f"v{b}", int(w) + 1) for a, b, w in generator.integers(30, size=(150, 3)))
    nx.write_edgelist(graph, tmp_path / "theirs", data=["weight"] if seed % 2 else True)
    assert read((tmp_path / "theirs").read_text(), directed=True) == nx.get_edge_attributes(graph, "weight")


def test_our_own_list_keeps_rows_without_links(tmp_path):
    graph = sp.csr_array(([0.5, 0.5], ([2, 10], [10, 2])), shape=(12, 12))
    write_edges(tmp_path / "edges.tsv", graph)
    network = read_edge_list(tmp_path / "edges.tsv")
    assert network.names.tolist() == [str(row) for row in range(12)]
    assert (network.adjacency != graph).nnz == 0


@pytest.mark.parametrize(
    "text",
    [
        "a x\na y\nb y\nother z\n",
        "a\tx\ty\nb\ty\n",
        "node,labels\na,x;y\nb,y\nc,NA\n",
        "a,x;y\nb,y;y\n",
        "node,x,y\na,1,1\nb,0,1\nc,0,0\n",
        "node,label1,label2\na,x,y\nb,y,\n",
    ],
)
def test_label_sets(tmp_path, text):
    (tmp_path / "labels").write_text(text)
    assert read_label_sets(str(tmp_path / "labels"), ["b", "a", "c"]) == [{"y"}, {"x", "y"}, set()]


def test_a_sheet_of_several_columns_needs_one_chosen(tmp_path):
    (tmp_path / "sheet.csv").write_text("node,age,kind\na,31,x\nb,40,y\n")
    with pytest.raises(InputError, match="COLUMN"):
        read_label_sets(str(tmp_path / "sheet.csv"), ["a", "b"])
    assert read_label_sets(f"{tmp_path}/sheet.csv:kind", ["a", "b"]) == [{"x"}, {"y"}]
