"""A user's script, with no `__main__` guard, that starts a local cluster twice. It prints what it saw as JSON."""

import asyncio
import json
import os
import signal
import sys

import numpy as np
import psutil
import threadpoolctl  # noqa: F401  (importing it sets one variable, as scikit-learn does)

from featurenet_dist.engines import local_cluster, open_engine
from featurenet_dist.settings import Settings


def process_state():
    return dict(os.environ), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT), sys.excepthook


def job(before):
    with open_engine(Settings(engine="cluster", n_jobs=1)) as engine:
        squares = engine.map(lambda x: x * x, range(4), "squares")
        picked = list(engine.stream(lambda shared, i: int(shared["a"][i]), lambda _: {"a": np.arange(9)}, [8, 2]))
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        seen["pids"] += [process.pid for process in family[1:]]
        sockets = [entry for entry in psutil.net_connections() if entry.pid in {process.pid for process in family}]
        seen["listening"] += [entry.laddr.ip for entry in sockets if entry.status == "LISTEN"]
        seen["state kept"].append(process_state() == before)
    seen["results"].append([squares, picked])


async def notebook_cell():
    before = process_state()
    with local_cluster(n_jobs=1, dashboard=True) as pages:
        seen["pages"] = pages
        job(before)


seen = {"pids": [], "listening": [], "state kept": [], "results": []}
before = process_state()
job(before)
asyncio.run(notebook_cell())
seen["state kept"].append(process_state() == before)
print(json.dumps(seen))
