"""Single-cell matrices that hold antibodies, guides or peaks beside the genes."""

from collections import Counter
from collections.abc import Sequence

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.request import Request
from featurenet_dist.io.stream import keep_columns

GENES = "Gene Expression"
#: The types that Cell Ranger writes. In other files, the same column may hold anything.
KNOWN = {GENES, "Antibody Capture", "CRISPR Guide Capture", "Multiplexing Capture", "Antigen Capture", "Peaks"}


def keep_one_type(dataset: Dataset, types: Sequence[str], request: Request, wanted: str | None = None) -> None:
    """Keep the genes or the `wanted` type, and the types or features that `--keep` names."""
    counts = Counter(types)
    if not KNOWN & counts.keys() or request.columns is not None:  # a model knows which features it needs
        return
    if wanted is not None and wanted not in counts:
        raise InputError(f"--matrix {wanted}: there is no such type of feature. {suggestion(wanted, counts)}")
    if len(counts) == 1:
        return
    if wanted is None and GENES not in counts:
        raise InputError(f"The matrix holds several types of feature. Choose one with --matrix: {', '.join(counts)}.")
    kept = {column for column, kind in enumerate(types) if kind == (wanted or GENES)}
    for names in (types, dataset.column_names):
        columns = Columns(names, len(types), dataset.source)
        kept.update(column for entry in columns.entries(request.options.keep) for column in columns.matching(entry))
    for kind, count in (counts - Counter(types[column] for column in kept)).items():
        dataset.notes.append(f"left out {count} features of type {kind!r} (see --matrix and --keep)")
    keep_columns(dataset, sorted(kept))
