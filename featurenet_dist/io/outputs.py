"""Where an output may go: never over an input, and unless forced, only over an earlier output of the same kind."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import FeatureNetError, InputError
from featurenet_dist.io.annotated import is_zarr
from featurenet_dist.io.label_files import file_of
from featurenet_dist.io.parquet_files import parquet_parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Inputs = Iterable[str | Path | None]

#: The outputs that may be folders, and so may be on S3.
FOLDERS = (".zarr", ".parquet")
#: The most of a file's start that is read to tell what it is.
HEAD_BYTES = 2**20
#: The field of each picture format that names the program that made it.
PICTURE_MAKER_FIELDS = {".png": "Software", ".pdf": "Creator", ".svg": "Creator"}
PICTURE_MAKER = "featurenet-dist picture"


@dataclass(frozen=True)
class Kind:
    """A kind of output, and how an earlier one is known from a user's own file."""

    noun: str
    recognises: Callable[[Any], bool]
    #: Whether it is a folder, whose `recognises` also takes an address on S3.
    is_folder: bool = False

    def is_at(self, path: str | Path) -> bool:
        try:
            return self.recognises(path)
        except (OSError, ValueError, LookupError, FeatureNetError):  # what cannot be read as ours is not ours
            return False


def check_destination(path: str | Path, inputs: Inputs = (), kind: Kind | None = None, force: bool = False) -> None:
    """Before the work: refuse an output that could not be written, or that would destroy something.

    Entries of `inputs` that name nothing on disk are skipped, so `--labels` can be passed as it is. `force` allows
    any other file to be replaced. Without a `kind`, the caller answers for what is there.
    """
    if "://" in str(path):
        _check_remote(str(path).rstrip("/"), inputs, kind, force)
        return
    target, suffix = Path(path).resolve(), Path(path).suffix.lower()
    for given in filter(None, inputs):
        source = (file_of(str(given)) or Path(given)).resolve()
        is_same = target == source or (target.exists() and source.exists() and target.samefile(source))
        is_inside = target.is_relative_to(source) and (
            target.exists() or is_zarr(source) or (suffix == ".parquet" and parquet_parts(source))
        )
        if is_same or is_inside or (source.exists() and source.is_relative_to(target)):
            raise _changes_input(path, given)
    if is_stream(path):
        return
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Make it first.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: the folder {target.parent} is read-only. Choose another.")
    if target.is_dir() and not (kind.is_folder if kind else suffix in FOLDERS):
        raise InputError(f"{path} is a folder. Give the output a file's name.")
    if kind and not force and _holds_something(target) and not kind.is_at(Path(path)):
        raise _holds_other(path, kind)


def _check_remote(location: str, inputs: Inputs, kind: Kind | None, force: bool) -> None:
    from featurenet_dist.store.folders import open_folder
    from featurenet_dist.store.replacing import INCOMPLETE, check_writable, contents

    for given in filter(None, inputs):
        target, source = f"{location}/", f"{str(given).rstrip('/')}/"
        if target.startswith(source) or source.startswith(target):
            raise _changes_input(location, given)
    if kind is None:
        return
    if not kind.is_folder:
        raise InputError(f"Cannot write {location}: only features in .zarr or .parquet go to S3. Name a local file.")
    folder = open_folder(location)
    if folder.exists(""):
        raise InputError(f"{location} is one object, and an output on S3 is a folder. Choose another name.")
    found = contents(folder)
    if found and not force and INCOMPLETE not in found and not kind.is_at(location):
        raise _holds_other(location, kind)
    check_writable(location)


def _changes_input(path: str | Path, given: str | Path) -> InputError:
    return InputError(f"Writing {path} would change the input {given}. Choose another name for the output.")


def _holds_other(path: str | Path, kind: Kind) -> InputError:
    return InputError(
        f"{path} holds something other than {kind.noun} from FeatureNet. Choose another name, or replace it "
        "with --force (force=True)."
    )


def is_stream(path: str | Path) -> bool:
    """Whether this is a device or a pipe, which holds nothing that could be lost."""
    return Path(path).is_char_device() or Path(path).is_fifo()


def _holds_something(path: Path) -> bool:
    if path.is_dir():
        return any(not entry.is_dir() for entry in path.rglob("*"))
    return path.exists() and path.stat().st_size > 0


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def header_of(path: Path) -> str:
    """A text table's first line, joined by commas. One that a spreadsheet has saved keeps its telltale `\\r`."""
    return head_of(path).partition(b"\n")[0].decode().replace("\t", ",")


def table_kind(noun: str, header: str) -> Kind:
    """CSV and TSV files whose whole header, joined by commas, matches the regular expression `header`."""
    return Kind(noun, lambda path: re.fullmatch(header, header_of(path)) is not None)


def companion_of(path: str | Path) -> Path:
    """The JSON file beside an output whose own format has no room for a word about it."""
    return Path(f"{path}.featurenet.json")


def write_companion(path: str | Path, written: Path, record: dict[str, Any]) -> None:
    """Describe the file `written`, which is about to become `path`."""
    if not is_stream(path):
        with replacing(companion_of(path)) as companion:
            companion.write_text(json.dumps(record | {"sha256": _digest(written)}), encoding="ascii")


def read_companion(path: Path) -> dict[str, Any] | None:
    """What was recorded about the file, or None if nothing was, or if the file has changed since."""
    if not companion_of(path).is_file():
        return None
    record = json.loads(companion_of(path).read_bytes())
    return record if record["sha256"] == _digest(path) else None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_report(path: str | Path, inputs: Inputs = (), force: bool = False) -> None:
    check_destination(path, inputs, REPORT, force)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML file, so {path} cannot be its name. End the name with .html.")


def check_picture(path: str | Path, inputs: Inputs = (), force: bool = False) -> None:
    if Path(path).suffix.lower() not in PICTURE_MAKER_FIELDS:
        raise InputError(f"The picture must be a .png, .pdf or .svg file, not {path}.")
    check_destination(path, inputs, PICTURE, force)


def save_picture(path: str | Path, figure: "Figure", force: bool = False) -> None:
    """Save a figure, marked so that a later one may replace it."""
    check_picture(path, force=force)
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=150, metadata={PICTURE_MAKER_FIELDS[Path(path).suffix.lower()]: PICTURE_MAKER})


def _is_picture(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - HEAD_BYTES))  # a PDF names its maker at the end
        return PICTURE_MAKER.encode() in head_of(path) + file.read()


def _is_report(path: Path) -> bool:
    head = head_of(path).partition(b"</title>")[0]
    return head.endswith(b"FeatureNet report") and b"default-src 'none'" in head


PICTURE = Kind("a picture", _is_picture)
REPORT = Kind("a report", _is_report)
EDGES = Kind("an edge list", lambda path: (read_companion(path) or {}).get("kind") == "edges")
