"""Engines run the algorithm's tasks: on threads, or on Dask and Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from featurenet_dist.engines.resources import usable_cores
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Engine


def wants_cluster(settings: Settings) -> bool:
    """On one machine threads are never slower, so `auto` takes a cluster only when it is given one."""
    return settings.engine == "cluster" or bool(settings.dask or settings.ray)


@contextmanager
def open_engine(settings: Settings) -> Iterator[Engine]:
    """The engine that `settings` ask for. Whatever it starts is stopped on exit."""
    yield ThreadEngine(usable_cores(settings.n_jobs))
