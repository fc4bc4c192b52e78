"""Edge lists: a line for each link, with its two nodes and perhaps a weight."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featurenet_dist.errors import InputError
from featurenet_dist.io.dataset import Dataset, ReadOptions
from featurenet_dist.io.edge_detection import names_ends
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.networks import AUTO, Network, end_columns, from_links, weight_column
from featurenet_dist.io.outputs import read_companion
from featurenet_dist.io.reading import complete, new_request
from featurenet_dist.io.source import Source, explaining

CHARACTERS_AT_ONCE, LINES_JUDGED = 2**22, 200
#: The most that a link takes while the graph is built.
BYTES_PER_LINK = 60
#: As a separator, any run of spaces and tabs.
BLANKS = " "
NUMBER = r"^[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"
#: What NetworkX writes after a link's nodes.
WEIGHT_ATTRIBUTE, ATTRIBUTES = r"\{.*'weight': (?:np\.\w+\()?([^,})]+).*\}$", r"\{('.*)?\}$"

_is_number = re.compile(NUMBER).match
_is_heading = re.compile(
    r"(?i)([uv]|source|target|src|dst|from|to|head|tail|start|end|origin|destination|parent|child|citing|cited|friend"
    r"|follower|regulator|.*(node|vertex|protein|gene|name|_id|user|item|person|author))[ _.]?(id|[12ab])?"
).fullmatch


@dataclass(frozen=True)
class Lines:
    """Some of a file's lines that are neither blank nor comments, with their numbers."""

    text: pa.Array
    numbers: np.ndarray

    def after_first(self) -> "Lines":
        return Lines(self.text[1:], self.numbers[1:])

    def split(self, separator: str) -> pa.ListArray:
        if pc.any(pc.match_substring(self.text, '"')).as_py():
            lines = self.text.to_pylist()
            if separator == BLANKS:
                lines = [line.replace("\t", " ") for line in lines]
            # One line at a time, so that an open quote cannot swallow the next.
            rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
            return pa.array(rows, pa.list_(pa.string()))
        return pc.ascii_split_whitespace(self.text) if separator == BLANKS else pc.split_pattern(self.text, separator)


@dataclass(frozen=True)
class Layout:
    """What the first lines say of all."""

    path: Path
    separator: str
    width: int
    ends: tuple[int, int]
    weights: int | None
    decimal: str | None

    def links(self, lines: Lines) -> tuple[pa.Array, pa.Array, np.ndarray | None]:
        rows = lines.split(self.separator)
        widths = pc.list_value_length(rows).to_numpy()
        wrong = widths != self.width if self.separator == BLANKS else widths > self.width
        wrong |= widths <= max(*self.ends, self.weights or 0)
        if wrong.any():
            self._refuse(lines, wrong, f"does not have the {self.width} fields of the other lines. Mend or delete it")
        sources, targets = (pc.ascii_trim_whitespace(pc.list_element(rows, end)) for end in self.ends)
        for names in (sources, targets):
            if (blank := pc.binary_length(names).to_numpy() == 0).any():
                self._refuse(lines, blank, "lacks a node. Mend or delete it")
        return sources, targets, None if self.weights is None else self._weights(lines, rows)

    def _weights(self, lines: Lines, rows: pa.ListArray) -> np.ndarray:
        cells = pc.ascii_trim_whitespace(pc.list_element(rows, self.weights))
        if self.decimal == ".":
            cells = pc.replace_substring(cells, ",", "")
        try:
            weights = cells.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            with_comma = cells.filter(pc.match_substring(cells, ","))
            if self.decimal is None and pc.all(pc.match_substring_regex(with_comma, r"^[1-9]\d{0,2},\d{3}$")).as_py():
                raise InputError(f"{self.path} has weights such as {with_comma[0]}. Give --decimal , or .") from None
            cells = pc.if_else(pc.match_substring_regex(cells, NUMBER), pc.replace_substring(cells, ",", "."), "nan")
            weights = cells.cast(pa.float64()).to_numpy()
        remedy = "Mend it, or leave all weights out with --weights none"
        if not np.isfinite(weights).all():
            self._refuse(lines, ~np.isfinite(weights), f"has a weight that is not a finite number. {remedy}")
        if (weights < 0).any():
            self._refuse(lines, weights < 0, f"has a negative weight. {remedy}")
        return weights

    def _refuse(self, lines: Lines, wrong: np.ndarray, problem: str) -> NoReturn:
        first = int(wrong.argmax())
        raise InputError(f"{self.path}, line {lines.numbers[first]}: {lines.text[first].as_py()[:80]!r} {problem}.")


