"""What keeping a run on disk costs."""

import tempfile

import numpy as np
import scipy.sparse as sp

from benchmarks.harness import Result, case, timed


def store_a_job(n_rows, n_links):
    """Write and read back what one job stores, with no computing in between."""
    from featurenet_dist.engines.threads import ThreadEngine
    from featurenet_dist.store.run import open_run

    indptr = np.linspace(0, n_links, n_rows + 1).astype(np.int64)
    indices, weights = np.arange(n_links, dtype=np.int32) % n_rows, np.ones(n_links, np.float32)
    graph = sp.csr_array((weights, indices, indptr), shape=(n_rows, n_rows))
    features, engine = np.ones((n_rows, 16), np.float32), ThreadEngine(2)

    def job():
        with tempfile.TemporaryDirectory() as folder, open_run(folder) as run:
            run.update({}, n_rows=n_rows, rows={"labels": np.arange(n_rows) % 10}, graph=graph, engine=engine)
            assert run.read_graph().nnz == n_links
            run.model.put("fit/0", {"features": features})
            run.update({}, features=features)

    return timed(job, repeats=3)[0]


@case
def store():
    for n_rows, n_links, limit in ((1000, 20_000, 0.2), (70_000, 50_000_000, 2)):
        seconds = store_a_job(n_rows, n_links)
        what = f"Write and read a run of {n_rows} rows and {n_links} stored links"
        yield Result(what, f"{seconds:.2g} s", f"under {limit} s", seconds < limit)
