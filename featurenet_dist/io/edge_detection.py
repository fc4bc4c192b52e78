"""Recognise a graph's edge list. It looks like a narrow table, but has a line for each link, not for each sample."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_text, is_word
from featurenet_dist.io.dataset import ReadOptions
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.grid import Grid
from featurenet_dist.io.label_files import file_of
from featurenet_dist.io.source import Source, explaining, format_suffix

EDGE_LISTS = (".edg", ".edgelist", ".edges", ".ncol")
#: The names under which a file may be either.
PLAIN_TEXT = ("", ".txt", ".csv", ".tsv", ".tab", ".dat", ".data", ".el", ".graph", ".cites", ".links")
LINES_JUDGED = 3000
#: A link may have a few attributes.
MOST_CELLS = 20

names_ends = re.compile(
    r"#? ?(source,target|from,to|src,dst|(node|protein|gene|id)[ _]?[1a],(node|protein|gene|id)[ _]?[2b])",
    re.IGNORECASE,
).fullmatch


def is_edge_list(path: str | Path, options: ReadOptions) -> bool:
    """Whether a file is an edge list, by its name or by its first lines."""
    path = Path(path)
    if not path.is_file() or format_suffix(path) not in (*EDGE_LISTS, *PLAIN_TEXT):
        return False
    if format_suffix(path) in EDGE_LISTS:
        return True
    with explaining(path):
        try:
            return _holds_edges(TextGrid(Source(path, options.encoding)), options)
        except InputError:  # no text table at all, which its reader will say
            return False


def refuse_edge_list(grid: Grid, options: ReadOptions) -> None:
    by_name = format_suffix(grid.name) in EDGE_LISTS
    if by_name or _holds_edges(grid, options):
        remedy = "rename it" if by_name else "give it --labels COLUMN or --keep 1,2"
        raise InputError(
            f"{grid.name} is an edge list, with a line for each link of a graph and not for each sample. "
            f"Embed its nodes with `featurenet embed`. If it is a table of samples, {remedy}."
        )


def _holds_edges(grid: Grid, options: ReadOptions) -> bool:
    if options.keep or options.columns or options.transpose or options.names:
        return False
    if any(not file_of(wanted) for wanted in options.sample_values()):  # a column has been given a role
        return False
    rows: list[list[str]] = []
    has_link_header = False
    for _, cells in islice(grid.records(), LINES_JUDGED):
        row = [as_text(cell) for cell in cells[:MOST_CELLS]] if len(cells) > 1 else as_text(cells[0]).split()
        if not rows and not has_link_header and len(cells) < MOST_CELLS and _is_header_of_links(row):
            has_link_header = True
        elif not row[0].startswith(("#", "%")):
            has_attributes = len(row) > 2 and row[2].startswith("{")  # as NetworkX writes them
            if len(row) < 2 or (len(row) > 3 and not has_link_header and not has_attributes):
                return False
            rows.append(row)
    if len(rows) < 3:
        return False
    has_other_header = not has_link_header and all(map(is_word, rows[0])) and not all(map(is_word, rows[1]))
    pairs = [(row[0], row[1]) for row in rows[has_other_header:]]
    if all(a.isdecimal() and b.isdecimal() for a, b in pairs):
        return has_link_header or (not has_other_header and _are_links([(int(a), int(b)) for a, b in pairs]))
    if not all(map(is_word, pairs[-1])):
        return False
    return _share_nodes(pairs) or (has_link_header and len(set(pairs)) >= 0.9 * len(pairs))


def _is_header_of_links(row: Sequence[str]) -> bool:
    """Not the start of gene1, gene2, gene3…"""
    return bool(names_ends(",".join(row[:2]))) and not any(cell[:-1] == row[0][:-1] for cell in row[2:3])


def _share_nodes(pairs: Sequence[tuple[object, object]]) -> bool:
    """Whether the two ends are drawn from one set of nodes, and hardly any pair repeats."""
    sources, targets = (set(ends) for ends in zip(*pairs, strict=True))
    least_share = 0.5 if len(sources) == len(targets) == len(pairs) else 0.2  # with no hub, it may be x beside f(x)
    is_shared = len(sources & targets) >= max(2, least_share * min(len(sources), len(targets)))
    return is_shared and len(set(pairs)) >= 0.9 * len(pairs)


def _are_links(pairs: Sequence[tuple[int, int]]) -> bool:
    is_by_source = all(a[0] <= b[0] for a, b in pairwise(pairs)) and len({a for a, _ in pairs}) < len(pairs)
    if is_by_source and len(set(pairs)) == len(pairs) and (len(pairs) >= 8 or all(a < b for a, b in pairs)):
        return True
    return len(pairs) >= 8 and _share_nodes(pairs)
