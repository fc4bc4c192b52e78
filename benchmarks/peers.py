"""Run a peer: UMAP, version 0.1.0, or a node2vec library in the environment that `make peers` installs."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
FIRST_RELEASE = "592a346"
FASTNODE2VEC = """
import sys
from fastnode2vec import Graph, Node2Vec
graph = Graph([line.split() for line in open(sys.argv[1])], directed=False, weighted=False, verbose=False)
model = Node2Vec(graph, dim=128, walk_length=80, window=10, workers=2)
model.train(epochs=10, verbose=False)
model.wv.save_word2vec_format(sys.argv[2])
"""


def node2vec_seconds(peer, graph, p, q, threads=2, d=16, n_walks=10):
    """Seconds from a loaded graph to `d` features a row, without compiling; and those features."""
    linked = np.flatnonzero(np.diff(graph.indptr))
    among = graph[linked][:, linked]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "graph.npz", indptr=among.indptr, indices=among.indices, data=among.data)
        command = [HERE / ".peers/bin/python", HERE / "peer_script.py", peer, folder, p, q, threads, d, n_walks]
        subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
        with np.load(Path(folder) / "result.npz") as result:
            features = np.zeros((graph.shape[0], d), np.float32)
            features[linked] = result["features"]
            return float(result["seconds"]), features


def node2vec_command(peer, edges, output):
    """What a user of PecanPy or fastnode2vec runs on an edge list: d = 128, 10 walks of 80, window 10, two cores."""
    if peer == "pecanpy":  # its quickest mode, which only p = q = 1 allows
        flags = ["--mode", "FirstOrderUnweighted", "--workers", 2]
        return [HERE / ".peers/bin/pecanpy", "--input", edges, "--output", output, *flags]
    return [HERE / ".peers/bin/python", "-c", FASTNODE2VEC, edges, output]


def umap_model(**options):
    """Unseeded, because a seed would hold UMAP to one thread."""
    from umap import UMAP

    return UMAP(**{"n_components": 16, "metric": "correlation"} | options)


def first_release(folder):
    """Check out version 0.1.0, and return the options with which a subprocess imports it."""
    (checkout := Path(folder) / "first-release").mkdir()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=HERE.parent, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=checkout, check=True)
    return {"cwd": checkout, "env": os.environ | {"PYTHONPATH": str(checkout)}}
