import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture(scope="session")
def communities():
    """240 nodes in four groups, with most links inside a group; and each node's group."""
    groups = np.arange(240) % 4
    chances = np.where(groups[:, None] == groups, 0.15, 0.005)
    upper = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
    return sp.csr_array((upper | upper.T).astype(np.float32)), groups


@pytest.fixture
def edge_file(communities, tmp_path):
    links = sp.triu(communities[0]).tocoo()
    path = tmp_path / "graph.edgelist"
    path.write_text("".join(f"n{a:03} n{b:03}\n" for a, b in zip(links.row, links.col, strict=True)))
    return path
