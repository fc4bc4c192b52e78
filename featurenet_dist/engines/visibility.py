"""Check that workers see the same file, folder or URL as the job that names it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from featurenet_dist.engines.dask_cluster import DaskCluster
from featurenet_dist.errors import ClusterError

#: A network file system may take a moment to show another machine's new files.
SECONDS_TO_APPEAR = 5.0


def check_visible(dask: DaskCluster, location: str) -> None:
    location = location if "://" in location else str(Path(location).absolute())
    ours, deadline = _signature(location), time.monotonic() + SECONDS_TO_APPEAR
    while blind := [worker for worker, theirs in dask.on_workers(_signature, location).items() if theirs != ours]:
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The worker at {blind[0]} cannot see {location}, or sees something else there. Keep the data and"
                " --run in a folder that every node mounts at the same path, or on S3 with credentials on every node."
            )
        time.sleep(0.5)


def _signature(location: str) -> str | None:
    """Enough to tell a shared file or zarr folder from a namesake on a node's own disk."""
    import fsspec

    if "://" not in location:
        _revalidate(Path(location))
    try:
        files, path = fsspec.url_to_fs(location, skip_instance_cache=True)
        described = f"{path}/zarr.json"
        info = files.info(described if files.isdir(path) and files.exists(described) else path)
    except Exception:  # each kind of store has its own errors for "no access"
        return None
    return "folder" if info["type"] == "directory" else f"{info['size']} {int(info.get('mtime', 0))}"


def _revalidate(path: Path) -> None:
    """NFS trusts what it knows of a file, or of its absence, for a minute. Opening it, or its folder, asks afresh."""
    for step in [*reversed(path.parents), path, path / "zarr.json"]:
        with suppress(OSError):
            os.close(os.open(step, os.O_RDONLY))
