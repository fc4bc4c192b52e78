"""What every format's reader is given."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.cells import as_values
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS, Dataset, ReadOptions
from featurenet_dist.io.label_files import LabelFiles, file_of
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.sample_sheet import SampleSheet
from featurenet_dist.io.source import Source
from featurenet_dist.io.stream import width


@dataclass
class Request:
    location: str
    options: ReadOptions
    #: A fitted model's column names or vocabulary.
    columns: Sequence[str] | None
    #: Whether the blocks are passed on as they come, so that the whole need not fit in memory.
    streamed: bool
    label_files: LabelFiles
    #: Whether a large matrix may stay in its file, as `Rows`.
    lazy: bool = False

    @property
    def is_brief(self) -> bool:
        """Whether very many rows may also leave their names there, and the columns that have no role.

        Joining a sample sheet needs both.
        """
        return self.lazy and not any(map(file_of, self.options.sample_values()))

    @property
    def path(self) -> Path:
        return Path(self.location)

    def source(self) -> Source:
        return Source(self.path, self.options.encoding, self.streamed)

    def with_options(self, **changes: Any) -> "Request":
        return replace(self, options=replace(self.options, **changes))

    def sample_sheets(self, columns: Columns) -> list[SampleSheet]:
        """The sheets that the options name. One of the data's own `columns` goes before a file of that name."""
        elsewhere = [wanted for wanted in self.options.sample_values() if not columns.find_all(wanted)]
        return [self.label_files.open(wanted) for wanted in elsewhere if self.label_files.has(wanted)]

    def choose_matrix(self, found: Collection[str], usual: Sequence[str] = ()) -> str:
        """The array that `--matrix` names, or one with a usual name, or the only one."""
        if (wanted := self.options.matrix) is not None:
            if wanted not in found:
                raise InputError(f"--matrix {wanted}: {self.location} has no such matrix. {suggestion(wanted, found)}")
            return wanted
        if likely := [name for name in usual if name in found] or list(found)[: len(found) == 1]:
            return likely[0]
        if not found:
            raise InputError(f"{self.location} holds no 2-D matrix of numbers.")
        raise InputError(f"{self.location} holds several matrices. Choose one with --matrix: {', '.join(found)}.")

    def take_fields(
        self, dataset: Dataset, fields: Collection[str], get: Callable[[str], Any], usual: Mapping[str, Sequence[str]]
    ) -> None:
        """Set names and labels from the file's own `fields`: those that the options name, or else the `usual` ones."""
        columns = Columns(dataset.column_names, width(dataset.X), self.location)
        for role, flag in FLAGS.items():
            wanted = getattr(self.options, flag)
            if wanted is None:
                wanted = next((name for name in usual.get(role, ()) if name in fields), None)
                if role == "labels" and wanted == self.options.target:
                    continue
            if wanted == HEADINGS[role] and wanted not in fields and getattr(dataset, role) is not None:
                continue  # an export's own, called as in a table
            if wanted is not None and wanted not in fields:
                wanted = next((name for name in fields if name.casefold() == wanted.casefold()), wanted)
            if wanted in fields:
                setattr(dataset, role, as_values(role, get(wanted)))
                dataset.notes.append(f"{flag} from {wanted!r}")
            elif wanted is not None and not (self.label_files.has(wanted) or columns.find_all(wanted)):
                advice = suggestion(wanted, fields) if fields else "Give a file, or a column's number."
                raise InputError(f"--{flag} {wanted}: {self.location} has no such field, nor is it a file. {advice}")
