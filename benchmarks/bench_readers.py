"""Each reader of a published format, beside the library under it when that is told the layout."""

import gzip
import io
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import Result, case, measured

LEAST_SPEED = 0.9
N_CELLS, N_GENES, GENES_PER_CELL = 20_000, 30_000, 1000
N_SAMPLES = 400


def afresh(function):
    import pyarrow as pa

    pa.default_memory_pool().release_unused()  # or what Arrow kept from the last call would hide this one's memory
    return measured(function)


def compare(what, path, library, load, repeats=3):
    """Both go from the file to samples × features."""
    from featurenet_dist.io import read

    ours, theirs = read(path).X, load()
    assert ours.shape == theirs.shape and np.isclose(ours[7].sum(), theirs[7].sum())
    size = ours.data.nbytes + ours.indices.nbytes if sp.issparse(ours) else ours.nbytes
    shape = ours.shape
    del ours, theirs
    runs = [(afresh(lambda: read(path)), afresh(load)) for _ in range(repeats)]
    (seconds, peak), (their_seconds, their_peak) = np.min(runs, axis=0)
    return Result(
        f"{what}, {shape[0]:,} × {shape[1]:,}",
        f"{their_seconds / seconds:.2f}x {library} ({seconds:.3g} s against {their_seconds:.3g} s); "
        f"{peak / 1e6:.0f} MB against {their_peak / 1e6:.0f} MB, for a matrix of {size / 1e6:.0f} MB",
        f"{LEAST_SPEED}x",
        their_seconds / seconds >= LEAST_SPEED,
    )


def names(form, count):
    return [form.format(number) for number in range(count)]


