"""Weka's and OpenML's ARFF files, dense and sparse.

SciPy's reader takes neither sparse rows nor strings. The dense rows are a CSV table, so they are read as one.
"""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import is_word, listed
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS, Dataset
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.layout import declared_layout
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles.headings import is_label_name
from featurenet_dist.io.roles.variables import Variables, assign_roles
from featurenet_dist.io.stream import PENDING, Stream
from featurenet_dist.io.table import annotate, read_rows
from featurenet_dist.rows import Block

_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_attribute = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE).match
_entries = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}\s]+)").findall


class Attribute(NamedTuple):
    name: str
    #: The values of a nominal attribute.
    classes: list[str]
    is_text: bool


def is_arff(start: str) -> bool:
    return re.match(r"(\s*%[^\n]*\n)*+\s*@relation\s", start, re.IGNORECASE) is not None


def read_arff(request: Request) -> Dataset:
    lines = ((line, text) for line, text in request.source().lines() if not text.lstrip().startswith("%"))
    attributes = []
    for _, text in lines:
        if text.strip().lower().startswith("@data"):
            break
        if declared := _attribute(text):
            attributes.append(_parse_attribute(_unquoted(declared[1]), declared[2].strip(), request))
    first_line, first = next(lines, (0, ""))
    if not first or not attributes:
        raise InputError(f"{request.path} needs @attribute lines, then @data and rows. Check that it is whole.")
    names, options = [attribute.name for attribute in attributes], request.options
    # Weka takes the last attribute for the class.
    is_open = options.labels is None and not any(map(is_label_name, names)) and names[-1] not in (request.columns or ())
    if is_open and attributes[-1].classes and not {names[-1], "last"} & set(options.named_columns()):
        request = request.with_options(labels=names[-1])
    text_columns = {column for column, attribute in enumerate(attributes) if attribute.is_text}
    if first.lstrip().startswith("{"):
        return _read_sparse(attributes, first_line, text_columns, request)
    grid = TextGrid(request.source(), "," if "," in first else " ", first_line=first_line, tidy=_as_csv)
    layout = declared_layout(grid, names, text_columns, request.with_options(decimal=".").options)
    layout.text_columns = _strings(attributes, layout.first_cells)
    return read_rows(grid, layout, request)


def _parse_attribute(name: str, kind: str, request: Request) -> Attribute:
    if kind.startswith("{"):
        classes = next(csv.reader([_as_csv(kind[1 : kind.rindex("}")])], skipinitialspace=True), [])
        classes = [value.strip() for value in classes]
        return Attribute(name, classes, any(map(is_word, classes)))
    if kind.lower().startswith("relational"):
        raise InputError(f"{request.path}: {name!r} holds a table in each cell. Flatten it to one row for each sample.")
    return Attribute(name, [], kind.lower().startswith(("string", "date")))


def _strings(attributes: list[Attribute], first_cells: Callable[[int], list[str]]) -> set[int]:
    """The attributes that could name the samples, which nominal ones do not."""
    free = [column for column, attribute in enumerate(attributes) if attribute.is_text and not attribute.classes]
    return {column for column in free if any(map(is_word, first_cells(column)))}


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] in "'\"" else text


def _as_csv(chunk: str) -> str:
    """Without comments, and quoted as CSV is."""

    def rewrite(found: re.Match[str]) -> str:
        return "" if found[0][0] == "%" else '"' + _unquoted(found[0].strip()).replace('"', '""') + '"'

    return re.sub(rf"(?:{_QUOTED}) *|%[^\n]*", rewrite, chunk) if any(mark in chunk for mark in "%'\"") else chunk


def _read_sparse(attributes: list[Attribute], first_line: int, text_columns: set[int], request: Request) -> Dataset:
    """Each row lists `{index value, …}`. What it omits is 0, or a nominal attribute's first value."""
    columns = Columns([attribute.name for attribute in attributes], len(attributes), request.path)
    defaults = [attribute.classes[0] if attribute.classes else "0" for attribute in attributes]
    lines: Iterator[str] = (
        row for line, row in request.source().lines() if line >= first_line and not row.lstrip().startswith("%")
    )
    head = list(islice(lines, 50))
    lines, first_entries = chain(head, lines), [dict(_entries(row)) for row in head]

    def first_cells(column: int) -> list[str]:
        return [entries.get(str(column), defaults[column]) for entries in first_entries]

    words = _strings(attributes, first_cells)
    roles = assign_roles(Variables(columns, first_cells, words, declared=text_columns), request)
    if odd := [
        attributes[column].name for column in roles.features if is_word(defaults[column]) or float(defaults[column])
    ]:
        raise InputError(f"In {request.path}, an omitted value of {listed(odd)} is not 0. Leave it out with --ignore.")
    text: dict[int, list[str]] = {column: [] for column in roles.read_as_text()}
    keys = [(str(column), defaults[column], cells) for column, cells in text.items()]

    def blocks() -> Iterator[Block]:
        while rows := list(islice(lines, 1000)):
            indices: list[str] = []
            values: list[str] = []
            indptr = [0]
            for row in rows:
                if "}" not in row:
                    raise InputError(f"{request.path}: the row that starts {row[:30]!r} is cut short. Fetch it again.")
                entries = dict(_entries(row))
                for key, default, cells in keys:
                    cells.append(_unquoted(entries.pop(key)) if key in entries else default)
                indices += entries
                values += entries.values()
                indptr.append(len(indices))
            numbers = np.array(["nan" if value == "?" else value for value in values], np.float64)
            block = sp.csr_array((numbers, np.array(indices, np.int32), indptr), shape=(len(rows), columns.width))
            block.check_format()
            yield block[:, roles.features]
        annotate(dataset, roles, text, columns, ".")

    names = [attributes[column].name for column in roles.features]
    dataset = Dataset(Stream(blocks(), len(names)), column_names=names, notes=roles.notes)
    for role in FLAGS.keys() & roles.annotations.keys():
        setattr(dataset, role, PENDING)
    return dataset
