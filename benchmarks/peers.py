"""Run a node2vec peer in its own environment, which `make peers` installs."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def node2vec_seconds(peer, graph, p, q, threads=2):
    """Seconds from a loaded graph to 16 features a row, without compiling; and those features."""
    linked = np.flatnonzero(np.diff(graph.indptr))
    among = graph[linked][:, linked]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "graph.npz", indptr=among.indptr, indices=among.indices, data=among.data)
        command = [HERE / ".peers/bin/python", HERE / "peer_script.py", peer, folder, p, q, threads]
        subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
        with np.load(Path(folder) / "result.npz") as result:
            features = np.zeros((graph.shape[0], 16), np.float32)
            features[linked] = result["features"]
            return float(result["seconds"]), features


def umap_model(**options):
    """Unseeded, because a seed would hold UMAP to one thread."""
    from umap import UMAP

    return UMAP(**{"n_components": 16, "metric": "correlation"} | options)