@case
def read_10x():
    import h5py
    from scipy.io import mmread, mmwrite

    random = np.random.default_rng(0)
    genes = random.integers(1, N_GENES // GENES_PER_CELL + 1, (N_CELLS, GENES_PER_CELL), np.int32).cumsum(axis=1) - 1
    counts = random.geometric(0.5, genes.size).astype(np.int32)
    cells = sp.csr_array((counts, genes.ravel(), np.arange(N_CELLS + 1) * GENES_PER_CELL), (N_CELLS, N_GENES))
    barcodes, ids = names("AAACCTGAGAAACCAT-{}", N_CELLS), names("ENSG{:011}", N_GENES)

    def with_h5py():
        with h5py.File(path) as file:
            for name in ("barcodes", "features/id"):
                file[f"matrix/{name}"][()].astype(str)
            return sp.csr_array(
                tuple(file[f"matrix/{name}"][()] for name in ("data", "indices", "indptr")), cells.shape
            )

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with h5py.File(path := folder / "filtered.h5", "w") as file:
            arrays = {"data": cells.data, "indices": cells.indices.astype(np.int64), "indptr": cells.indptr}
            arrays |= {
                "shape": cells.shape[::-1],
                "barcodes": np.array(barcodes, "S"),
                "features/id": np.array(ids, "S"),
            }
            for name, values in (
                arrays | {"features/feature_type": np.array(["Gene Expression"] * N_GENES, "S")}
            ).items():
                file.create_dataset(f"matrix/{name}", data=values, compression=1, shuffle=True)
        yield compare("10x .h5", path, "h5py", with_h5py)

        mmwrite(entries := io.BytesIO(), cells.T)
        (path := folder / "matrix.mtx.gz").write_bytes(gzip.compress(entries.getbuffer(), 1))
        del entries
        (folder / "barcodes.tsv").write_text("\n".join(barcodes))
        (folder / "features.tsv").write_text("".join(f"{gene}\tname\tGene Expression\n" for gene in ids))
        yield compare("10x folder", folder, "SciPy", lambda: mmread(path, spmatrix=False).T.tocsr(), repeats=2)


def write_text(path, above, columns, below="", separator="\t", header=True):
    import pyarrow as pa
    from pyarrow import csv

    with path.open("wb") as file:
        file.write((above + (separator.join(columns) + "\n") * header).encode())
        options = csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
        csv.write_csv(pa.table(columns), file, options)
        file.write(below.encode())
    return path


def with_arrow(path, n_above, numeric, separator="\t", header=None):
    import pyarrow as pa
    from pyarrow import csv

    reading = csv.ReadOptions(skip_rows=n_above, block_size=2**22, column_names=header)
    syntax = csv.ParseOptions(delimiter=separator, invalid_row_handler=lambda row: "skip")
    table = csv.read_csv(path, reading, syntax, csv.ConvertOptions(column_types=dict.fromkeys(numeric, pa.float64())))
    return np.concatenate([batch.to_tensor().to_numpy() for batch in table.select(numeric).to_batches()])


@case
def read_declared_tables():
    X = np.random.default_rng(0).lognormal(3, 2, (N_SAMPLES, N_GENES)).round(2)
    samples, genes = names("GSM{:06}", N_SAMPLES), names("ENSG{:011}", N_GENES)
    values = dict(zip(samples, X, strict=True))
    places = dict.fromkeys(["Chr", "Start", "End", "Strand", "Length"], np.arange(N_GENES))
    frames = {
        "featureCounts": ("# Program:featureCounts\n", {"Geneid": genes} | places, ""),
        "GCT": (f"#1.2\n{N_GENES}\t{N_SAMPLES}\n", {"NAME": genes, "Description": genes}, ""),
        "GEO series matrix": (
            "!Series_title\tx\n!series_matrix_table_begin\n",
            {"ID_REF": genes},
            "!series_matrix_table_end\n",
        ),
        "GEO SOFT": (
            "^DATASET = GDS1\n!dataset_table_begin\n",
            {"ID_REF": genes, "IDENTIFIER": genes},
            "!dataset_table_end\n",
        ),
        "Plain table, samples in columns": ("", {"gene": genes}, ""),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.txt"
        for what, (above, beside, below) in frames.items():
            write_text(path, above, beside | values, below)
            yield compare(what, path, "Arrow", lambda n=above.count("\n"): with_arrow(path, n, samples).T)  # noqa: B008

        above = "@relation x\n" + "".join(f"@attribute {name} real\n" for name in samples) + "@data\n"
        write_text(path, above, values, separator=",", header=False)
        yield compare("ARFF", path, "Arrow", lambda: with_arrow(path, N_SAMPLES + 2, samples, ",", samples))


@case
def read_containers():
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq
    import rdata

    X = np.random.default_rng(0).normal(size=(100_000, 384)).astype(np.float32)
    table = pa.table(dict(zip(names("f{}", X.shape[1]), X.T, strict=True)))

    def from_parts():
        return np.concatenate([batch.to_tensor().to_numpy() for batch in pq.read_table(path).to_batches()])

    def from_vectors():
        return pq.read_table(path)["vector"].combine_chunks().flatten().to_numpy().reshape(X.shape)

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "parts.parquet").mkdir()
        for part in range(10):
            pq.write_table(
                table[part * 10_000 : (part + 1) * 10_000], path / f"part.{part}.parquet", use_dictionary=False
            )
        yield compare("Folder of Parquet", path, "Arrow", from_parts)

        vectors = pa.ListArray.from_arrays(np.arange(len(X) + 1) * X.shape[1], X.ravel())
        columns = {"id": names("text {}", len(X)), "vector": vectors}
        pq.write_table(pa.table(columns), path := Path(folder) / "vectors.parquet", 10_000)
        yield compare("Parquet column of vectors", path, "Arrow", from_vectors)

        counts = np.random.default_rng(0).poisson(20.0, (N_GENES, N_SAMPLES)).astype(float)
        frame = pd.DataFrame(counts, names("ENSG{:011}", N_GENES), names("S{}", N_SAMPLES))
        rdata.write_rds(path := Path(folder) / "counts.rds", frame, compression=None)
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
        yield compare("R data frame", path, "rdata", lambda: rdata.read_rds(path).to_numpy().T, repeats=2)
