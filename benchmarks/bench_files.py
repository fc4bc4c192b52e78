"""Loading a CSV file, against pandas and Arrow when they are told everything that FeatureNet has to find out."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, case, load, timed

MOST_TIMES_THE_PEER = 1.5


def write_table(path, X, y):
    """Sample names, the features and a label, as a scientist's table has them."""
    import pyarrow as pa
    from pyarrow import csv

    features = {f"f{column}": values for column, values in enumerate(np.ascontiguousarray(X.T))}
    table = pa.table({"sample": [f"s{row}" for row in range(len(X))], **features, "label": y})
    csv.write_csv(table, path, csv.WriteOptions(quoting_style="none"))
    return list(features)


def with_pandas(path, features):
    import pandas as pd

    # A type for each column would slow pandas down.
    table = pd.read_csv(path, index_col="sample", na_filter=False, low_memory=False)
    table.pop("label")
    return table.to_numpy(np.float64)


def with_arrow(path, features):
    import pyarrow as pa
    from pyarrow import csv

    # Arrow pays for each column in each block, so its usual 1 MB is far too small for a wide table.
    reading = csv.ReadOptions(block_size=max(2**22, 1000 * len(features)))
    table = csv.read_csv(path, reading, None, csv.ConvertOptions(column_types=dict.fromkeys(features, pa.float64())))
    blocks = [batch.to_tensor().to_numpy() for batch in table.select(features).to_batches()]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def compare_loads(what, X, y, repeats):
    """Each reader goes from the file to a float64 matrix."""
    from featurenet_dist.io import read

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        features = write_table(path, X, y)
        readers = {
            "ours": lambda: read(path).X,
            "pandas": lambda: with_pandas(path, features),
            "pyarrow": lambda: with_arrow(path, features),
        }
        seconds = {}
        for name, reader in readers.items():
            seconds[name], matrix = timed(reader, repeats)
            np.testing.assert_allclose(matrix[::97], X[::97], rtol=1e-12)
            del matrix
    ours, peer = seconds.pop("ours"), min(seconds, key=seconds.get)
    ratio = ours / seconds[peer]
    peers = ", ".join(f"{name} {time:.3g} s" for name, time in seconds.items())
    return Result(
        f"Load a {X.shape[0]:,} × {X.shape[1]:,} CSV ({what})",
        f"{ratio:.2f}x the time of {peer} ({ours:.3g} s; {peers})",
        f"at most {MOST_TIMES_THE_PEER}x",
        ratio <= MOST_TIMES_THE_PEER,
    )


@case
def csv_load():
    X, y = load("arcene")
    yield compare_loads("Arcene", X, y, repeats=5)
    yield compare_loads("Arcene's logarithms", np.log1p(X.astype(float)).round(6), y, repeats=5)
    yield compare_loads("MNIST", *load("mnist"), repeats=2)
