"""Engines run the algorithm's tasks: on threads, or on Dask and Ray."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from featurenet_dist.errors import require_library
from featurenet_dist.resources import usable_cores
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Engine

#: `featurenet node` sets these for the command that it runs.
DASK_VARIABLE, RAY_VARIABLE = "FEATURENET_DASK", "FEATURENET_RAY"


def with_node_addresses(settings: Settings) -> Settings:
    """A job that `featurenet node` started uses that cluster, unless it asks for threads or names another."""
    if settings.engine == "threads" or settings.dask or settings.ray:
        return settings
    return settings.replace(dask=os.environ.get(DASK_VARIABLE) or None, ray=os.environ.get(RAY_VARIABLE) or None)


def wants_cluster(settings: Settings) -> bool:
    """On one machine threads are never slower, so `auto` takes a cluster only when it is given one."""
    settings = with_node_addresses(settings)
    return settings.engine == "cluster" or bool(settings.dask or settings.ray)


def require_ray() -> None:
    require_library("ray", "A search or a cluster", "Intel Macs", "Run this on another machine. All else works here.")


@contextmanager
def open_engine(settings: Settings) -> Iterator[Engine]:
    """The engine that `settings` ask for. Whatever it starts is stopped on exit."""
    if wants_cluster(settings):
        from featurenet_dist.engines.cluster import cluster_engine

        with cluster_engine(with_node_addresses(settings)) as engine:
            yield engine
    else:
        from featurenet_dist.engines.threads import ThreadEngine

        yield ThreadEngine(usable_cores(settings.n_jobs))


@contextmanager
def local_cluster(n_jobs: int = -1, memory: str | None = None, dashboard: bool = False) -> Iterator[dict[str, str]]:
    """Keep Dask and Ray running on this machine, for every fit with `engine="cluster"` inside the block.

    With `dashboard`, yields the addresses of the dashboards, and where to find the token for Ray's.
    """
    from featurenet_dist.engines.cluster import kept_engine

    with kept_engine(Settings(engine="cluster", n_jobs=n_jobs, memory=memory)) as engine:
        dask, ray = engine.dask(dashboard), engine.ray(dashboard)
        pages = {"dask": dask.dashboard_url, "ray": ray.dashboard_url, "login": ray.dashboard_url and ray.login_hint}
        yield {name: text for name, text in pages.items() if text}
