"""node2vec on given graphs: quality by the paper's protocol, and speed beside gensim and the node2vec libraries."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.bench_kernels import REUTERS, gensim_seconds, graph_of, train_on
from benchmarks.harness import FEATURENET, Result, case, data_path, load, score, speedup, timed, watched
from benchmarks.peers import node2vec_command, node2vec_seconds
from featurenet_dist import Node2Vec

#: The node2vec paper's walks, which are also the peers' defaults.
PAPER_WALKS = {"n_walks": 10, "walk_length": 80, "window": 10}
#: Macro-F1 to reach at the defaults.
GRAPHS = {"blogcatalog": 0.27, "wikipedia_pos": 0.155, "cora": None}


def labelled_graph(name):
    with np.load(data_path(f"corpus/graphs/{name}")) as file:
        graph = sp.csr_array((file["data"], file["indices"], file["indptr"]), shape=tuple(file["shape"]))
        return graph, file["Y"] > 0 if "Y" in file else file["y"][:, None] == np.unique(file["y"])


def macro_f1(vectors, labels, splits=5):
    """The paper's protocol, by scikit-learn alone: half of the nodes train, and each of the others gets its top k."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score
    from sklearn.multiclass import OneVsRestClassifier

    scores = []
    for seed in range(splits):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(vectors)), 2)
        model = OneVsRestClassifier(LogisticRegression(max_iter=300)).fit(vectors[train], labels[train])
        ranks = np.argsort(np.argsort(-model.predict_proba(vectors[test]), axis=1), axis=1)
        predicted = ranks < labels[test].sum(axis=1, keepdims=True)
        scores.append(f1_score(labels[test], predicted, average="macro", zero_division=0))
    return np.mean(scores)


