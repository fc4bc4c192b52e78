"""A Parquet table of very many rows, left in its files once its columns have their roles."""

from collections.abc import Callable, Sequence

import numpy as np

from featurenet_dist.graph.blocks import stack
from featurenet_dist.io.arrow_grids import ParquetGrid, Vectors, is_numeric, plain_numbers, vector_numbers
from featurenet_dist.io.cells import as_annotation, as_labels, as_target, as_text
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.parquet_files import ParquetTable
from featurenet_dist.io.roles.headings import is_individual
from featurenet_dist.io.roles.variables import Roles
from featurenet_dist.long_columns import ROWS_PER_READ, LazyNames, are_many, expand, numbering
from featurenet_dist.rows import Block, Rows


class ParquetRows(Rows):
    """Plain `columns`, and then some `elements` of the vectors."""

    sparse = False
    portable = True

    def __init__(self, table: ParquetTable, columns: list[str], vectors: Vectors | None, elements: list[int]) -> None:
        self._table, self._columns, self._elements = table, columns, elements
        self._vectors = vectors if elements else None
        self.location, self.shape = table.location, (table.n_rows, len(columns) + len(elements))
        self.n_stored, self.dtype = self.shape[0] * self.shape[1], self.read(0, 1).dtype

    def read(self, start: int, stop: int) -> Block:
        start, stop, _ = slice(start, stop).indices(len(self))
        if start >= stop:
            return np.empty((0, self.shape[1]), self.dtype)
        vectors, blocks, line = self._vectors, [], start + 1
        wanted = [*self._columns, vectors.name] if vectors else self._columns
        for batch in self._table.read(start, stop, wanted, self.shape[1]):
            sides = [plain_numbers(batch.select(self._columns))] if self._columns else []
            if vectors:
                numbers = vector_numbers(batch, vectors, self._table.name, line)
                sides.append(numbers if len(self._elements) == vectors.length else numbers[:, self._elements])
            blocks.append(sides[0] if len(sides) == 1 else np.hstack(sides))
            line += batch.num_rows
        return stack(blocks)


class ParquetNames(LazyNames):
    def __init__(self, table: ParquetTable, column: str) -> None:
        super().__init__(table.n_rows)
        self._table, self._column = table, column

    def read(self, start: int, stop: int) -> list[str]:
        batches = self._table.read(start, stop, [self._column])
        return [as_text(cell) for batch in batches for cell in batch.column(0).to_pylist()]


def can_stay_in_files(grid: ParquetGrid, roles: Roles) -> bool:
    """Whether the table is long, its features need no parsing, and each column can be asked for by its name."""
    names, n_plain = grid.table.schema.names, len(grid.schema)
    return (
        are_many(grid.n_rows)
        and len(set(names)) == len(names)
        and all(is_numeric(grid.schema.field(column).type) for column in roles.features if column < n_plain)
        and all(column < n_plain for column in roles.read_as_text())
    )


def lazy_rows(grid: ParquetGrid, features: Sequence[int]) -> ParquetRows:
    names = grid.schema.names
    columns = [names[column] for column in features if column < len(names)]
    elements = [column - len(names) for column in features if column >= len(names)]
    return ParquetRows(grid.table, columns, grid.vectors, elements)


def annotate_compactly(dataset: Dataset, grid: ParquetGrid, roles: Roles, headings: Sequence[str]) -> None:
    """The names stay in the files. Of the other columns, only those that may group the rows are read."""
    names = grid.schema.names
    for role, column in roles.annotations.items():
        if role == "row_names":
            dataset.row_names = ParquetNames(grid.table, names[column])
            continue
        values = _target(grid.table, names[column]) if role == "target" else _labels(grid.table, names[column])
        setattr(dataset, role, values)
        dataset.sheet[headings[column]] = values
    for column in roles.others:
        heading = headings[column]
        if (is_individual(heading) or heading in dataset.key_headings) and _repeats(grid.table, names[column]):
            dataset.sheet.setdefault(heading, _labels(grid.table, names[column], as_annotation))
    grid.pa.default_memory_pool().release_unused()  # a submitter has no further use for it


def _labels(table: ParquetTable, column: str, meaning: Callable[[list[str]], np.ndarray] = as_labels) -> np.ndarray:
    if (numbers := _whole_numbers(table, column)) is not None:
        return numbers
    cells, codes = _coded(table, column)
    return expand(meaning(cells), codes)


def _target(table: ParquetTable, column: str) -> np.ndarray:
    if is_numeric(table.schema.field(column).type):
        batches = table.batches(ROWS_PER_READ, [column])
        return as_target(np.concatenate([plain_numbers(batch)[:, 0] for batch in batches if batch.num_rows]))
    cells, codes = _coded(table, column)
    return as_target(np.array(cells, object)[codes])


def _repeats(table: ParquetTable, column: str) -> bool:
    """Found out without a Python object for each row, since most columns of ids hold each once."""
    numbers = _whole_numbers(table, column)
    if numbers is None:
        return not ParquetNames(table, column).survey(None).all_distinct
    numbers.sort()
    return bool((numbers[1:] == numbers[:-1]).any())


def _whole_numbers(table: ParquetTable, column: str) -> np.ndarray | None:
    """None unless the column holds signed integers, with no gap."""
    import pyarrow as pa

    if not pa.types.is_signed_integer(table.schema.field(column).type):
        return None
    numbers, done = np.empty(table.n_rows, np.int64), 0
    for batch in table.batches(ROWS_PER_READ, [column]):
        if batch.column(0).null_count:
            return None
        numbers[done : done + batch.num_rows] = np.from_dlpack(batch.column(0))
        done += batch.num_rows
    return numbers


def _coded(table: ParquetTable, column: str) -> tuple[list[str], np.ndarray]:
    """A column's distinct cells, and each row's place among them."""
    import pyarrow as pa

    code_of, codes, done = numbering(), np.empty(table.n_rows, np.int32), 0
    for batch in table.batches(ROWS_PER_READ, [column]):
        values = batch.column(0)
        if pa.types.is_dictionary(values.type):  # whose entries need not all be in use
            values = values.dictionary_decode()
        encoded = values.dictionary_encode(null_encoding="encode")
        of_entry = np.array([code_of[as_text(cell)] for cell in encoded.dictionary.to_pylist()], np.int32)
        entries: np.ndarray = np.from_dlpack(encoded.indices)  # `to_numpy` would import pandas
        codes[done : done + len(values)] = of_entry[entries]
        done += len(values)
    return list(code_of), codes
