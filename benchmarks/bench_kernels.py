"""The paper's recipe, stage by stage, beside the node2vec libraries, gensim, UMAP and scikit-learn."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import FEATURENET, Result, case, data_path, load, peak_memory, score, speedup, timed
from benchmarks.peers import node2vec_seconds, umap_model
from featurenet_dist import FeatureNet, Settings, pipeline
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.io import Dataset
from featurenet_dist.skipgram.native import SkipGram
from featurenet_dist.steps.node2vec import Training
from featurenet_dist.walks import walk_tables

REUTERS = {"recipe": "paper", "tau": 0.5, "k": 50, "p": 0.75, "q": 1.5}
MNIST = {"recipe": "paper", "tau": 0.7, "k": 7, "p": 0.75, "q": 1.5}


def graph_of(X, **settings):
    """The whole job up to the stored graph, from checking the rows on."""
    return pipeline.build_graph(Dataset(X), Settings(**settings))


def graph_to_features(graph, threads=2, d=16, **settings):
    return Training.of(Settings(**settings), graph.shape[0], d).vectors(
        partial(walk_tables, graph), ThreadEngine(threads)
    )


def walks_of(graph, threads=2, **settings):
    training = Training.of(Settings(**settings), graph.shape[0], 16)
    tables = training.walks.walker.with_starts(walk_tables(graph, threads))
    return list(ThreadEngine(threads).stream(training.walks.walker, lambda _: tables, training.walks.shards))


def train_on(shards, n, d=16, threads=2, layout="blocks"):
    visits = np.bincount(np.concatenate(shards[: len(shards) // 10 + 1])[:n].ravel(), minlength=n)
    total = sum(map(len, shards))
    model = SkipGram(visits, d=d, window=10, walk_length=80, total_walks=total, seed=0, threads=threads, layout=layout)
    for walks in shards:
        model.train(walks)
    return model.vectors()


def gensim_seconds(shards, d):
    """On two workers, by its fastest route: a corpus file, whose writing is not counted."""
    from gensim.models import Word2Vec

    with tempfile.TemporaryDirectory() as folder:
        corpus = str(Path(folder) / "walks.txt")
        np.savetxt(corpus, np.concatenate(shards), fmt="%d")
        model = Word2Vec(vector_size=d, window=10, sg=1, negative=5, sample=0, min_count=0, workers=2)
        model.build_vocab(corpus_file=corpus)
        return timed(partial(model.train, corpus_file=corpus, total_words=model.corpus_total_words, epochs=1))[0]


@case
def node2vec():
    X, y = load("reuters_train")
    graph = graph_of(X, **REUTERS)
    ours, features = timed(partial(graph_to_features, graph, **REUTERS), repeats=4)
    for peer, name, target in (
        ("fastnode2vec", "fastnode2vec", 30),
        ("grape", "GRAPE", 10),
        ("pecanpy", "PecanPy", None),
    ):
        seconds, theirs = node2vec_seconds(peer, graph, REUTERS["p"], REUTERS["q"])
        what = f"Reuters, graph to features; scores {score(features, y):.3f} and {score(theirs, y):.3f}"
        yield speedup(what, ours, name, seconds, target)


@case
def quality():
    small = {"recipe": "paper", "k": 7, "tau": 0.7}
    for name, settings in (("mnist1000", small), ("cnae9", small), ("reuters_train", REUTERS)):
        X, y = load(name)
        models = [FeatureNet(trainer=t, random_state=s, **settings) for t in ("native", "gensim") for s in range(3)]
        features = ThreadEngine(2).map(
            lambda model, X=X: model.set_params(n_jobs=1).fit_transform(X), models, "Fitting"
        )
        ours, theirs = np.reshape([score(each, y, shuffles=3) for each in features], (2, 3)).mean(axis=1)
        yield Result(
            f"{name}, mean of 3 seeds",
            f"{ours:.4f} against gensim's {theirs:.4f}",
            "within 0.005",
            ours >= theirs - 0.005,
        )


@case
def reuters():
    X, _ = load("reuters_train")
    ours, _ = timed(partial(FeatureNet(**REUTERS).fit_transform, X), repeats=4)
    peer, _ = timed(lambda: umap_model(metric="cosine").fit_transform(X.astype(np.float32)), repeats=2)
    yield speedup("Reuters, matrix to features", ours, "a warm UMAP", peer, 3)
    with tempfile.TemporaryDirectory() as folder:
        flags = [word for name, value in REUTERS.items() for word in (f"--{name}", value)]
        command = [*FEATURENET, "embed", data_path("reuters_train"), *flags, "--quiet", "-o", Path(folder) / "out.csv"]
        yield peak_memory("The same as a whole process", command, 600e6)


@case
def exact_graph():
    from sklearn.neighbors import NearestNeighbors

    X, _ = load("mnist")
    graph_of(X[:6000], **MNIST)
    ours, graph = timed(partial(graph_of, X, **MNIST))
    what = f"MNIST 70000, exact graph of {graph.nnz / 2e6:.1f} million links"
    del graph
    unit = X - X.mean(axis=1, keepdims=True, dtype=np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    peer, _ = timed(lambda: NearestNeighbors(n_neighbors=7, algorithm="brute").fit(unit).kneighbors())
    yield speedup(what, ours, "scikit-learn's neighbours", peer, 3)

    def seconds_per_product(size):
        out = np.empty((size, size), np.float32)
        return timed(partial(np.matmul, unit[:size], unit[-size:].T, out=out), repeats=5)[0] / size**2

    floor = min(map(seconds_per_product, (1024, 2048, 4096, 8192))) * len(X) ** 2 / 2
    yield Result(what, f"{ours / floor:.2f}x the sgemm floor of {floor:.3g} s", "at most 1.8x", ours <= 1.8 * floor)


@case
def threads():
    for name, rows, settings, repeats in (("reuters_train", None, REUTERS, 9), ("mnist", 30_000, MNIST, 2)):
        X = load(name)[0][:rows]
        graph = graph_of(X, **settings)
        shards = walks_of(graph, **settings)
        stages = {
            "graph": lambda threads, X=X, settings=settings: graph_of(X, n_jobs=threads, **settings),
            "walks": partial(walks_of, graph, **settings),
            "training": partial(train_on, shards, graph.shape[0]),
        }
        for stage, run in stages.items():
            one, two = (timed(partial(run, threads=count), repeats)[0] for count in (1, 2))
            yield speedup(f"2 threads, {stage} of {X.shape[0]} {name} rows", two, "one thread", one, 1.7)
