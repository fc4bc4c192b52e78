"""A folder of text files, with a subfolder for each class, as counts of words."""

from collections.abc import Iterator
from pathlib import Path

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import as_labels
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.limits import check_bytes
from featurenet_dist.io.request import Request
from featurenet_dist.io.source import COMPRESSIONS, decode
from featurenet_dist.io.stream import as_block

#: A folder of these is more likely the shards of a matrix.
DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".npz", ".mtx", ".svm", ".xlsx", ".h5ad", ".mat", *COMPRESSIONS)


def read_documents(request: Request) -> Dataset:
    from sklearn.feature_extraction.text import CountVectorizer

    folder = request.path
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = sorted(path for path in found if not any(part.startswith(".") for part in path.parts))
    in_classes = [path for path in visible if len(path.parts) > 1]
    paths = in_classes or visible
    if not paths:
        raise InputError(f"{folder} holds no documents. Put text files in it, in a subfolder for each class.")
    check_bytes(8 * sum((folder / path).stat().st_size for path in paths), folder)

    def texts() -> Iterator[str]:
        return (_read_text(folder / path, request.options.encoding) for path in paths)

    counter = CountVectorizer(vocabulary=request.columns and list(request.columns), dtype="int32")
    X = as_block(counter.fit_transform(texts()))
    X.sort_indices()
    dataset = Dataset(X, [path.as_posix() for path in paths], counter.get_feature_names_out().tolist())
    dataset.notes.append("documents as word counts")
    if in_classes and request.options.labels is None:
        dataset.labels = as_labels(path.parts[0] for path in paths)
        dataset.notes.append("labels from the subfolders")
    if len(paths) < len(visible):
        dataset.notes.append(f"left out {len(visible) - len(paths)} files that are in no subfolder")
    request.take_fields(dataset, (), str, {})
    return dataset


def _read_text(path: Path, encoding: str | None) -> str:
    text = "\0" if path.suffix.lower() in DATA_SUFFIXES else decode(path.read_bytes(), encoding)
    if text.count("\0") > len(text) // 1000 or text.startswith("%PDF"):
        raise InputError(
            f"{path} is not a plain text document, and a folder is read as documents. "
            "Move it away, or join shards of a matrix with `featurenet convert`."
        )
    return text