def graph_with_hubs(n, n_links, n_groups=20):
    """Degrees follow a power law of exponent 2.5, and half of the links stay in a group. Returns the groups too."""
    generator = np.random.default_rng(0)

    def draw(size):
        return (n // n_groups * generator.random(size, np.float32) ** 3).astype(np.int32) * n_groups

    size = int(1.01 * n_links)  # repeats and self-links are dropped
    group, other = generator.integers(n_groups, size=(2, size), dtype=np.int32)
    order = generator.permutation(n).astype(np.int32)
    ends = order[draw(size) + group], order[draw(size) + np.where(generator.random(size) < 0.5, group, other)]
    upper = sp.csr_array((ends[0] != ends[1], (np.minimum(*ends), np.maximum(*ends))), shape=(n, n))
    return (upper + upper.T).astype(np.float32), np.argsort(order) % n_groups


@case
def graph_quality():
    for name, target in GRAPHS.items():
        graph, labels = labelled_graph(name)
        found = macro_f1(Node2Vec().fit_transform(graph), labels)
        yield Result(
            f"{name} at the defaults",
            f"macro-F1 {found:.3f}",
            str(target or ""),
            target and found >= target,
        )


@case
def graph_gensim():
    from gensim.models import Word2Vec

    for name in GRAPHS:
        graph, labels = labelled_graph(name)
        model = Node2Vec(**PAPER_WALKS).fit(graph)
        peer = Word2Vec(
            model.walks(names=True), vector_size=128, window=10, sg=1, sample=0, min_count=0, epochs=1, workers=2
        )
        theirs = peer.wv.vectors[[peer.wv.key_to_index[node] for node in model.nodes_]]
        ours, theirs = macro_f1(model.embedding_, labels), macro_f1(theirs, labels)
        what = f"{name}, macro-F1 on the same 10 walks of 80"
        yield Result(what, f"{ours:.3f} against gensim's {theirs:.3f}", "within 0.005", ours >= theirs - 0.005)


@case
def graph_training():
    graph, _ = labelled_graph("blogcatalog")
    shards = [Node2Vec(2, **PAPER_WALKS | {"n_walks": 3}).fit(graph).walks()]
    for d, target in ((16, None), (128, 30)):
        ours, _ = timed(partial(train_on, shards, graph.shape[0], d), repeats=3)
        yield speedup(
            f"Training at d = {d}, on 3 walks from each BlogCatalog node",
            ours,
            "gensim",
            gensim_seconds(shards, d),
            target,
        )


@case
def graph_command():
    links = sp.triu(labelled_graph("blogcatalog")[0]).tocoo()
    with tempfile.TemporaryDirectory() as folder:
        edges, flags = (
            Path(folder) / "graph.edg",
            [f"--{name.replace('_', '-')}={value}" for name, value in PAPER_WALKS.items()],
        )
        np.savetxt(edges, np.column_stack(links.coords), fmt="%d", delimiter="\t")
        command = [*FEATURENET, "embed", edges, *flags, "--quiet", "-o", Path(folder) / "ours.emb"]
        ours = min(watched(command)[0] for _ in range(3))
        for peer, name in (("pecanpy", "PecanPy"), ("fastnode2vec", "fastnode2vec")):
            seconds, _ = watched(node2vec_command(peer, edges, Path(folder) / "theirs.emb"))
            yield speedup("BlogCatalog, edge list to vectors as a whole command", ours, name, seconds, 10)


@case
def graph_reuters():
    X, y = load("reuters_train")
    graph, biases = graph_of(X, **REUTERS), {"p": REUTERS["p"], "q": REUTERS["q"]}
    ours, vectors = timed(partial(Node2Vec(16, ns_exponent=0, **biases, **PAPER_WALKS).fit_transform, graph), repeats=4)
    seconds, theirs = node2vec_seconds("fastnode2vec", graph, **biases)
    yield speedup(
        f"Reuters' {graph.nnz / 1e6:.1f} million stored links, with even negatives", ours, "fastnode2vec", seconds, 50
    )
    ours, theirs = score(vectors, y, shuffles=3), score(theirs, y, shuffles=3)
    yield Result("The same, F1-micro", f"{ours:.3f} against {theirs:.3f}", "within 0.005", ours >= theirs - 0.005)


FIT_LARGE = """
import sys, time, numpy as np, scipy.sparse as sp
from featurenet_dist import Node2Vec
graph = sp.load_npz(sys.argv[1])
start = time.perf_counter()
model = Node2Vec(n_walks=2, walk_length=80, window=10, memory="4GB").fit(graph)
np.savez(sys.argv[2], seconds=time.perf_counter() - start, vectors=model.embedding_[:20_000])
"""


def _large(n):
    graph, groups = graph_with_hubs(n, 20 * n)
    labels = groups[:20_000, None] == np.unique(groups)
    Node2Vec(2, n_walks=1).fit(graph[:999][:, :999] + sp.eye_array(999, k=1))  # compiles
    with tempfile.TemporaryDirectory() as folder:
        sp.save_npz(f"{folder}/graph.npz", graph, compressed=False)
        _, peak = watched([sys.executable, "-c", FIT_LARGE, f"{folder}/graph.npz", f"{folder}/result.npz"])
        with np.load(f"{folder}/result.npz") as result:
            seconds, ours = float(result["seconds"]), macro_f1(result["vectors"], labels, 1)
    what = f"{n:,} nodes and {graph.nnz / 2e6:.0f} million links, 2 walks of 80"
    yield Result(what, f"{peak / 1e9:.2f} GB, in {seconds:.3g} s; macro-F1 {ours:.3f}", "within 4 GB", peak <= 4e9)
    peer, vectors = node2vec_seconds("grape", graph, 1, 1, d=128, n_walks=2)
    yield speedup(what, seconds, "GRAPE", peer, 5)
    theirs = macro_f1(vectors[:20_000], labels, 1)
    yield Result("The same, macro-F1", f"{ours:.3f} against GRAPE's {theirs:.3f}", "no lower", ours >= theirs)


@case
def graph_tenth():
    yield from _large(100_000)


@case
def graph_million():
    yield from _large(1_000_000)
