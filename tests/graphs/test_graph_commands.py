import json

import numpy as np
import pandas as pd
import pytest

from featurenet_dist import Node2Vec, local_cluster
from featurenet_dist.cli.main import main
from featurenet_dist.io import read_edge_list

QUICK = ["-d", "8", "--n-walks", "10"]


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    def run(*words):
        capsys.readouterr()
        assert not main([*map(str, words), "--json"]), capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "labels.txt").write_text("".join(f"n{n:03} g{n % 4}{' even' * (1 - n % 2)}\n" for n in range(240)))
    return tmp_path / "labels.txt"


@pytest.mark.parametrize("directed", [False, True])
def test_embed_gives_the_estimators_vectors_under_the_nodes_names(command, edge_file, directed):
    command("embed", edge_file, *QUICK, "-o", "out.csv", *["--directed"] * directed)
    written, model = (
        pd.read_csv("out.csv", index_col=0),
        Node2Vec(8, n_walks=10).fit(read_edge_list(edge_file, directed)),
    )
    assert written.index.tolist() == model.nodes_.tolist() == [f"n{node:03}" for node in range(240)]
    assert np.allclose(written, model.embedding_, atol=1e-6)


def test_a_flag_marks_any_file_and_gensim_reads_the_output(command, tmp_path):
    gensim = pytest.importorskip("gensim")
    (tmp_path / "pairs.xyz").write_text("a b 1\nb c 1\nc alone 0\n")
    command("embed", "pairs.xyz", "--edge-list", "-o", "out.emb")
    keyed = gensim.models.KeyedVectors.load_word2vec_format("out.emb")
    assert keyed.vectors.shape == (4, 128) and keyed["a"].any() and not keyed["alone"].any()


def test_a_graphs_run_is_trained_again_without_its_file(command, edge_file):
    command("embed", edge_file, *QUICK, "--run", "run.zarr", "--report", "report.html")
    expected = Node2Vec(8, n_walks=10, q=2).fit_transform(read_edge_list(edge_file))
    edge_file.unlink()
    command("train", "run.zarr", "--q", "2", "-o", "out.npy")
    assert np.array_equal(np.load("out.npy"), expected)


def test_evaluate_scores_label_sets_and_links(command, edge_file, labels):
    direct = command("evaluate", edge_file, *QUICK, "--labels", labels)
    assert direct["n_labels"] == 5 and direct["f1_macro"] > 0.95 > 0.6 > direct["baseline_f1_micro"]
    command("embed", edge_file, *QUICK, "-o", "out.parquet")
    assert command("evaluate", "out.parquet", "--labels", labels, "--multilabel") == direct
    links = command("evaluate", edge_file, *QUICK, "--links", "0.3")
    assert links["n_held_out"] == round(0.3 * links["n_links"]) and links["auc"] > 0.7


@pytest.mark.cluster
def test_tune_searches_p_and_q_and_its_winner_can_be_embedded(command, edge_file, labels, tmp_path):
    (tmp_path / "space.toml").write_text("p = [1, 4]\nq = [1]")
    with local_cluster(1):
        for name, flags in (("f1_micro", ["--labels", labels]), ("auc", [])):
            found = command(
                "tune", edge_file, *QUICK, *flags, "--config", "space.toml", "--run", name, "--no-dashboard"
            )
            assert (found["scoring"], found["n_embeddings"], set(found["best_params"])) == (name, 2, {"p", "q", "C"})
            assert found["estimate"] > 0.7
    assert command("embed", edge_file, "--config", "auc/best.toml", "-o", "out.csv")["n_components"] == 8
