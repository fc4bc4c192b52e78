"""Every machine of a cluster must run the same code, or one seed would no longer give one result."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version

from featurenet_dist import __version__
from featurenet_dist.engines import require_ray
from featurenet_dist.errors import ClusterError

LIBRARIES = ("numpy", "scipy", "numba", "zarr", "distributed", "ray")


@cache
def installed_versions() -> dict[str, str]:
    require_ray()
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return {"Python": python, "featurenet-dist": __version__} | {name: version(name) for name in LIBRARIES}


def check_versions(theirs: Mapping[str, str], where: str) -> None:
    differences = [
        f"{name} {theirs.get(name)} there and {ours} here"
        for name, ours in installed_versions().items()
        if theirs.get(name) != ours
    ]
    if differences:
        raise ClusterError(
            f"Versions differ on {where}: {'; '.join(differences)}. Install the same environment on every machine."
        )
