"""Arrow's parsing of a chunk of lines. Each parser returns None unless every line is one tidy row."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from featurenet_dist.io.cells import MISSING, as_text
from featurenet_dist.io.grid import Layout, Part

CHUNK_CHARACTERS = 2**22
#: From here on, what Arrow spends on each column outweighs the parsing.
WIDE = 2000

_simple_cell = re.compile(r' *"([^"]*)"|([^"]*)').fullmatch


def make_parser(separator: str, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> "Parser":
    is_one_stretch = numeric[-1] - numeric[0] + 1 == len(numeric)
    kind = WideParser if len(numeric) >= WIDE and is_one_stretch else Parser
    return kind(separator, layout, numeric, textual)


class Parser:
    def __init__(self, separator: str, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> None:
        import pyarrow as pa
        from pyarrow import csv

        self.pa, self.csv = pa, csv
        self.separator, self.layout, self.numeric, self.textual = separator, layout, numeric, textual
        #: The cells of a line, with those after trailing separators.
        self.n_cells = max(layout.width, len(layout.head[0].cells))
        self.names, types = self._columns()
        self.conversion = csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=list(MISSING),
            decimal_point=layout.notation.decimal,
        )

    @property
    def chunk_characters(self) -> int:
        """Arrow pays for each column in each chunk."""
        return min(max(CHUNK_CHARACTERS, 1000 * self.n_cells), 16 * CHUNK_CHARACTERS)

    def parse(self, first_line: int, n_lines: int, chunk: str) -> Part | None:
        try:
            part = None if "\0" in chunk else self._parse(first_line, n_lines, chunk)
        except self.pa.ArrowInvalid:
            return None
        if part is None or np.isnan(part.numbers[np.isnan(part.numbers[:, 0])]).all(axis=1).any():
            return None  # a row of gaps may be a line of bare separators
        return part

    def _columns(self) -> tuple[list[str], dict[str, Any]]:
        names = list(map(str, range(self.n_cells)))
        types = dict.fromkeys(map(str, self.numeric), self.pa.float64())
        types |= dict.fromkeys(map(str, self.textual), self.pa.string())
        return names, types | dict.fromkeys(names[self.layout.width :], self.pa.null())

    def _parse(self, first_line: int, n_lines: int, chunk: str) -> Part | None:
        if '"' in chunk and (chunk.count('"') % 2 or f'{self.separator} "' in chunk):
            return None
        table = self._read(chunk.encode(), ignore_empty_lines=True)
        lines: Sequence[int] = range(first_line, first_line + n_lines)
        if table.num_rows != n_lines:
            lines = [line for line, text in enumerate(chunk.split("\n"), first_line) if text]
        if table.num_rows != len(lines):
            return None
        text = {column: list(map(as_text, table[str(column)].to_pylist())) for column in self.textual}
        return Part(lines, arrow_numbers(table.select(list(range(len(self.numeric))))), text)

    def _read(self, content: bytes, ignore_empty_lines: bool) -> Any:
        reading = self.csv.ReadOptions(column_names=self.names, block_size=len(content) + 1, use_threads=False)
        syntax = self.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=ignore_empty_lines)
        return self.csv.read_csv(self.pa.py_buffer(content), reading, syntax, self.conversion)


class WideParser(Parser):
    """Cuts the names and labels off each line, and gives Arrow all the numbers as one long column."""

    @property
    def chunk_characters(self) -> int:
        return CHUNK_CHARACTERS // 4

    def _columns(self) -> tuple[list[str], dict[str, Any]]:
        return ["numbers"], {"numbers": self.pa.float64()}

    def _parse(self, first_line: int, n_lines: int, chunk: str) -> Part | None:
        start, stop, separator = self.numeric[0], self.numeric[-1] + 1, self.separator
        lines, stretches = [], []
        text: dict[int, list[str]] = {column: [] for column in self.textual}
        for line, content in enumerate(chunk.split("\n"), first_line):
            if not content:
                continue
            *before, rest = content.split(separator, start)
            stretch, *after = rest.rsplit(separator, self.n_cells - stop)
            cells = {}
            for column, cell in [*enumerate(before), *enumerate(after, stop)]:
                if not (match := _simple_cell(cell)):  # a quoted separator has shifted the cuts
                    return None
                cells[column] = as_text(match[1] or match[2])
            is_whole = len(cells) + stretch.count(separator) + 1 == self.n_cells and len(after) == self.n_cells - stop
            if not is_whole or any(cells[column] for column in range(self.layout.width, self.n_cells)):
                return None
            lines.append(line)
            stretches.append(stretch)
            for column in self.textual:
                text[column].append(cells[column])
        one_a_line = bytes.maketrans(separator.encode(), b"\n")
        table = self._read("\n".join([*stretches, ""]).encode().translate(one_a_line), ignore_empty_lines=False)
        if table.num_rows != len(lines) * len(self.numeric):
            return None
        return Part(lines, arrow_numbers(table).reshape(len(lines), -1), text)


def arrow_numbers(table: Any) -> np.ndarray:
    """An Arrow table of numbers as a matrix, without the import of pandas that `to_numpy` brings."""
    blocks = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in table.to_batches() if batch.num_rows]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
