"""Text formats that frame a table of genes × samples: featureCounts, GCT, and GEO's series matrix and SOFT."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import MISSING, as_text
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS, Dataset, ReadOptions
from featurenet_dist.io.delimited import TextGrid
from featurenet_dist.io.label_files import read_cls
from featurenet_dist.io.layout import declared_layout
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import HEADINGS
from featurenet_dist.io.source import Source
from featurenet_dist.io.stream import Stream
from featurenet_dist.io.transposed import read_columns

#: What a file says about its samples: under each heading, a cell for each sample.
Fields = dict[str, list[str]]

USUAL_FIELDS = {"labels": ["label", "class"], "batch": [HEADINGS["batch"]]}

_counts_header = re.compile(r'^"?Geneid"?([\t,;])"?Chr\W+Start\W+End\W+Strand\W+Length\W', re.MULTILINE)
_geo_line = re.compile(r'\n"?[!^][^\n]*')


def find_reader(start: str) -> Callable[[Request], Dataset] | None:
    """The reader for a file that starts so, if it is in one of these formats."""
    start = start.lstrip().lstrip('"')
    if re.match(r'#1\.[23]["\s,;]*\n"?\d+', start):
        return read_gct
    if start.startswith(("!Series_", "!Sample_")):
        return read_series_matrix
    if re.match(r"\^(DATABASE|DATASET|SERIES|PLATFORM|SAMPLE) *=", start):
        return read_soft
    return read_featurecounts if _counts_header.search(start) else None


def read_featurecounts(request: Request) -> Dataset:
    line, header = next((line, text) for line, text in request.source().lines() if _counts_header.match(text))
    separator = _separator_of(header)
    names = _split(header, separator)
    grid = TextGrid(request.source(), separator, first_line=line + 1)
    return _read_framed(grid, names, range(6), {}, request, "featureCounts")


def read_gct(request: Request) -> Dataset:
    lines = request.source().lines()
    (_, version), (_, sizes), (line, header) = islice(lines, 3)
    n_features, n_samples, *extra = map(int, re.findall(r"\d+", sizes))
    n_row_fields, n_sample_fields = extra if "1.3" in version else (1, 0)
    separator, start = _separator_of(header), 1 + n_row_fields
    names = _split(header, separator)
    fields = {}
    for number, text in islice(lines, n_sample_fields):
        line = number
        cells = _split(text, separator, len(names))
        fields[cells[0]] = cells[start:]
    grid = TextGrid(request.source(), separator, first_line=line + 1)
    dataset = _read_framed(grid, names, range(start), fields, request, "GCT")
    is_whole = not any(note.startswith("left out row") or " from row " in note for note in dataset.notes)
    if len(names) - start != n_samples or (is_whole and dataset.X.shape[1] != n_features):
        raise InputError(
            f"{request.path} declares {n_features} rows and {n_samples} samples, but holds {dataset.X.shape[1]} and "
            f"{len(names) - start}. Fetch it again, or correct its second line."
        )
    twin = request.path.with_name(re.sub(r"(?i)\.gct.*", ".cls", request.path.name))
    if request.options.labels is None and dataset.labels is None and twin != request.path and twin.is_file():
        classes = read_cls(Source(twin, request.options.encoding))
        if classes.columns[0][0] == "class" and len(dataset.X) == n_samples:
            dataset.labels = classes.values_for(dataset, n_samples, "labels")
            dataset.companions.append(str(twin))
    return dataset


def read_series_matrix(request: Request) -> Dataset:
    lines, about = request.source().lines(), []
    for _, text in lines:
        if text.lstrip('"').startswith("!series_matrix_table_begin"):
            break
        if text.lstrip('"').startswith("!Sample_"):
            about.append(text)
    line, header = next(lines, (0, ""))
    if "ID_REF" not in header or next(lines, (0, "!"))[1].lstrip('"').startswith("!"):
        raise _no_values(request)
    separator = _separator_of(header)
    names = _split(header, separator)
    rows = [_split(text, separator, len(names)) for text in about]
    fields = _sample_fields([[(row[0], row[sample]) for row in rows] for sample in range(1, len(names))])
    return _read_geo_table(names, line, separator, [0], fields, request, "GEO series matrix")


def read_soft(request: Request) -> Dataset:
    """A data set (GDS) has one table, and subsets that classify its samples. A series has a table for each sample."""
    lines, subsets = request.source().lines(), [{"": ""}]
    for _, text in lines:
        key, _, value = (part.strip() for part in text.partition("="))
        if key.upper() in ("^SERIES", "^PLATFORM", "^SAMPLE"):
            return _read_family(request)
        if key == "!dataset_table_begin":
            break
        if key == "^SUBSET":
            subsets.append({})
        subsets[-1][key] = value
    else:
        raise _no_values(request)
    line, header = next(lines)
    names = _split(header, "\t")
    samples = [name for name in names if re.fullmatch(r"GSM\d+", name)] or names[2:]
    classes: dict[str, dict[str, str]] = {}
    for subset in subsets[1:]:
        members = dict.fromkeys(re.split(r"\s*,\s*", subset["!subset_sample_id"]), subset["!subset_description"])
        classes.setdefault(subset["!subset_type"], {}).update(members)
    fields = {kind: [class_of.get(sample, "") for sample in samples] for kind, class_of in classes.items()}
    declared = [column for column, name in enumerate(names) if name not in samples]
    return _read_geo_table(names, line, "\t", declared, fields, request, "GEO data set")


def _read_geo_table(
    names: list[str], line: int, separator: str, declared: list[int], fields: Fields, request: Request, kind: str
) -> Dataset:
    ends = []

    def without_end(chunk: str) -> str:
        if "_table_end" not in chunk:
            return chunk
        ends.append(True)
        return _geo_line.sub("\n", "\n" + chunk)[1:]

    grid = TextGrid(request.source(), separator, first_line=line + 1, tidy=without_end)
    dataset = _read_framed(grid, names, declared, fields, request, kind)
    if not ends:
        raise InputError(f"{request.path} stops before the line that ends its table. Fetch it again.")
    return dataset


def _read_framed(
    grid: TextGrid, names: list[str], declared: Iterable[int], fields: Fields, request: Request, kind: str
) -> Dataset:
    """The `declared` columns describe the features, and the others are samples."""
    layout = declared_layout(grid, names, set(declared), request.options)
    layout.is_framed = True
    known = Columns(list(fields), 0, grid.name)
    asked = {flag: wanted for flag in FLAGS.values() if (wanted := getattr(request.options, flag)) is not None}
    is_elsewhere = {flag: request.label_files.has(wanted) for flag, wanted in asked.items()}
    of_fields = {
        flag: wanted for flag, wanted in asked.items() if known.named(wanted) or (fields and not is_elsewhere[flag])
    }
    dataset = read_columns(grid, layout, request.with_options(**dict.fromkeys(of_fields)))
    dataset.notes.insert(0, kind)
    place_of = {name: place for place, name in enumerate(n for c, n in enumerate(names) if c not in layout.declared)}
    chosen = [place_of[name] for name in dataset.row_names or ()] if len(dataset.X) < len(place_of) else None
    values = {heading: cells if chosen is None else [cells[i] for i in chosen] for heading, cells in fields.items()}
    others = {flag: wanted for flag, wanted in asked.items() if is_elsewhere[flag]}
    _take_fields(dataset, values, replace(request, options=ReadOptions(**others | of_fields)))
    return dataset


def _take_fields(dataset: Dataset, fields: Fields, request: Request) -> None:
    request.take_fields(dataset, fields, fields.__getitem__, USUAL_FIELDS)
    dataset.add_to_sheet(fields)


def _sample_fields(samples: Sequence[Sequence[tuple[str, str]]]) -> Fields:
    """From each sample's attributes. Its characteristics are `tag: value`, and need not come in one order."""
    fields: Fields = {}
    for place, attributes in enumerate(samples):
        for key, value in attributes:
            heading = key.removeprefix("!Sample_").removesuffix("_ch1")
            if heading.startswith("characteristics") and ":" in value:
                tag, _, value = (part.strip() for part in value.partition(":"))
                heading = tag + heading.removeprefix("characteristics")
            if value:
                cells = fields.setdefault(heading, [""] * len(samples))
                cells[place] = f"{cells[place]}; {value}" if cells[place] else value
    return fields


