"""Time one node2vec peer: 16 dimensions, 10 walks of 80, window 10, 5 negatives, one epoch. See peers.py."""

import os
import sys
import time
from pathlib import Path

import numpy as np

peer, folder = sys.argv[1], Path(sys.argv[2])
p, q, threads = float(sys.argv[3]), float(sys.argv[4]), int(sys.argv[5])
os.environ["RAYON_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(threads)
indptr, targets, weights = (np.load(folder / "graph.npz")[name] for name in ("indptr", "indices", "data"))
n = len(indptr) - 1
sources = np.repeat(np.arange(n), np.diff(indptr))
edges = [edge for edge in zip(sources.tolist(), targets.tolist(), weights.tolist(), strict=True) if edge[0] < edge[1]]


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def fastnode2vec():
    from fastnode2vec import Graph, Node2Vec

    graph = Graph(edges, directed=False, weighted=True, verbose=False)
    graph.generate_random_walk(80, p, q, 0)  # compiles

    def embed():
        model = Node2Vec(graph, dim=16, walk_length=80, window=10, p=p, q=q, workers=threads)
        model.train(epochs=10, verbose=False)
        return model.wv.vectors[[model.wv.key_to_index[node] for node in range(n)]]

    return timed(embed)


def grape():
    from embiggen.embedders.ensmallen_embedders import Node2VecSkipGramEnsmallen
    from ensmallen import Graph

    (folder / "edges.tsv").write_text("".join(f"{a}\t{b}\t{weight:.9f}\n" for a, b, weight in edges))
    columns = {"sources_column_number": 0, "destinations_column_number": 1, "weights_column_number": 2}
    graph = Graph.from_csv(
        directed=False, edge_path=str(folder / "edges.tsv"), edge_list_separator="\t", edge_list_header=False, **columns
    )
    # Its default window of 5 on each side makes as many pairs as a window of 10 that shrinks at random.
    model = Node2VecSkipGramEnsmallen(
        embedding_size=16,
        epochs=1,
        number_of_negative_samples=5,
        walk_length=80,
        iterations=10,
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
    seconds, features = timed(lambda: graph.embed(dim=16, num_walks=10, walk_length=80, window_size=10))
    return seconds - compiling, features


seconds, features = {"fastnode2vec": fastnode2vec, "grape": grape, "pecanpy": pecanpy}[peer]()
np.savez(folder / "result.npz", seconds=seconds, features=features)
