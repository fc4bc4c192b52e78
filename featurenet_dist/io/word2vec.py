"""word2vec's text format. It has no place for labels, or for a name with a space, so a JSON file beside it has."""

import re
from pathlib import Path

import numpy as np

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.limits import check_bytes, check_shape
from featurenet_dist.io.marks import as_record, restore
from featurenet_dist.io.outputs import companion_of, read_companion, write_companion
from featurenet_dist.io.request import Request
from featurenet_dist.io.text_output import matrix_lines
from featurenet_dist.progress import log

WORD2VEC = (".emb", ".w2v", ".vec")


def write_word2vec(path: Path, export: Dataset) -> None:
    n_rows, n_columns = export.X.shape
    keys = [re.sub(r"\s", "_", name) for name in export.row_names or ()]
    if len(set(keys) - {""}) < n_rows:  # gensim keeps only the first of equal keys
        keys = [f"{key}#{row}" for row, key in enumerate(keys)] or list(map(str, range(n_rows)))
    with replacing(path) as temporary:
        with temporary.open("wb") as file:
            file.write(f"{n_rows} {n_columns}\n".encode())
            file.writelines(matrix_lines(export.X, " ", [f"{key} " for key in keys]))
        write_companion(path, temporary, as_record(export))


def read_word2vec(request: Request) -> Dataset:
    lines = (line for chunk in request.source().chunks(2**22) for line in chunk.split("\n") if line.strip())
    shape = tuple(map(int, next(lines, "").split()))
    check_shape(shape, request.path)
    check_bytes(40 * shape[0] * shape[1], request.path)
    keys, _, rows = zip(*(line.partition(" ") for line in lines), strict=True)
    dataset = Dataset(np.loadtxt(rows, np.float32, ndmin=2, comments=None), list(keys))
    if dataset.X.shape != shape:
        raise InputError(f"{request.path} declares the shape {shape} but holds {dataset.X.shape}. Write it again.")
    if record := read_companion(request.path):
        restore(dataset, record, request.options)
    elif companion_of(request.path).is_file():
        log.warning("Left out %s, which was written for other vectors.", companion_of(request.path))
    request.take_fields(dataset, (), str, {})
    return dataset