def _read_family(request: Request) -> Dataset:
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    syntax = arrow_csv.ParseOptions(delimiter="\t", quote_char=False)
    types = {"ID_REF": pa.string(), "VALUE": pa.float64()}
    conversion = arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=list(MISSING))
    samples = _family_samples(request.source())
    names: list[str] = []
    attributes: list[list[tuple[str, str]]] = []
    probes = None

    def rows() -> Iterator[np.ndarray]:
        nonlocal probes
        for name, about, text in samples:
            table = arrow_csv.read_csv(pa.py_buffer(text.encode()), None, syntax, conversion)
            ids, values = table["ID_REF"].combine_chunks(), table["VALUE"]
            probes = ids if probes is None else probes
            if not ids.equals(probes):
                if 2 * compute.sum(compute.is_in(ids, probes)).as_py() < len(ids):
                    raise InputError(
                        f"In {request.path}, {name} has other probes than {names[0]}. "
                        "Fetch the series matrix of one platform instead."
                    )
                values = values.take(compute.index_in(probes, ids))
            names.append(name)
            attributes.append(about)
            yield values.to_numpy()[None]

    X = Stream(rows(), 0).stack(request.path)
    if probes is None:
        raise _no_values(request)
    dataset = Dataset(X, names, probes.to_pylist(), notes=["GEO series"], transposed=True)
    _take_fields(dataset, _sample_fields(attributes), request)
    return dataset


def _family_samples(source: Source) -> Iterator[tuple[str, list[tuple[str, str]], str]]:
    """The accession, attributes and table of each sample that has a table."""
    name = ""
    attributes: list[tuple[str, str]] = []
    table: list[str] | None = None
    for chunk in source.chunks(2**22):
        chunk, position = "\n" + chunk, 0
        for line in _geo_line.finditer(chunk):
            if table is not None:
                table.append(chunk[position : line.start()])
            position = line.end()
            key, _, value = (part.strip() for part in line[0].partition("="))
            if key.startswith("^"):
                name, attributes = value, []
            elif key.lower() == "!sample_table_begin":
                table = []
            elif key.lower() == "!sample_table_end" and table is not None:
                yield name, attributes, "".join(table)
                table = None
            elif key.startswith("!Sample_"):
                attributes.append((key, value))
        if table is not None:
            table.append(chunk[position:])
    if table is not None:
        raise InputError(f"{source.path} stops inside the table of {name}. Fetch it again.")


def _no_values(request: Request) -> InputError:
    return InputError(
        f"{request.path} describes its samples but holds no values. For sequencing studies, GEO keeps the counts in "
        "the supplementary files of the series: give one of those."
    )


def _separator_of(header: str) -> str:
    """These formats use tabs, unless a spreadsheet has saved them."""
    return "\t" if "\t" in header else max(",;", key=header.count)


def _split(line: str, separator: str, width: int | None = None) -> list[str]:
    """A header without the separators after it, or another line with as many cells as the header."""
    cells = list(map(as_text, next(csv.reader([line.rstrip(separator + " ")], delimiter=separator))))
    return cells if width is None else [*cells, *[""] * width][:width]
