"""A file past the limits is refused from what it declares or from its start, and never loaded."""

import gzip
import struct
import tracemalloc

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from featurenet_dist.errors import BudgetError, InputError
from featurenet_dist.io import read, source

pytestmark = pytest.mark.usefixtures("small_machine")


def repeated_gzip(path, start, line):
    """2 GB of text. The end is damaged, so a reader that gets there gives another error."""
    path.write_bytes(gzip.compress(start) + gzip.compress(line * (10**7 // len(line))) * 200 + b"damaged")


def far_corner(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(path)


def unwritten_h5ad(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("layers/counts", (10**6, 10**4), "f4", chunks=(100, 100))


TOO_LARGE = {
    "rows.csv.gz": lambda path: repeated_gzip(path, b"a,b,c\n", b"5,1,2\n"),
    "blank.csv.gz": lambda path: repeated_gzip(path, b"a,b,c\n", b" " * 999 + b"\n"),
    "rows.svm.gz": lambda path: repeated_gzip(path, b"", b"1 1:1 2:" + b"1" * 999 + b"\n"),
    "comments.mtx.gz": lambda path: repeated_gzip(path, b"%%MatrixMarket matrix coordinate real general\n", b"%\n"),
    "entries.mtx": lambda path: path.write_text(
        "%%MatrixMarket matrix coordinate real general\n99999 99999 999999999\n"
    ),
    "rows.mtx": lambda path: path.write_text("%%MatrixMarket matrix coordinate real general\n999999999 9 1\n1 1 1\n"),
    "a-idx3-ubyte.gz": lambda path: path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, 10**7, 28, 28))),
    "a.npz": lambda path: np.savez_compressed(path, X=np.zeros((5000, 1000))),
    "a.mat": lambda path: scipy.io.savemat(path, {"X": np.zeros((5000, 1000))}, do_compression=True),
    "a.parquet": lambda path: pd.DataFrame(np.zeros((10**6, 5), "i1"), columns=list("abcde")).to_parquet(path),
    "a.xlsx": far_corner,
    "a.h5ad": unwritten_h5ad,
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_too_large_to_load(name, tmp_path):
    TOO_LARGE[name](tmp_path / name)
    with pytest.raises(BudgetError, match=r"past the limit of 0\.032 GB"):
        read(tmp_path / name)


def test_a_lazy_file_has_no_limit_on_its_size(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f4", (100_000, 1000))
    tracemalloc.start()
    shape, peak = read(tmp_path / "a.npy").X.shape, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shape == (100_000, 1000) and peak < 1e6


def test_too_many_columns(write):
    with pytest.raises(InputError, match="20,000,000 features"):
        read(write("1 1:1 2000000000:1\n", "a.svm"))


def test_an_endless_line(write, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE", 1000)
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        read(write("1," * 100_000))
