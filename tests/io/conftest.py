import numpy as np
import pandas as pd
import pytest

from featurenet_dist.io import arrow_csv, delimited, limits, stream


@pytest.fixture
def table():
    """Twelve named samples, with six features and a class."""
    numbers = (np.random.default_rng(0).normal(size=(12, 6)) * 50).round(4)
    table = pd.DataFrame(numbers, columns=["alpha", "béta", "gamma", "delta", "zeta", "eta"])
    table.insert(0, "sample", [f"s{row}" for row in range(12)])
    return table.assign(diagnosis=["tumour", "healthy", "healthy"] * 4)


@pytest.fixture
def numbers(table):
    return table.iloc[:, 1:7].to_numpy()


@pytest.fixture
def counts():
    """Forty genes × twelve samples, as a sequencer counts them: genes differ far more than samples do."""
    random = np.random.default_rng(1)
    values = random.poisson(random.lognormal(4, 1.5, (40, 1)) * random.uniform(0.7, 1.4, 12))
    genes = pd.Index([f"GENE{row}" for row in range(40)], name="gene")
    return pd.DataFrame(values, genes, [f"S{sample:02}" for sample in range(1, 13)])


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["csv module", "arrow", "arrow in small chunks", "arrow as one column"])
def parser(request, monkeypatch):
    """Each way in which a text table can be parsed."""
    monkeypatch.setattr(delimited, "BYTES_WORTH_ARROW", 10**7 if request.param == "csv module" else 0)
    if request.param == "arrow in small chunks":
        monkeypatch.setattr(arrow_csv, "CHUNK_CHARACTERS", 8)
    if request.param == "arrow as one column":
        monkeypatch.setattr(arrow_csv, "WIDE", 1)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(stream, "VALUES_PER_BLOCK", 16)


@pytest.fixture
def small_machine(monkeypatch):
    """One on which 32 MB may be loaded."""
    monkeypatch.setattr(limits, "usable_memory", lambda: 64_000_000)
