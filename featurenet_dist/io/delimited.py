"""CSV, TSV and whitespace tables.

Arrow parses the file in chunks, on several threads. A chunk that it cannot take as it is goes to the csv module, which
is slower but copes with untidy lines and knows the line of an error.
"""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from featurenet_dist.errors import InputError
from featurenet_dist.io.arrow_csv import make_parser
from featurenet_dist.io.cells import looks_numeric
from featurenet_dist.io.grid import Grid, Layout, Part, Record, is_blank
from featurenet_dist.io.source import COMPRESSIONS, Source
from featurenet_dist.resources import usable_cores

SEPARATORS = "\t;,|"
#: Below this, the csv module has finished before Arrow would be imported.
BYTES_WORTH_ARROW = 2**16
MAX_THREADS = 8


class TextGrid(Grid):
    """The grid starts at `first_line`. `tidy` may rewrite each chunk of lines, but must keep their number."""

    def __init__(
        self, source: Source, separator: str | None = None, first_line: int = 1, tidy: Callable[[str], str] = str
    ) -> None:
        self.source, self.name, self.first_line, self.tidy = source, str(source.path), first_line, tidy
        start = next(source.chunks(2**16), "")
        if start.count("\0") > len(start) // 100 + 1:
            raise InputError(
                f"{self.name} is not a text table, and its name does not end as a known format's does: .xlsx, "
                ".parquet, .npy, .npz, .mtx, .svm, .mat, .h5ad, .h5, .rds, .zarr, .gz or -idx3-ubyte. "
                "Rename or convert it."
            )
        self.separator = separator or _find_separator(start)
        self.usual_decimal = "," if self.separator == ";" else "."
        self.splits_at_spaces = self.separator == " "
        self._share_read = 1.0

    def share_read(self) -> float:
        return self._share_read

    def records(self) -> Iterator[Record]:
        for first_line, _, chunk in self._chunks(2**16, self.first_line):
            self._share_read = self.source.share_read
            yield from self._split(first_line, chunk)

    def parts(self, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> Iterator[Part]:
        arrow, path = None, self.source.path
        if path.stat().st_size >= BYTES_WORTH_ARROW or path.suffix.lower() in COMPRESSIONS:
            arrow = make_parser(self.separator, layout, numeric, textual)

        def parse(first_line: int, n_lines: int, chunk: str) -> Part:
            part = arrow.parse(first_line, n_lines, chunk) if arrow else None
            return part or self.parse(self._split(first_line, chunk), layout, numeric, textual)

        size = arrow.chunk_characters if arrow else BYTES_WORTH_ARROW
        n_threads = min(usable_cores(), MAX_THREADS)
        pending: deque[tuple[Future[Part], float]] = deque()

        def finished(leaving: int) -> Iterator[Part]:
            while len(pending) > leaving:
                future, self._share_read = pending.popleft()
                yield future.result()

        with ThreadPoolExecutor(n_threads) as pool:
            for chunk in self._chunks(size, layout.first_line):
                pending.append((pool.submit(parse, *chunk), self.source.share_read))
                yield from finished(leaving=n_threads)
            yield from finished(leaving=0)
        if arrow:
            arrow.pa.default_memory_pool().release_unused()

    def _chunks(self, size: int, from_line: int) -> Iterator[tuple[int, int, str]]:
        """Each chunk, after its first line's number and its number of lines."""
        line = 1
        for chunk in self.source.chunks(size):
            if line < from_line:
                *skipped, chunk = chunk.split("\n", from_line - line)
                line += len(skipped)
            chunk = self.tidy(chunk)
            if self.separator == " ":
                chunk = "\n".join([" ".join(text.split()) for text in chunk.split("\n")])
            n_lines = chunk.count("\n")
            if chunk and not chunk.isspace():
                yield line, n_lines + (not chunk.endswith("\n")), chunk
            line += n_lines

    def _split(self, first_line: int, chunk: str) -> Iterator[Record]:
        lines = (f"{text}\n" for text in chunk.replace("\0", "").split("\n"))
        # Strict, or a quote that is never closed would swallow the rows after it.
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for cells in reader:
                if not is_blank(cells):
                    yield Record(line, cells)
                line = first_line + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.name}, line {line}: {error}. Check the quotation marks there.") from error


def _find_separator(start: str) -> str:
    """The separator that cuts the most numbers out of some lines below any title."""
    whole = [line for line in start.split("\n")[:200] if line.strip(SEPARATORS + " ")][-8:]
    lines = [line[:2000] for line in whole]

    def count_numbers(separator: str) -> int:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
        cut = [cells for cells in rows if len(cells) > 1]
        if 2 * len(cut) <= len(lines):
            return -1
        return sum(bool(looks_numeric(cell)) and len(cell.split()) == 1 for cells in cut for cell in cells)

    counts = {separator: count_numbers(separator) for separator in SEPARATORS}
    # Cells may hold lists of numbers, as in 100;200;300. But a cell between semicolons or commas holds no tab.
    if counts["\t"] > 0 and len({line.count("\t") for line in whole}) == 1 and not re.search("[,;]\t", whole[-1]):
        counts.update(dict.fromkeys(";,|", -1))
    best = max(SEPARATORS, key=counts.__getitem__)  # on a tie, commas are decimal marks
    # Spaces also occur in names and after other separators, so they must do far better.
    lines = [" ".join(line.split()) for line in lines]
    return " " if count_numbers(" ") > max(0, 2 * counts[best]) else best if counts[best] >= 0 else ","
