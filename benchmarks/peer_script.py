"""Time one node2vec peer: walks of 80, window 10, 5 negatives, one epoch. See peers.py."""

import os
import sys
import time
from pathlib import Path

import numpy as np

peer, folder = sys.argv[1], Path(sys.argv[2])
p, q = map(float, sys.argv[3:5])
threads, d, n_walks = map(int, sys.argv[5:])
os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)
indptr, targets, weights = (np.load(folder / "graph.npz")[name] for name in ("indptr", "indices", "data"))
n = len(indptr) - 1
sources = np.repeat(np.arange(n), np.diff(indptr))
columns = [column[sources < targets] for column in (sources, targets, weights)]


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def fastnode2vec():
    from fastnode2vec import Graph, Node2Vec

    edges = list(zip(*(column.tolist() for column in columns), strict=True))
    graph = Graph(edges, directed=False, weighted=True, verbose=False)
    graph.generate_random_walk(80, p, q, 0)  # compiles

    def embed():
        model = Node2Vec(graph, dim=d, walk_length=80, window=10, p=p, q=q, workers=threads)
        model.train(epochs=n_walks, verbose=False)
        return model.wv.vectors[[model.wv.key_to_index[node] for node in range(n)]]

    return timed(embed)


def grape():
    from embiggen.embedders.ensmallen_embedders import Node2VecSkipGramEnsmallen
    from ensmallen import Graph

    np.savetxt(folder / "edges.tsv", np.column_stack(columns), fmt="%d\t%d\t%.9f")
    layout = {"sources_column_number": 0, "destinations_column_number": 1}
    if np.ptp(weights) > 0:  # it walks faster without
        layout["weights_column_number"] = 2
    graph = Graph.from_csv(
        directed=False, edge_path=str(folder / "edges.tsv"), edge_list_separator="\t", edge_list_header=False, **layout
    )
    # Its default window of 5 on each side makes as many pairs as a window of 10 that shrinks at random.
    model = Node2VecSkipGramEnsmallen(
        embedding_size=d,
        epochs=1,
        number_of_negative_samples=5,
        walk_length=80,
        iterations=n_walks,
        return_weight=1 / p,
        explore_weight=1 / q,
        learning_rate=0.025,
        verbose=False,
    )
    seconds, result = timed(lambda: model.fit_transform(graph))
    return seconds, result.get_node_embedding_from_index(0).loc[[str(node) for node in range(n)]].to_numpy()


def pecanpy():
    from pecanpy.pecanpy import SparseOTF

    graph = SparseOTF(p=p, q=q, workers=threads)
    graph.read_npz(folder / "graph.npz", weighted=True, implicit_ids=True)
    # It compiles part of its walk at every call, so that part is timed apart and taken off.
    compiling = [timed(lambda: graph.simulate_walks(1, 2))[0] for _ in range(2)][-1]
    seconds, features = timed(lambda: graph.embed(dim=d, num_walks=n_walks, walk_length=80, window_size=10))
    return seconds - compiling, features


seconds, features = {"fastnode2vec": fastnode2vec, "grape": grape, "pecanpy": pecanpy}[peer]()
np.savez(folder / "result.npz", seconds=seconds, features=features)
