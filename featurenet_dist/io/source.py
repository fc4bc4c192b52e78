"""A file's bytes or text, decompressed as its name says."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from featurenet_dist.errors import FeatureNetError, InputError
from featurenet_dist.io.limits import MAX_LINE, check_bytes, max_bytes

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
BYTES_TO_PROJECT_FROM = 2**24


def format_suffix(path: str | Path) -> str:
    """The suffix that names the format: ".csv" for "DATA.CSV.gz"."""
    name = Path(Path(path).name.lower())
    return (Path(name.stem) if name.suffix in COMPRESSIONS else name).suffix


@contextmanager
def explaining(path: object) -> Iterator[None]:
    """Each library has its own errors for a damaged file, from EOFError to KeyError. Users get one kind."""
    try:
        yield
    except (FeatureNetError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"Cannot read {path}: {str(error).rstrip('.') or type(error).__name__}. "
            "Check that it is whole, and in the format that its name says."
        ) from error


def decode(content: bytes, encoding: str | None) -> str:
    return _as_text(io.BufferedReader(io.BytesIO(content)), encoding).read()


def _as_text(binary: Any, encoding: str | None) -> io.TextIOWrapper:
    # Numbers read the same in every 8-bit encoding, and an escaped byte keeps different names different.
    return io.TextIOWrapper(binary, encoding or json.detect_encoding(binary.peek(4)), errors="backslashreplace")


class Source:
    """A file that is read from start to end. Unless it is `streamed`, all of it must fit in memory."""

    def __init__(self, path: Path, encoding: str | None = None, streamed: bool = False) -> None:
        self.path, self.encoding, self.streamed = path, encoding, streamed
        #: How much of the file on disk the latest chunks cover.
        self.share_read = 1.0

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.path.open("rb") as raw, COMPRESSIONS.get(self.path.suffix.lower(), lambda file: file)(raw) as binary:
            self._raw = raw
            yield binary

    def check_expansion(self, bytes_per_byte: float = 1) -> None:
        """Before a library reads the whole file: project its size from its start."""
        with self.open() as binary:
            n_read = len(binary.read(BYTES_TO_PROJECT_FROM))
            check_bytes(bytes_per_byte * n_read * self.path.stat().st_size / max(1, self._raw.tell()), self.path)

    def chunks(self, size: int) -> Iterator[str]:
        """Text in whole lines that end in "\\n", about `size` characters at a time."""
        total, n_read, limit = self.path.stat().st_size, 0, 0
        with self.open() as binary:
            raw, text = self._raw, _as_text(binary, self.encoding)
            while chunk := text.read(size):
                chunk += self._rest_of_line(text)
                if '"' in chunk and chunk.count('"') % 2:  # perhaps a quoted cell goes on in the next lines
                    chunk += self._rest_of_quote(text)
                n_read += len(chunk)
                self.share_read = raw.tell() / total
                if n_read > BYTES_TO_PROJECT_FROM and not self.streamed:
                    limit = limit or max_bytes()
                    if n_read / self.share_read > limit:
                        check_bytes(n_read / self.share_read, self.path)
                yield chunk

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, after its number."""
        number = 1
        for chunk in self.chunks(2**16):
            lines = chunk.removesuffix("\n").split("\n")
            yield from ((line, text) for line, text in enumerate(lines, number) if text.strip(" \t,;"))
            number += len(lines)

    def _rest_of_line(self, text: io.TextIOWrapper) -> str:
        if len(line := text.readline(MAX_LINE)) == MAX_LINE:
            raise InputError(f"{self.path} has a line past the limit of {MAX_LINE:,} characters. Save it as .npy.")
        return line

    def _rest_of_quote(self, text: io.TextIOWrapper) -> str:
        rest = ""
        while len(rest) < 2**17 and (line := self._rest_of_line(text)):  # the csv module's longest cell
            rest += line
            if line.count('"') % 2:
                break
        return rest
