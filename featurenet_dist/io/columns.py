"""Find the columns that a flag names."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.cells import listed
from featurenet_dist.io.dataset import SAMPLE_VALUES


class Columns:
    """Finds a column by its name, its number from 1, "first" or "last", and several by a pattern with * or ?."""

    def __init__(self, names: Sequence[str] | None, width: int, source: object, word: str = "column") -> None:
        self.names, self.width, self.source, self.word = names, width, source, word

    @cached_property
    def _folded(self) -> list[str]:
        return [name.casefold() for name in self.names or ()]

    def named(self, wanted: str) -> list[int]:
        if found := [column for column, name in enumerate(self.names or ()) if name == wanted]:
            return found
        folded = wanted.strip().casefold()
        return [column for column, name in enumerate(self._folded) if name == folded]

    def matching(self, pattern: str) -> list[int]:
        if found := self.named(pattern):
            return found
        if "*" not in pattern and "?" not in pattern:
            return []
        # Not fnmatch, as brackets are common in headings: "Mol. weight [kDa]".
        expression = re.escape(pattern.strip().casefold()).replace(r"\*", ".*").replace(r"\?", ".")
        matches = re.compile(expression, re.DOTALL).fullmatch
        return [column for column, name in enumerate(self._folded) if matches(name)]

    def find_all(self, wanted: str) -> list[int]:
        if found := self.named(wanted):
            return found
        number = {"first": 1, "last": self.width}.get(wanted, int(wanted) if wanted.isdecimal() else 0)
        return [number - 1] if 1 <= number <= self.width else []

    def find(self, wanted: str) -> int | None:
        found = self.find_all(wanted)
        if len(found) > 1:
            numbers = ", ".join(str(column + 1) for column in found[:5])
            raise InputError(f"{self.source} has several {self.word}s called {wanted!r}. Give a number: {numbers}.")
        return found[0] if found else None

    def entries(self, wanted: Iterable[str]) -> list[str]:
        """A flag's value may list several columns, with commas between them."""
        return [name for entry in wanted for name in ([entry] if self.named(entry) else entry.split(","))]

    def find_listed(self, wanted: Iterable[str], flag: str) -> set[int]:
        columns = set()
        for name in self.entries(wanted):
            if not (found := self.find_all(name) or self.matching(name)):
                raise self.unknown(name, flag)
            columns.update(found)
        return columns

    def not_chosen(self, patterns: Sequence[str]) -> set[int]:
        """Those that `--columns` passes over."""
        return set(range(self.width)) - self.find_listed(patterns, "columns") if patterns else set()

    def unknown(self, wanted: str, flag: str) -> InputError:
        kinds = f"{self.word} or file" if flag in SAMPLE_VALUES else self.word
        advice = suggestion(wanted, self.names) if self.names else f"Give first, last or a number up to {self.width}."
        return InputError(f"--{flag} {wanted}: there is no such {kinds} for {self.source}. {advice}")

    def title(self, columns: Iterable[int]) -> str:
        columns = sorted(columns)
        word = self.word + "s" * (len(columns) > 1)
        if self.names and all(self.names[column] for column in columns):
            return f"{word} {listed(dict.fromkeys(self.names[column] for column in columns))}"
        return f"{word} {listed(column + 1 for column in columns)}".replace("'", "")

    def left_out(self, by_reason: dict[str, set[int]]) -> list[str]:
        """A note for each reason that applies."""
        return [f"left out {self.title(columns)} ({reason})" for reason, columns in by_reason.items() if columns]