def read_edge_list(
    path: str | Path, directed: bool = False, weight: str | None = AUTO, options: ReadOptions | None = None
) -> Network:
    """Read a graph that `Node2Vec` takes. docs/graphs.md describes the files.

    Parameters
    ----------
    path : str or Path
        Text, perhaps compressed, with a line for each link.
    directed : bool, default=False
        Whether a link leads only from its first node to its second.
    weight : str or None, default="auto"
        The column of weights, by its heading or by its number from 1. None leaves them out.
    options : ReadOptions, optional
        Its `header`, `decimal` and `encoding` apply.

    Returns
    -------
    Network
        Its `adjacency` is a CSR array of shape (n_nodes, n_nodes), and its `names` are sorted.
    """
    return _read(Path(path), directed, weight or "none", options or ReadOptions(), Dataset(None))


def read_graph(path: str, directed: bool, weight: str, options: ReadOptions) -> tuple[Network, Dataset]:
    """The graph, and the same as a row for each node, with the labels that `options` name."""
    dataset = Dataset(None, source=path)
    network = _read(Path(path), directed, weight, options, dataset)
    dataset.X, dataset.row_names = network.adjacency, network.names.tolist()
    complete(dataset, len(network.names), new_request(path, options))
    return network, dataset


def _read(path: Path, directed: bool, weight: str, options: ReadOptions, told: Dataset) -> Network:
    with explaining(path):
        source = Source(path, options.encoding, streamed=True)
        chunks = read_lines(source)
        if (first := next(chunks, None)) is None:
            raise InputError(f"{path} has no links. Give a line for each: two nodes, and perhaps a weight.")
        separator = choose_separator(first)
        rows = Lines(first.text[:LINES_JUDGED], first.numbers).split(separator).to_pylist()
        top = [cell.strip() for cell in rows[0]]
        headings = _headings(top, rows[1:], options.header)
        layout = _layout(path, separator, rows[bool(headings) :], headings, weight, options.decimal)
        links, n_links = [], 0
        for lines in chain([first.after_first() if headings else first], chunks):
            links.append(layout.links(lines))
            n_links += len(lines.numbers)
            check_bytes(BYTES_PER_LINK * n_links / source.share_read, path)
        weights = None if layout.weights is None else np.concatenate([link[2] for link in links])
        ends = pa.chunked_array([link[end] for end in (0, 1) for link in links])
        del links
        if not headings and options.header is None and _is_unmarked_header(top, layout, ends, told):
            ends = pa.chunked_array([*ends[1:n_links].chunks, *ends[n_links + 1 :].chunks])
        numbers, names = _numbered(ends, (read_companion(path) or {}).get("nodes", 0))
        del ends
        pa.default_memory_pool().release_unused()
    if layout.weights is not None:
        told.notes.append(
            f"weights from {repr(headings[layout.weights]) if headings else f'column {layout.weights + 1}'}"
        )
    sources, targets = numbers.reshape(2, -1)
    network = from_links(sources, targets, weights, names, directed)
    if isolated := network.n_isolated:
        told.doubts.append(f"{isolated} nodes have no link, and get vectors of zeros")
    return network


def read_lines(source: Source) -> Iterator[Lines]:
    """Comments start with # or %. STRING's header looks like one, and is kept."""
    first_number, has_begun = 1, False
    for chunk in source.chunks(CHARACTERS_AT_ONCE):
        text = pc.split_pattern(pa.array([chunk.removesuffix("\n")]), "\n").flatten()
        if "# " in chunk:
            text = pc.replace_substring_regex(text, r"\s# .*", "")
        if "{" in chunk:
            text = pc.replace_substring_regex(
                pc.replace_substring_regex(text, WEIGHT_ATTRIBUTE, r"\1"), ATTRIBUTES, "1"
            )
        # A spreadsheet pads short lines with its separator.
        text = pc.ascii_ltrim(pc.ascii_rtrim(text, " \t,;"), " ")
        is_comment = pc.or_(pc.starts_with(text, "#"), pc.starts_with(text, "%"))
        kept = np.flatnonzero(pc.and_not(pc.not_equal(text, ""), is_comment).to_numpy(zero_copy_only=False))
        lines = Lines(text.take(kept), first_number + kept)
        if len(kept) and kept[0] and not has_begun:
            lines = _with_commented_header(text[kept[0] - 1].as_py().lstrip("#% "), lines)
        first_number += len(text)
        if len(kept):
            has_begun = True
            yield lines


