"""Files that give each named row any number of labels."""

import re
from collections.abc import Sequence
from pathlib import Path

from featurenet_dist.errors import InputError
from featurenet_dist.io.edge_lists import choose_separator, read_lines
from featurenet_dist.io.source import Source, explaining

NO_LABEL = ("", "NA")


def read_label_sets(wanted: str, names: Sequence[str], encoding: str | None = None) -> list[set[str]]:
    """The labels of each of `names`, from a `FILE` or `FILE:COLUMN` whose lines start with a name.

    The labels follow in further fields, in one field between ; or |, or on further lines. Under a header, columns of
    0 and 1 are a label each. A first line is a header if it names no row.
    """
    path, _, column = (wanted, "", "") if Path(wanted).is_file() else wanted.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"--labels {wanted}: there is no such file. Give one with a name and its labels on each line.")
    rows = _rows(Path(path), encoding)
    labels: dict[str, set[str]] = {name: set() for name in names}
    headings = rows.pop(0)[1:] if rows and rows[0][0] not in labels else []
    if not any(name in labels for name, *_ in rows):
        raise InputError(f"No line of {path} starts with the name of a row, such as {names[0]!r}. Check the names.")
    cells = [row[1:] for row in rows]
    is_table = bool(headings) and max(map(len, cells)) == len(headings) > 1
    if column:
        if column not in headings:
            raise InputError(f"{path} has no column {column!r}. Choose from: {', '.join(headings[:20])}.")
        cells = [row[headings.index(column) :][:1] for row in cells]
    elif (
        len(cells[0]) > 1
        and {cell for row in cells for cell in row} <= {"0", "1"}
        and len(cells[0]) > 2 * (not is_table)
    ):
        columns = headings if is_table else [str(number + 1) for number in range(len(cells[0]))]
        cells = [[label for label, cell in zip(columns, row, strict=False) if cell == "1"] for row in cells]
    elif is_table and len({heading.rstrip("0123456789") for heading in headings}) > 1:
        raise InputError(f"{path} has several columns: {', '.join(headings[:20])}. Choose one, as {path}:COLUMN.")
    for (name, *_), row in zip(rows, cells, strict=True):
        if name in labels:
            labels[name] |= {label.strip() for cell in row for label in re.split("[;|]", cell)}.difference(NO_LABEL)
    return [labels[name] for name in names]


def _rows(path: Path, encoding: str | None) -> list[list[str]]:
    with explaining(path):
        chunks = list(read_lines(Source(path, encoding)))
        if not chunks:
            return []
        separator = choose_separator(chunks[0])
        if separator in ";|" and all("," in line.partition(separator)[0] for line in chunks[0].text[:9].to_pylist()):
            separator = ","  # the other stands between labels
        return [[cell.strip() for cell in row] for lines in chunks for row in lines.split(separator).to_pylist()]
