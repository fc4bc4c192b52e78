"""The limits on input size. Readers check what a file declares, or project from its start, before they load it."""

import zipfile
from pathlib import Path

from featurenet_dist.budget import bound_in_force
from featurenet_dist.errors import BudgetError, InputError
from featurenet_dist.resources import usable_memory

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 20_000_000
MAX_LINE = 64 * 2**20
#: Of a bound on memory: what the libraries and a parser's chunks take, and the least that is left for the data.
READING_BYTES, ALWAYS_LOADED = 350 * 10**6, 20 * 10**6


def max_bytes() -> int:
    """The most that may be loaded whole. The other half of the memory is for the work."""
    half, bound = usable_memory() // 2, bound_in_force()
    return min(half, max((bound - READING_BYTES) // 2, ALWAYS_LOADED)) if bound else half


def check_bytes(n_bytes: float, source: object) -> None:
    if n_bytes > (limit := max_bytes()):
        reason = "half of this machine's memory" if limit == usable_memory() // 2 else "which follows from --memory"
        raise BudgetError(
            f"{source} would take about {n_bytes / 1e9:.3g} GB when loaded, past the limit of {limit / 1e9:.3g} GB "
            f"({reason}). Stream it, or smaller shards of it, into zarr with `featurenet convert`."
        )


def check_shape(shape: tuple[int, ...], source: object) -> None:
    if len(shape) != 2:
        raise InputError(f"{source} holds an array of shape {shape}. Save it as a 2-D matrix of samples × features.")
    if 0 in shape:
        raise InputError(f"{source} holds no data: {shape[0]} samples × {shape[1]} features.")
    if shape[0] > MAX_ROWS or shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{source} is {shape[0]:,} × {shape[1]:,}, past the limit of {MAX_ROWS:,} samples × {MAX_COLUMNS:,} "
            "features. Leave some out."
        )


def check_archive(path: Path, bytes_per_byte: int = 1) -> None:
    """A zip archive declares what it expands to."""
    with zipfile.ZipFile(path) as archive:
        check_bytes(bytes_per_byte * sum(member.file_size for member in archive.infolist()), path)
