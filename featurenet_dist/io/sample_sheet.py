"""Join a table of what is known about samples to the data."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.cells import as_annotation, as_text, as_values, is_whole, is_word, listed
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.matching import match_names
from featurenet_dist.io.roles.evidence import CHANCE
from featurenet_dist.io.roles.headings import HEADINGS, is_label_name, is_row_name

#: Names are sought in so many of the data's columns of text.
MOST_NAME_COLUMNS = 20


class Link(NamedTuple):
    """How the data's rows find their lines in a sheet."""

    #: The sheet's column of keys.
    key: int
    #: The data's column that holds them, with its heading.
    names: Sequence[str]
    heading: str
    key_of: dict[str, str]
    #: Whether words or headings agree, and not only numbers.
    is_telling: bool

    @property
    def merit(self) -> tuple[bool, int]:
        return self.is_telling, len(self.key_of)


@dataclass
class SampleSheet:
    """Columns of text, each with its first cell, which may be a heading."""

    name: str
    columns: list[list[str]]
    #: The heading of the column of values, where the user gave it.
    wanted: str | None = None
    decimal: str | None = None
    doubts: list[str] = field(default_factory=list)

    @cached_property
    def headings(self) -> Columns:
        return Columns([column[0] for column in self.columns], len(self.columns), self.name)

    @cached_property
    def key_columns(self) -> list[int]:
        """Those that could name samples: the first, those headed so, and those whose cells differ."""
        if len(self.columns) < 2:
            return []
        values = self.headings.find_all(self.wanted) if self.wanted else []
        found = [0] if len(self.columns[0]) > 1 else []
        for key, (heading, *cells) in enumerate(self.columns[1:], 1):
            n_distinct = len(set(cells))
            # Numbers that repeat are measurements, such as ages.
            is_varied = n_distinct == len(cells) or (2 * n_distinct > len(cells) and is_word(cells[0]))
            if cells and key not in values and (is_varied or is_row_name(heading, key)):
                found.append(key)
        return found

    def listed_among(self, names: Sequence[str]) -> set[int]:
        """The places of the names that this sheet lists."""
        key_of = max((match_names(names, self._keys(key)) for key in self.key_columns), key=len, default={})
        return {place for place, name in enumerate(names) if name in key_of}

    def lists_columns(self, sides: Sequence[Sequence[str]], top: Sequence[str]) -> bool | None:
        """Whether this lists the names along a table's `top`, or those down one of its `sides`. None if neither."""
        n_top = len(self.listed_among(top))
        side_share = max((len(self.listed_among(side)) / len(side) for side in sides if side), default=0)
        if 2 * n_top > min(len(top), len(self.columns[0]) - 1) and n_top / len(top) > side_share:
            return True
        return False if side_share > 0.5 else None

    def has_line_for_each(self, count: int) -> bool:
        return len(self.columns[0]) - count in (0, 1)

    def copies_of_values(self, columns: Columns) -> list[int]:
        """The data's columns that are headed as the wanted values are."""
        if self.wanted is not None:
            wanted = [self.columns[column][0] for column in self.headings.find_all(self.wanted)]
        else:
            wanted = [self.columns[-1][0]] if len(self.columns) <= 2 else []
        return [column for heading in wanted if is_word(heading) for column in columns.named(heading)]

    def keys_among(self, columns: Columns, first_cells: Callable[[int], list[str]], named: Collection[int]) -> set[int]:
        """The data's columns that hold this sheet's keys. Numbers are looked at only if no `named` column does."""
        named = [column for column in sorted(named)[:MOST_NAME_COLUMNS] if column < columns.width]
        if found := {column for column in named if self.listed_among(first_cells(column))}:
            return found
        for key in self.key_columns:
            heading, *cells = self.columns[key]
            if len(set(cells)) < len(cells) or not all(is_whole(cell) or cell.isdecimal() for cell in cells):
                continue
            for column in columns.named(heading) if is_word(heading) else ():
                if key == 0 or match_names(first_cells(column), cells):
                    return {column}
            if (holder := _holding(cells, columns.width, first_cells)) is not None:
                return {holder}
        return set()

    def values_for(self, dataset: Dataset, count: int, role: str) -> np.ndarray:
        """The value of `role` for each of the data's rows. The other columns go into `dataset.sheet`."""
        link = self._link(dataset)
        if link is None and dataset.row_names is not None and self._name_column() is not None:
            raise self._no_match(dataset.row_names)
        column = self._value_column(link.key if link else None, role)
        lines: Sequence[int | None]
        if link is None:
            lines = self._by_position(self.columns[column], count, dataset)
            has_headings = lines[0] == 1
        else:
            has_headings = self._has_headings(link, self.columns[column])
            lines = self._by_name(link, self.columns[column], has_headings, dataset)
        dataset.notes.append(f"{role} from {self.name}, by {'name' if link else 'position'}")
        dataset.doubts += [doubt for doubt in self.doubts if doubt not in dataset.doubts]

        def cells(column: int) -> list[str]:
            return ["" if line is None else self.columns[column][line] for line in lines]

        if has_headings and len(self.columns) > 1:
            for other, (heading, *_) in enumerate(self.columns):
                if heading and heading not in dataset.sheet and not (link and other == link.key):
                    dataset.sheet[heading] = as_annotation(cells(other))
        return as_values(role, cells(column), self.decimal)

    def _keys(self, key: int) -> list[str]:
        heading, *cells = self.columns[key]
        return cells if self.wanted is not None and is_word(self.wanted) else [heading, *cells]

    def _link(self, dataset: Dataset) -> Link | None:
        """The pair of a column of ours and one of the sheet's that accounts for the most lines. Names win a tie."""
        best = None
        for heading, names in _possible_keys(dataset) if self.key_columns else ():
            for key in self.key_columns:
                link = self._try_link(key, names, heading, are_names=names is dataset.row_names)
                if link and (best is None or link.merit > best.merit):
                    best = link
            if best and best.is_telling and len(best.key_of) == len(best.names):
                break
        if best and not best.is_telling and any(map(is_word, dataset.row_names or ())):
            # Row numbers that both sides happen to have must not overrule names that disagree.
            theirs = self.columns[self._name_column() or 0][1:]
            return None if all(map(is_word, theirs)) else best
        return best

    def _try_link(self, key: int, names: Sequence[str], heading: str, are_names: bool) -> Link | None:
        their_heading, *cells = self.columns[key]
        is_headed_alike = bool(heading) and heading.casefold() == their_heading.casefold()
        n_ours, n_theirs = len(set(names)), len(set(cells))
        if not are_names and (n_theirs < len(cells) or (n_ours < len(names) and not is_headed_alike)):
            return None
        if not (key_of := match_names(names, self._keys(key))):
            return None
        is_telling = is_headed_alike or any(map(is_word, key_of))
        # Bare numbers under different headings may be two different counts, as from 0 and from 1.
        is_plausible = (key == 0 or is_row_name(their_heading, key)) and len(key_of) >= min(n_ours, n_theirs)
        return Link(key, names, heading, key_of, is_telling) if is_telling or is_plausible else None

    def _name_column(self) -> int | None:
        """The column that most looks like names: words before whole numbers."""
        found = []
        for key in self.key_columns:
            heading, *cells = self.columns[key]
            is_distinct = len(set(cells)) == len(cells)
            if is_distinct and all(map(is_word, cells)):
                return key
            if is_row_name(heading, key) or (key == 0 and is_distinct and all(map(is_whole, cells))):
                found.append(key)
        return found[0] if found else None

    def _no_match(self, names: Sequence[str]) -> InputError:
        keys = self.columns[self._name_column() or 0][1:]
        return InputError(
            f"No column of {self.name} holds the samples' names: the data has {listed(names, 3)}, and the sheet has "
            f"{listed(keys, 3)}. Use the same names in both, name the data's column of them with --names, or give a "
            "file of one column to match by position."
        )

    def _value_column(self, key: int | None, role: str) -> int:
        headings = [column[0] for column in self.columns]
        if self.wanted is not None:
            if (found := self.headings.find(self.wanted)) is None:
                raise InputError(f"{self.name} has no column {self.wanted!r}. {suggestion(self.wanted, headings)}")
            return found
        others = [column for column in range(len(headings)) if column != key]
        if len(others) == 2 and key is None and len(set(self.columns[0])) == len(self.columns[0]):
            return 1  # after names, which the data lacks
        is_usual = is_label_name if role in ("labels", "target") else HEADINGS[role].__eq__
        usual = [column for column in others if is_usual(headings[column])]
        if len(usual or others) != 1:
            raise InputError(
                f"{self.name} has the columns {listed(headings, 12)}. Choose one with --{role} FILE:COLUMN."
            )
        return (usual or others)[0]

    def _by_position(self, values: list[str], count: int, dataset: Dataset) -> range:
        first, *rest = values
        could_be_heading = is_word(first) and first not in rest
        is_heading = could_be_heading and (
            is_label_name(first) or first == self.wanted or (len(rest) > 1 and not any(map(is_word, rest)))
        )
        # pandas heads an unnamed column with 0, and leaves the cell above its index empty.
        has_heading = is_heading or (len(rest) == count and (could_be_heading or not self.columns[0][0]))
        lines = range(1 if has_heading else 0, len(values))
        if len(lines) != count:
            raise InputError(
                f"{self.name} has {len(lines)} values for {count} samples. Give one for each sample, "
                "or name the samples in both files."
            )
        if could_be_heading and not has_heading and 2 * len(set(rest)) <= len(rest):
            dataset.doubts.append(
                f"{first!r} is the first sample's value, not a heading, though no other sample has it"
            )
        return lines

    def _has_headings(self, link: Link, values: list[str]) -> bool:
        first = self.columns[link.key][0]
        return first not in link.key_of.values() and (is_row_name(first, 0) or values[0] not in values[1:])

    def _by_name(self, link: Link, values: list[str], has_headings: bool, dataset: Dataset) -> Sequence[int | None]:
        keys, lines = self.columns[link.key], range(1 if has_headings else 0, len(values))
        dataset.key_headings.append(link.heading)
        if keys[lines.start :] == list(link.names):
            return lines
        line_of = {keys[line]: line for line in lines}
        used = set(link.key_of.values())
        if clashes := [keys[n] for n in lines if keys[n] in used and values[n] != values[line_of[keys[n]]]]:
            raise InputError(f"{self.name} gives two values for {listed(clashes)}. Keep one line for each sample.")
        if renamed := next((name for name, key in link.key_of.items() if name != key), None):
            note = f"{renamed!r} is the sheet's {link.key_of[renamed]!r}, and so on"
            dataset.notes += [note] if note not in dataset.notes else []
        if absent := [name for name in link.names if name not in link.key_of]:
            doubt = f"{self.name} lacks {len(absent)} of the samples: {listed(absent, 3)}"
            dataset.doubts += [doubt] if doubt not in dataset.doubts else []
        return [line_of[link.key_of[name]] if name in link.key_of else None for name in link.names]


def _possible_keys(dataset: Dataset) -> Iterator[tuple[str, Sequence[str]]]:
    """The samples' names, then what else is known about them, each with its heading."""
    if dataset.row_names is not None:
        yield dataset.names_heading, dataset.row_names
    for heading, values in dataset.sheet.items():
        if values.dtype.kind != "f":
            yield heading, list(map(as_text, values.tolist()))


def _holding(keys: Sequence[str], width: int, first_cells: Callable[[int], list[str]]) -> int | None:
    """A column whose numbers are among the `keys` more often than chance explains."""
    known, numbers = set(keys), [float(key.replace(",", ".")) for key in keys]
    log_density = math.log(len(set(numbers)) / (max(numbers) - min(numbers) + 1))
    for column in range(width):
        cells = set(first_cells(column))
        n_shared = len(cells & known)
        log_chance = n_shared * log_density + math.log(math.comb(len(cells), n_shared))
        if 2 * n_shared > len(cells) and log_chance < math.log(CHANCE / width):
            return column
    return None
