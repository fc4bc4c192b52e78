"""Jobs that report where their tasks ran. `python probes.py NAME` runs one on the cluster at `head`."""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from featurenet_dist.engines import open_engine
from featurenet_dist.settings import Settings

HERE = Path.cwd()


def where(*_):
    time.sleep(0.05)
    return socket.gethostname()


def spread(engine):
    def stage(hosted):
        deadline, seen = time.monotonic() + 60, set()
        while len(seen) < 3 and time.monotonic() < deadline:  # actors take a moment to start
            seen |= set(hosted.stream(where, lambda _: {}, range(12)))
        made = hosted.stream(lambda shared, _: (where(), shared["on"]), lambda _: {"on": where()}, range(12))
        return {"trainer": where(), "actors": sorted(seen), "own_arrays": all(user == maker for user, maker in made)}

    return {"workers": sorted(set(engine.map(where, range(30), "where")))} | engine.host(stage, 0)


def hang_on_small(engine):
    """A Dask task and a Ray actor both hang on the host `small`, which the test then cuts off."""

    def task(library, item):
        if where() == "small":
            (HERE / f"{library} hangs").touch()
            time.sleep(600)
        return item

    def stage(hosted):
        return list(hosted.stream(lambda _, item: task("ray", item), lambda _: {}, range(30)))

    with ThreadPoolExecutor() as pool:
        streamed = pool.submit(engine.host, stage, 0)
        return [engine.map(lambda item: task("dask", item), range(30), "hang"), streamed.result()]


with open_engine(Settings(dask="head")) as engine:
    print(json.dumps(globals()[sys.argv[1]](engine)))
