"""What exports carry beside their numbers, so that they read back whole, and safely in a spreadsheet."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_values
from featurenet_dist.io.dataset import SAMPLE_VALUES, Dataset, ReadOptions
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.long_columns import ROWS_PER_READ
from featurenet_dist.tasks import spans

RECORD_VERSION = 1
_PLAIN, _SUPERVISED = "feature_", "supervised_feature_"
#: How `SupervisedFeatureNet` names the columns of a data frame.
_FROM_ESTIMATOR = "supervisedfeaturenet"
_could_run = re.compile(r"'*\s*[=+\-@]").match
_is_number = re.compile(r"-\d+(\.\d+)?").fullmatch


def feature_names(count: int, supervised: bool) -> list[str]:
    """The names carry the supervised mark, so it survives a trip through a spreadsheet or a data frame."""
    return [f"{_SUPERVISED if supervised else _PLAIN}{number}" for number in range(count)]


def is_export(column_names: Sequence[str] | None) -> bool:
    return column_names is not None and all(name.startswith((_PLAIN, _SUPERVISED)) for name in column_names)


def is_supervised(column_names: Sequence[str] | None) -> bool:
    return column_names is not None and any(name.startswith((_SUPERVISED, _FROM_ESTIMATOR)) for name in column_names)


def annotations_of(export: Dataset) -> dict[str, Any]:
    """The names and labels that there are, by their headings in a table."""
    return {heading: values for role, heading in HEADINGS.items() if (values := getattr(export, role)) is not None}


def as_record(export: Dataset) -> dict[str, Any]:
    """Names and labels as JSON, for formats that have no place for them."""
    return {"featurenet": RECORD_VERSION} | {role: plain_list(values) for role, values in _recorded(export).items()}


def record_text(export: Dataset) -> Iterator[str]:
    """The JSON text of `as_record`, a few rows at a time."""
    yield f'{{"featurenet": {RECORD_VERSION}'
    for role, values in _recorded(export).items():
        yield f', "{role}": ['
        for start, stop in spans(len(values), ROWS_PER_READ):
            yield (", " if start else "") + json.dumps(plain_list(values[start:stop]))[1:-1]
        yield "]"
    yield "}"


def _recorded(export: Dataset) -> dict[str, Any]:
    roles = ("row_names", "column_names", *SAMPLE_VALUES)
    return {role: values for role in roles if (values := getattr(export, role)) is not None}


def plain_list(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":  # JSON has no NaN
        return np.where(np.isnan(values), np.array(None), values).tolist()
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def restore(dataset: Dataset, record: dict[str, Any], options: ReadOptions) -> None:
    if record.get("featurenet") != RECORD_VERSION:
        raise InputError(f"These features have format {record.get('featurenet')}, not {RECORD_VERSION}. Upgrade.")
    dataset.row_names, dataset.column_names = record.get("row_names"), record["column_names"]
    for role in SAMPLE_VALUES:
        if role in record and getattr(options, role) in (None, HEADINGS[role]):
            setattr(dataset, role, as_values(role, record[role]))


def escape(text: str) -> str:
    """Spreadsheets run a cell that starts with = + - or @, even in quotes, but not after an apostrophe."""
    return f"'{text}" if _could_run(text) and not _is_number(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _could_run(text) else text
