"""A folder of output that takes an earlier one's place only once it is whole, on a file system or on S3."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from uuid import uuid4

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import StoreError
from featurenet_dist.store.folders import ROOT, S3_DELETES_AT_ONCE, Folder, Location, S3Folder, open_folder

#: Readers of Parquet pass over names that start with _, and zarr's over whatever its metadata does not list.
STAGING = "_featurenet-"
#: S3 cannot rename a folder. This object stands in one while its contents are exchanged.
INCOMPLETE = "_INCOMPLETE"
#: Spark's sign that a folder of Parquet is whole.
SUCCESS = "_SUCCESS"


@contextmanager
def replacing_folder(location: Location) -> Iterator[str]:
    """Yield a new location. What is written there replaces all that is at `location`, on success."""
    folder = open_folder(location, writable=True)
    if not isinstance(folder, S3Folder):
        with replacing(folder.location) as temporary:
            yield str(temporary)
        return
    staging = f"{STAGING}{uuid4().hex}"
    try:
        yield f"{folder.location}/{staging}"
        _exchange(folder, staging)
    finally:
        with suppress(StoreError):  # the next output here removes what is left
            _each(folder.delete, folder.files(staging))


def check_writable(location: str) -> None:
    """Only a write shows that S3 allows one."""
    folder, key = open_folder(location, writable=True), f"{STAGING}{uuid4().hex}"
    folder.write(key, b"")
    folder.delete(key)


def contents(folder: Folder) -> list[str]:
    """A folder's files, without what a killed job had not yet put in place."""
    return [name for name in folder.files() if not name.startswith(STAGING)]


def _exchange(folder: S3Folder, staging: str) -> None:
    """The objects that vouch for the rest go first and come last, so that a mixture never passes for whole."""
    found = folder.files()
    new = {name.removeprefix(f"{staging}/") for name in found if name.startswith(f"{staging}/")}
    old = {name for name in found if not name.startswith(f"{staging}/")} - {INCOMPLETE}
    vouching = {ROOT, SUCCESS}
    folder.write(INCOMPLETE, b"")
    for names in (old & vouching, old - vouching):
        _each(folder.delete, sorted(names))
    for names in (new - vouching, new & vouching):
        _each(lambda name: folder.copy(f"{staging}/{name}", name), sorted(names))
    folder.delete(INCOMPLETE)


def _each(request: Callable[[str], None], names: list[str]) -> None:
    with ThreadPoolExecutor(S3_DELETES_AT_ONCE) as pool:
        list(pool.map(request, names))
