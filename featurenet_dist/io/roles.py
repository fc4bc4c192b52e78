"""Which columns are features, and which hold names, labels or nothing of use."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import FLAGS, SAMPLE_VALUES, ReadOptions

#: The headings under which exports hold each annotation, and under which it is found with no flag.
HEADINGS = {"row_names": "sample", "labels": "label", "groups": "cv_group", "batch": "batch"}

is_label_name = re.compile(r"labels?|class|target|y", re.IGNORECASE).fullmatch
_is_id = re.compile(r"(.*[ _.-]|sample|patient|subject)?id|sample|unnamed: \d+|__index_level_\d+__", re.I).fullmatch
_is_corner = re.compile(
    r"|name|index|barcode|id_ref|(sample|patient|subject|cell|gene|entrez|probe)s?[ _.-]?(id|name|symbol|no|number)?",
    re.IGNORECASE,
).fullmatch


def is_row_name(name: str, column: int) -> bool:
    return bool(_is_id(name) or (column == 0 and _is_corner(name)))


@dataclass
class Roles:
    features: list[int] = field(default_factory=list)
    #: The column of "row_names", "labels", "groups" and "batch", where there is one.
    annotations: dict[str, int] = field(default_factory=dict)
    #: Columns that were taken for text from their first cells alone. The rest of them must bear that out.
    presumed_text: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Columns:
    """Finds a column by its name, its number from 1, "first" or "last"."""

    def __init__(self, names: Sequence[str] | None, width: int, source: object, word: str = "column") -> None:
        self.names, self.width, self.source, self.word = names, width, source, word

    def find_all(self, wanted: str) -> list[int]:
        names = self.names or []
        if found := [column for column, name in enumerate(names) if name == wanted]:
            return found
        if found := [column for column, name in enumerate(names) if name.casefold() == wanted.strip().casefold()]:
            return found
        number = {"first": 1, "last": self.width}.get(wanted, int(wanted) if wanted.isdecimal() else 0)
        return [number - 1] if 1 <= number <= self.width else []

    def find(self, wanted: str) -> int | None:
        found = self.find_all(wanted)
        if len(found) > 1:
            numbers = ", ".join(str(column + 1) for column in found[:5])
            raise InputError(f"{self.source} has several {self.word}s called {wanted!r}. Give a number: {numbers}.")
        return found[0] if found else None

    def find_listed(self, wanted: Iterable[str], flag: str) -> set[int]:
        """Each entry is a column, or several with commas between them."""
        columns = set()
        for entry in wanted:
            for name in [entry] if self.find_all(entry) else entry.split(","):
                if not (found := self.find_all(name)):
                    raise self.unknown(name, flag)
                columns.update(found)
        return columns

    def unknown(self, wanted: str, flag: str) -> InputError:
        kinds = f"{self.word} or file" if flag in SAMPLE_VALUES else self.word
        advice = suggestion(wanted, self.names) if self.names else f"Give first, last or a number up to {self.width}."
        return InputError(f"--{flag} {wanted}: there is no such {kinds} for {self.source}. {advice}")

    def title(self, columns: Iterable[int]) -> str:
        columns = sorted(columns)
        word = self.word + "s" * (len(columns) > 1)
        if self.names and all(self.names[column] for column in columns):
            return f"{word} {listed((self.names[column] for column in columns), 8)}"
        return f"{word} {listed((column + 1 for column in columns), 8)}".replace("'", "")


def assign_roles(
    columns: Columns,
    text_columns: Collection[int],
    first_cells: Callable[[int], list[str]],
    options: ReadOptions,
    is_elsewhere: Callable[[str], bool],
    model_columns: Collection[str] = (),
    has_names: bool = False,
) -> Roles:
    """Follow the options, then the header, then the cells. `is_elsewhere` knows the files and sheets of labels."""
    roles = Roles()
    for role, flag in FLAGS.items():
        if (wanted := getattr(options, flag)) is not None:
            if (column := columns.find(wanted)) is not None:
                roles.annotations[role] = column
            elif role == "row_names" or not is_elsewhere(wanted):
                raise columns.unknown(wanted, flag)
    ignored = columns.find_listed(options.ignore, "ignore")
    taken = ignored | set(roles.annotations.values())
    kept, fitted = columns.find_listed(options.keep, "keep"), set(model_columns)
    free = {
        column: name
        for column, name in enumerate(columns.names or [])
        if column not in taken and column not in kept and name not in fitted
    }

    labels = [column for column, name in free.items() if is_label_name(name)]
    ids = [column for column, name in free.items() if is_row_name(name, column)]
    others = {
        role: [column for column, name in free.items() if name.lower() == heading]
        for role, heading in {"groups": HEADINGS["groups"], "batch": HEADINGS["batch"], "": "group"}.items()
    }
    for role, found in {"labels": labels, **others}.items():
        if role and len(found) == 1 and getattr(options, role) is None:
            roles.annotations[role] = found[0]
    suspect = {*labels, *ids}.union(*others.values())
    unnamed = {column for column, name in free.items() if not name and not any(first_cells(column))}
    text = {*text_columns, *unnamed} - taken - kept - (suspect - unnamed)
    text = {
        column for column in text if column < columns.width and not (columns.names and columns.names[column] in fitted)
    }
    if 0 not in taken | kept | suspect and (not columns.names or 0 in free) and _are_codes(first_cells(0)):
        ids.append(0)

    if options.names is None and not has_names:
        distinct = {column: len(set(first_cells(column)) - {""}) for column in [*ids, *sorted(text)]}
        fit = [column for column, n in distinct.items() if 2 * n > len(first_cells(column)) or (n and column in ids)]
        if fit:  # pandas' index gives way to a column of real names
            roles.annotations["row_names"] = max(fit, key=lambda c: (distinct[c], _is_id(free.get(c, "")) is not None))

    used = set(roles.annotations.values())
    suspect = (suspect | set(ids)) - used - unnamed
    roles.presumed_text = sorted(text)
    not_features = taken | used | suspect | text
    roles.features = [column for column in range(columns.width) if column not in not_features]
    roles.notes = [
        f"{role.removeprefix('row_')} from {columns.title([column])}" for role, column in roles.annotations.items()
    ]
    for left_out, reason in [
        (ignored, ""),
        (text - used - unnamed, " (text)"),
        (suspect, " (may give the answer away; see --labels and --keep)"),
    ]:
        if left_out:
            roles.notes.append(f"left out {columns.title(left_out)}{reason}")
    if not roles.features:
        raise InputError(f"{columns.source} has no {columns.word} of numbers to use: {'; '.join(roles.notes)}.")
    if roles.features[0] == 0 and 0 not in kept and _counts_rows(first_cells(0)):
        roles.notes.append(f"{columns.title([0])} is a feature but seems to count the samples (see --names)")
    return roles


def _are_codes(cells: Sequence[str]) -> bool:
    """Like 007: digits that are not a quantity."""
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) and any(c[0] == "0" != c for c in cells)


def _counts_rows(cells: Sequence[str]) -> bool:
    return len(cells) > 4 and cells[0].isdecimal() and cells == [str(int(cells[0]) + i) for i in range(len(cells))]