def _with_commented_header(comment: str, lines: Lines) -> Lines:
    separator = choose_separator(lines)
    whole = Lines(pa.concat_arrays([pa.array([comment]), lines.text]), np.r_[lines.numbers[0] - 1, lines.numbers])
    headings, first = replace(whole, text=whole.text[:2]).split(separator).to_pylist()
    is_header = len(headings) == len(first) and names_ends(",".join(headings[:2]))
    return whole if is_header and not names_ends(",".join(first[:2])) else lines


def choose_separator(lines: Lines) -> str:
    """The first that most lines have. A name may hold any later one."""
    sample = lines.text[:LINES_JUDGED].to_pylist()
    words = [line.split() for line in sample]
    only_decimal_commas = all(len(row) > 2 and not re.search("[\t;,]", "".join(row[:2])) for row in words)
    if all(cell.isdecimal() for row in words for cell in row[:2]) and all(len(row) > 1 for row in words):
        return BLANKS  # numbers, between which tabs and spaces may be mixed
    for separator in "\t;,|":
        if 2 * sum(separator in line for line in sample) > len(sample):
            if separator == "," and only_decimal_commas and all(_is_number(row[2]) for row in words[1:]):
                break
            if separator != "|" or not all(len(row) > 1 for row in words):
                return separator
    return BLANKS


def _headings(top: list[str], rows: list[list[str]], header: bool | None) -> list[str]:
    """The first line, if it is sure to be a header: it has a word where the next lines have numbers."""
    if header is not None:
        return top if header else []
    for column, cell in enumerate(top):
        below = [row[column].strip() for row in rows if column < len(row)]
        if not below or _is_number(cell) or not all(map(_is_number, below)):
            continue
        # A node may be the only word in its column, and a first link may have a broken weight.
        recur = {cell.strip() for row in rows for cell in row[:2]} & set(top[:2])
        if not recur and not any(map(_is_number, top)):
            return top
    return top if len(top) > 2 and names_ends(",".join(top[:2])) and not _is_number(top[2]) else []


def _layout(
    path: Path, separator: str, rows: list[list[str]], headings: list[str], weight: str, decimal: str | None
) -> Layout:
    if not rows:
        raise InputError(f"{path} has a header and no links. If that line is a link, add --no-header.")
    width = max(2, len(headings) or int(np.bincount([len(row) for row in rows]).argmax()))
    if headings and all(len(row) == width + 1 for row in rows):  # R gives its row names no heading
        headings.insert(0, "")
        width += 1
    numeric = [2]
    if headings:
        numeric = [column for column, cell in enumerate(rows[0]) if _is_number(cell.strip())]
    named = headings or [str(column + 1) for column in range(width)]
    ends = end_columns(named)
    return Layout(path, separator, width, ends, weight_column(named, ends, numeric, weight, "--weights "), decimal)


def _is_unmarked_header(top: list[str], layout: Layout, ends: pa.ChunkedArray, told: Dataset) -> bool:
    """A first line is a link if it has a weight or a number, or if one of its names comes again."""
    names = top[:2]
    if layout.weights is not None or any(map(_is_number, names)) or len(ends) == 2:
        return False
    if pc.sum(pc.is_in(ends, pa.array(names))).as_py() > 2:
        return False
    if names_ends(",".join(names)):
        return True
    others = ends[1:LINES_JUDGED].to_pylist()[: len(ends) // 2 - 1]
    shapes = {_shape(name) for name in others}
    is_header = all(map(_is_heading, names)) or not all(_shape(name) in shapes for name in names)
    taken, flag = ("a header", "--no-header") if is_header else ("a link", "--header")
    told.doubts.append(f"the first line, whose names do not come again, was taken as {taken} (see {flag})")
    return is_header


def _shape(name: str) -> str:
    """Equal for names of one kind, such as "A9" for TP53 and MDM2."""
    return re.sub(r"\d+", "9", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", name)))


def _numbered(ends: pa.ChunkedArray, n_declared: int) -> tuple[np.ndarray, np.ndarray]:
    """Each end's node, and the nodes' names. They are sorted, so that the order of the lines changes nothing.

    Our own lists declare how many rows they were made from, of which some may have no link.
    """
    declared = pa.array(np.arange(n_declared)).cast(pa.string())
    encoded = pa.chunked_array([*ends.chunks, declared]).dictionary_encode()
    names = encoded.chunk(encoded.num_chunks - 1).dictionary
    are_numbers = pc.all(pc.ascii_is_decimal(names)).as_py()
    keys = {"length": pc.binary_length(names), "name": names} if are_numbers else {"name": names}
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]).to_numpy()
    rank = np.argsort(order).astype(np.int32)
    numbers = np.concatenate([rank[chunk.indices.to_numpy()] for chunk in encoded.chunks])
    return numbers[: len(ends)], np.array(names.take(order).to_pylist(), object)
