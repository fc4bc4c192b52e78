"""Join a table of what is known about samples to the data."""

import math
from collections.abc import Callable, Collection, Sequence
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


class Link(NamedTuple):
    """How the data's rows find their lines in a sheet."""

    #: The sheet's column of keys.
    key: int
    #: The data's column that holds them, with its heading.
    names: Sequence[str]
    heading: str
    key_of: dict[str, str]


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
        """Those that could name samples: most of their cells differ, or they are headed so."""
        if len(self.columns) < 2:
            return []
        values = self.headings.find_all(self.wanted) if self.wanted else []
        return [
            key
            for key, (heading, *cells) in enumerate(self.columns)
            if (key not in values or key == 0) and cells
            if key == 0 or is_row_name(heading, key) or 2 * len(set(cells)) > len(cells)
        ]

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
        if found := {
            column for column in sorted(named)[:20] if column < columns.width and self.listed_among(first_cells(column))
        }:
            return found
        for key in self.key_columns:
            heading, *cells = self.columns[key]
            if not all(is_whole(cell) or cell.isdecimal() for cell in cells):
                continue
            if is_word(heading) and (key == 0 or len(set(cells)) == len(cells)):
                for column in columns.named(heading):
                    if key == 0 or match_names(first_cells(column), cells):
                        return {column}
            # Under another heading, the numbers must agree more than chance explains.
            known, numbers = set(cells), [float(cell.replace(",", ".")) for cell in cells]
            log_density = math.log(len(set(numbers)) / (max(numbers) - min(numbers) + 1))
            for column in range(columns.width):
                ours = set(first_cells(column))
                shared = len(ours & known)
                if 2 * shared > len(ours) and shared * log_density + len(ours) - shared < math.log(
                    CHANCE / columns.width
                ):
                    return {column}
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
        """The best pair of a column of ours and a column of the sheet's."""
        if not self.key_columns:
            return None
        ours: list[tuple[str, Sequence[str]]] = (
            [] if dataset.row_names is None else [(dataset.names_heading, dataset.row_names)]
        )
        ours += [
            (heading, list(map(as_text, v.tolist()))) for heading, v in dataset.sheet.items() if v.dtype.kind != "f"
        ]
        best, best_merit = None, (False, 0.0)
        for place, (heading, names) in enumerate(ours):
            distinct = set(names) - {""}
            is_names = place == 0 and dataset.row_names is not None
            for key in self.key_columns:
                keys = self._keys(key)
                is_headed_alike = bool(heading) and heading.casefold() == self.columns[key][0].casefold()
                if not (is_names or is_headed_alike or len(distinct) == len(names)):
                    continue
                if not is_names and key > 0 and len(set(keys)) < len(keys):
                    continue
                key_of = match_names(names, keys)
                is_telling = is_headed_alike or any(map(is_word, key_of))
                # Bare numbers under different headings may be two different counts, as from 0 and from 1.
                if not key_of or (not is_telling and len(key_of) < min(len(distinct), len(set(self.columns[key][1:])))):
                    continue
                merit = (is_telling, sum(name in key_of for name in names) / len(names))
                if merit > best_merit:
                    best, best_merit = Link(key, names, heading, key_of), merit
            if best_merit == (True, 1.0):
                break
        if best and not best_merit[0] and best.names is not dataset.row_names and dataset.row_names is not None:
            # Row numbers that both sides happen to have must not overrule names that disagree.
            theirs = self.columns[self._name_column() or 0][1:]
            if all(map(is_word, theirs)) and any(map(is_word, dataset.row_names)):
                return None
        return best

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
        dataset.joined_by.append(link.heading)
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
