"""Names and labels of so many rows that a Python object for each would outweigh the job."""

import hashlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from featurenet_dist.tasks import Engine, spans

#: Beyond this many rows, a reader leaves in its file whatever can wait.
MANY_ROWS = 200_000
ROWS_PER_READ = 2**17


def are_many(n_rows: int) -> bool:
    return n_rows > MANY_ROWS


class NameSurvey(NamedTuple):
    #: Equal for equal names.
    digest: str
    all_distinct: bool


class LazyNames(Sequence[str]):
    """Row names that stay in their file. A pickled copy is small, and reads for itself."""

    def __init__(self, n_rows: int) -> None:
        self._n_rows = n_rows
        self._survey: NameSurvey | None = None

    @abstractmethod
    def read(self, start: int, stop: int) -> list[str]: ...

    def __len__(self) -> int:
        return self._n_rows

    def __getitem__(self, wanted: Any) -> Any:
        rows = range(len(self))[wanted]
        if isinstance(rows, int):
            return self.read(rows, rows + 1)[0]
        if not rows:
            return []
        first, last = sorted((rows[0], rows[-1]))
        return self.read(first, last + 1)[:: rows.step]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.read(*span) for span in spans(len(self), ROWS_PER_READ))

    def survey(self, engine: Engine | None) -> NameSurvey:
        """Takes 8 bytes a name while it runs. Two names with one hash count as equal."""
        if self._survey is None:
            tasks = spans(len(self), ROWS_PER_READ)
            found = map(self._hashes, tasks) if engine is None else engine.map(self._hashes, tasks, "Checking names")
            hashes = np.concatenate(list(found))
            digest = hashlib.sha256(hashes.data).hexdigest()
            hashes.sort()
            self._survey = NameSurvey(digest, bool((hashes[1:] != hashes[:-1]).all()))
        return self._survey

    def _hashes(self, span: tuple[int, int]) -> np.ndarray:
        digests = [hashlib.blake2b(name.encode(), digest_size=8).digest() for name in self.read(*span)]
        return np.frombuffer(b"".join(digests), np.uint64)


def distinct(values: np.ndarray) -> list[Any]:
    """Each value once, in order of appearance."""
    return list(dict.fromkeys(_items(values)))


def factorize(values: Sequence[Any] | np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each row's place among them."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":  # a dict would tell each NaN from the others
        found, codes = np.unique(values, return_inverse=True)
        return found.tolist(), codes
    code_of = numbering()
    codes = np.fromiter(map(code_of.__getitem__, _items(values)), np.int32, len(values))
    return list(code_of), codes


def numbering() -> dict[Any, int]:
    """A dict that gives each new key the next number."""
    return defaultdict(count().__next__)


def expand(categories: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's category. Text is held once, and takes a pointer in each row."""
    return (categories.astype(object) if categories.dtype.kind == "U" else categories)[codes]


def _items(values: Sequence[Any] | np.ndarray) -> Iterator[Any]:
    if not isinstance(values, np.ndarray):
        return iter(values)
    return chain.from_iterable(values[start:stop].tolist() for start, stop in spans(len(values), ROWS_PER_READ))
