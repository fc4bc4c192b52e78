"""Tables whose columns declare their types: Parquet files, folders of them, and data frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.arrow_csv import arrow_numbers
from featurenet_dist.io.cells import as_text
from featurenet_dist.io.grid import Grid, Layout, Part, Record
from featurenet_dist.io.parquet_files import ParquetTable
from featurenet_dist.io.stream import VALUES_PER_BLOCK


@dataclass
class Vectors:
    """A column that holds each sample's features as one list."""

    name: str
    length: int


class ArrowGrid(Grid):
    """The schema is row 0. If a column of vectors is chosen, its elements follow the other columns."""

    line_word = "row"
    has_schema = True

    def __init__(
        self, name: str, schema: Any, n_rows: int, batches: Callable[[int], Iterator[Any]], index: Sequence[str] = ()
    ) -> None:
        import pyarrow as pa

        self.pa, self.name, self.schema, self.n_rows, self._read_batches = pa, name, schema, n_rows, batches
        self._index = list(index)
        self.vectors: Vectors | None = None
        #: The columns that come from the names of subfolders.
        self.partition_keys: list[str] = []

    @property
    def width(self) -> int:
        return len(self.schema) + (self.vectors.length if self.vectors else 0)

    def declare(self, layout: Layout) -> None:
        """An index is no feature, whatever it is called. A bare row number leaves the choice of names open."""
        index = [self.schema.names.index(name) for name in self._index if name in self.schema.names]
        layout.declared = set(range(len(self.schema)) if self.vectors else index)
        layout.declared.update(map(self.schema.names.index, self.partition_keys))
        if len(index) == 1 and not self.schema.names[index[0]].startswith("__"):
            layout.index = index[0]

    def choose_vectors(self, wanted: str | None, ignored: Sequence[str]) -> None:
        """Take the column of vectors that `--matrix` names, or the only one."""
        lists = [field.name for field in self.schema if self._holds_lists(field.type) and field.name not in ignored]
        if wanted is not None and wanted not in lists:
            raise InputError(
                f"--matrix {wanted}: {self.name} has no such column of vectors. {suggestion(wanted, lists)}"
            )
        if not lists or (first := next(self._read_batches(64), None)) is None:
            return
        found = []
        for name in [wanted] if wanted else lists:
            column = first.column(name)
            lengths = set(column.value_lengths().drop_null().to_pylist())
            # Lists of whole numbers that differ in length are tags or tokens.
            if any(lengths) and (wanted or len(lengths) == 1 or self.pa.types.is_floating(column.type.value_type)):
                found.append(Vectors(name, max(lengths)))
        if not found:
            return
        n_numeric = sum(is_numeric(field.type) for field in self.schema)
        if not wanted and (len(found) > 1 or found[0].length < n_numeric):
            names = [vectors.name for vectors in found]
            raise InputError(
                f"{self.name} holds several sets of numbers. Choose the vectors with --matrix {' or '.join(names)}, "
                f"or the plain columns with --ignore {','.join(names)}."
            )
        self.vectors = found[0]
        self.schema = self.schema.remove(self.schema.get_field_index(self.vectors.name))

    def records(self) -> Iterator[Record]:
        elements = [f"{self.vectors.name}_{i}" for i in range(self.vectors.length)] if self.vectors else []
        yield Record(0, [*self.schema.names, *elements])
        for line, batch, vectors in self._batches(VALUES_PER_BLOCK // 64):
            yield from self._cells(line, batch, vectors)

    def parts(self, layout: Layout, numeric: Sequence[int], textual: Sequence[int]) -> Iterator[Part]:
        n_plain = len(self.schema)
        plain = [column for column in numeric if column < n_plain]
        elements = [column - n_plain for column in numeric if column >= n_plain]
        kinds = {self.schema.field(column).type for column in plain}
        for line, batch, vectors in self._batches(max(VALUES_PER_BLOCK, 1000 * n_plain)):
            if not all(map(is_numeric, kinds)):
                yield self.parse(self._cells(line, batch, vectors), layout, numeric, textual)
                continue
            blocks = [plain_numbers(batch.select(plain))] if plain else []
            if elements:
                blocks.append(vectors if len(elements) == vectors.shape[1] else vectors[:, elements])
            cells = {
                c: batch.column(c).to_pylist() if c < n_plain else vectors[:, c - n_plain].tolist() for c in textual
            }
            text = {column: list(map(as_text, values)) for column, values in cells.items()}
            yield Part(range(line, line + batch.num_rows), blocks[0] if len(blocks) == 1 else np.hstack(blocks), text)

    def _holds_lists(self, kind: Any) -> bool:
        types = self.pa.types
        is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
        return bool(is_list and is_numeric(kind.value_type))

    def _batches(self, n_values: int) -> Iterator[tuple[int, Any, np.ndarray]]:
        line = 1
        for batch in self._read_batches(max(8, min(n_values, 2**24) // self.width)):
            if not batch.num_rows:
                continue
            if self.vectors:
                yield (
                    line,
                    batch.drop_columns([self.vectors.name]),
                    vector_numbers(batch, self.vectors, self.name, line),
                )
            else:
                yield line, batch, np.empty((batch.num_rows, 0))
            line += batch.num_rows

    def _cells(self, first_line: int, batch: Any, vectors: np.ndarray) -> Iterator[Record]:
        rows = zip(*(column.to_pylist() for column in batch.columns), vectors.tolist(), strict=True)
        return (Record(line, [*cells, *vector]) for line, (*cells, vector) in enumerate(rows, first_line))


class ParquetGrid(ArrowGrid):
    def __init__(self, location: str | Path) -> None:
        self.table = table = ParquetTable(location)
        super().__init__(table.name, table.schema, table.n_rows, table.batches, table.index)
        self.partition_keys = table.keys


def is_numeric(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_null(kind))


def plain_numbers(batch: Any) -> np.ndarray:
    """Single floats if all columns are, and otherwise doubles."""
    import pyarrow as pa

    table = pa.Table.from_batches([batch])
    if set(table.schema.types) not in ({pa.float32()}, {pa.float64()}):
        table = table.cast(pa.schema([field.with_type(pa.float64()) for field in table.schema]), safe=False)
    return arrow_numbers(table)


def vector_numbers(batch: Any, vectors: Vectors, source: str, first_line: int) -> np.ndarray:
    """A missing vector is a row of gaps."""
    import pyarrow as pa

    column = batch.column(vectors.name)
    lengths = column.value_lengths().to_pylist()
    if others := set(lengths) - {None, vectors.length}:
        length = min(others)
        raise InputError(
            f"{source}, row {first_line + lengths.index(length)}: {vectors.name!r} has {length} numbers, but "
            f"other rows have {vectors.length}. Give all one length, or leave the column out with --ignore."
        )
    values = column.flatten()
    if values.type != pa.float32():
        values = values.cast(pa.float64(), safe=False)
    numbers = values.to_numpy(zero_copy_only=False).reshape(-1, vectors.length)
    if not column.null_count:
        return numbers
    filled = np.full((len(lengths), vectors.length), np.nan, numbers.dtype)
    filled[[length is not None for length in lengths]] = numbers
    return filled
