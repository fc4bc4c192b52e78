"""What one cell of a table means: a number, a gap or a word."""

import datetime
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.long_columns import are_many, distinct, expand, factorize

#: Gaps in a column of numbers. In a column of names they are text like any other.
MISSING = frozenset(["", "?", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>"])
#: Gaps among labels, where "None" may well be a treatment.
NO_LABEL = MISSING - {"None"} | {"[Not Available]"}
_TRUTH = {"true": 1.0, "false": 0.0}

# Wider than what can be parsed: a column of "(1.5)" or "12%" must be an error, not a column of text that is left out.
looks_numeric = re.compile(
    r"[-+−(<>~$€£ ]*(?:[.,]?\d[\d.,'\s]*+(?:[ed][-+−]?\d+)?|inf|infinity|true|false)[-%)$€£ ]*", re.IGNORECASE
).fullmatch
is_whole = re.compile(r"[-+]?(?:(?:0|[1-9]\d{0,14})(?:\.0*|,0)?|\d(?:\.\d+)?[eE]\+(?:0\d|1[0-4]))").fullmatch
_may_be_thousands = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[.,]\d{3})+").fullmatch
_has_thousands = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,'\s]\d{3})+(?:\.\d*)?").fullmatch
_SWAP_MARKS = str.maketrans(",.", ".,")


def is_word(cell: str) -> bool:
    return cell not in MISSING and not looks_numeric(cell)


def as_text(cell: Any) -> str:
    """A cell as its user sees it. Spreadsheets store 7 as 7.0, and turn some gene names into dates."""
    if isinstance(cell, str):
        return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell.strip())
    if isinstance(cell, bytes):
        return as_text(cell.decode(errors="backslashreplace"))
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell)) if cell.is_integer() and abs(cell) < 1e16 else str(cell)
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


@dataclass(frozen=True)
class Notation:
    """How numbers are written. Thousands separators are accepted only when the user has named the decimal mark."""

    decimal: str = "."
    thousands: bool = False

    def number(self, cell: Any) -> float:
        """Raises ValueError for anything but a number or a gap."""
        if isinstance(cell, int | float):
            return float(cell)
        text = as_text(cell).replace("−", "-")
        if text in MISSING:
            return math.nan
        if self.decimal == "," and isinstance(cell, str):
            text = text.translate(_SWAP_MARKS)
        if self.thousands and _has_thousands(text):
            text = re.sub(r"[,'\s]", "", text)
        if "_" in text:  # Python would read 1_2 as 12
            raise ValueError(text)
        return _TRUTH[text.lower()] if text.lower() in _TRUTH else float(text)

    def numbers(self, cells: Sequence[Any]) -> np.ndarray:
        text = "".join([cell for cell in cells if type(cell) is str])
        if self.decimal == "." and "_" not in text:
            try:
                return np.array(cells, dtype=np.float64)
            except (ValueError, TypeError):
                pass
        return np.array([self.number(cell) for cell in cells], dtype=np.float64)


def find_notation(cells: Sequence[str], usual_decimal: str, source: object) -> Notation:
    """The decimal mark that some cells of numbers show."""
    text = "".join(cells)
    if "," not in text:
        return Notation("." if "." in text else usual_decimal)
    marked = [cell for cell in map(str.strip, cells) if ("," in cell or "." in cell) and looks_numeric(cell)]
    clear = [cell for cell in marked if not _may_be_thousands(cell)]
    if marked and not clear and usual_decimal == ".":
        raise unclear_mark(marked[0], source)
    with_comma = sum(cell.rfind(",") > cell.rfind(".") for cell in clear)
    return Notation(usual_decimal if not clear else "," if 2 * with_comma > len(clear) else ".")


def has_only_thousands_points(cells: Sequence[str]) -> bool:
    """Whether each point could separate thousands, as in 1.159, and no number of that size goes without."""
    if "." not in "".join(cells):
        return False
    return all(_may_be_thousands(cell) if "." in cell else len(cell) < 4 for cell in map(str.strip, cells))


def unclear_mark(cell: str, source: object) -> InputError:
    return InputError(
        f"{source} has numbers such as {cell!r}, where the mark may stand for decimals or for thousands. "
        "Name the decimal mark with --decimal , or --decimal ."
    )


def as_labels(values: Iterable[Any]) -> np.ndarray:
    """Labels, groups or batches as whole numbers if all are, else as text. A missing one is None."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iub":
        return values
    if isinstance(values, np.ndarray | list) and are_many(len(values)):
        found, codes = factorize(values)
        return expand(_labels_of(found), codes)
    return _labels_of(values.tolist() if isinstance(values, np.ndarray) else values)


def _labels_of(values: Iterable[Any]) -> np.ndarray:
    cells = [as_text(value) for value in values]
    present = set(cells) - NO_LABEL
    numbers = {cell: float(cell.replace(",", ".")) for cell in present if is_whole(cell)}
    meaning: dict[str, Any] = {cell: int(number) for cell, number in numbers.items() if number.is_integer()}
    if not meaning or len(meaning) < len(present - MISSING):  # 1 and 1.0 are one class among words too
        meaning = {cell: str(meaning.get(cell, cell)) for cell in present}
    labels = [meaning.get(cell) for cell in cells]
    # NumPy's strings all have the length of the longest.
    as_objects = None in labels or max(map(len, meaning), default=0) > 100
    return np.array(labels, dtype=object if as_objects else None)


def as_target(values: Iterable[Any], decimal: str | None = None) -> np.ndarray:
    """A continuous outcome as floats. A missing one is NaN."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and not np.isinf(values).any():
        return values.astype(np.float64)
    cells = [as_text(value) for value in (values.tolist() if isinstance(values, np.ndarray) else values)]
    if decimal and any("," in cell for cell in cells):
        notation = Notation(decimal, thousands=True)
    else:
        notation = find_notation(cells, ".", "The target")
    target = np.empty(len(cells))
    for row, cell in enumerate(cells):
        try:
            target[row] = math.nan if cell in NO_LABEL else notation.number(cell)
        except ValueError:
            target[row] = math.inf
        if math.isinf(target[row]):
            raise InputError(
                f"--target must be finite numbers, but sample {row + 1} has {cell[:60]!r}. "
                "Correct it, empty it to mark it as missing, or use --labels if these are classes."
            )
    return target


def as_annotation(values: Iterable[Any]) -> np.ndarray:
    """A column of a sample sheet: floats if it holds numbers with fractions, and otherwise as labels are held."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iubf":
        return values
    labels = as_labels(values)
    if labels.dtype.kind in "OU":
        words = [label for label in distinct(labels) if isinstance(label, str)]
        if all(map(looks_numeric, words)) and any("." in label or "," in label for label in words):
            with suppress(InputError):
                return as_target(labels)
    return labels


def as_values(role: str, values: Iterable[Any], decimal: str | None = None) -> Any:
    """Cells as the `Dataset` field called `role` holds them."""
    if role == "row_names":
        return [as_text(value) for value in (values.tolist() if isinstance(values, np.ndarray) else values)]
    return as_target(values, decimal) if role == "target" else as_labels(values)


def listed(names: Iterable[Any], most: int = 5) -> str:
    """The first few of some names, for a message."""
    names = list(names)
    shown = ", ".join(repr(str(name)[:60]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
