"""The outputs that `embed`, `train` and `transform` share."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import read_options
from featurenet_dist.cli.options import print_result
from featurenet_dist.progress import log

if TYPE_CHECKING:
    import numpy as np

    from featurenet_dist.io import Dataset

OUTPUT_HELP = "the features: .csv, .tsv, .parquet, .npy, .zarr, .h5ad, or word2vec text"


def inputs_of(args: argparse.Namespace) -> list[str | None]:
    """Whatever the command reads, which no output may replace."""
    return [getattr(args, name, None) for name in ("data", "labels", "groups", "batch", "config", "run")]


def source_of(args: argparse.Namespace) -> dict[str, Any]:
    """How to read the data again, from any folder."""

    def anchored(value: Any) -> Any:
        return str(Path(value).resolve()) if isinstance(value, str) and Path(value).exists() else value

    options = asdict(read_options(args))
    files = {name: anchored(options[name]) for name in ("labels", "groups", "batch")}
    return {"path": anchored(args.data), "options": options | files}


def tell_notes(record: dict[str, Any]) -> None:
    for note in record["notes"]:
        log.warning("%s", note)


def export(
    args: argparse.Namespace, features: "np.ndarray", data: "Dataset", supervised: bool, details: dict[str, Any]
) -> None:
    """Write the features if there is an output file, and print what was made."""
    from featurenet_dist.io import write_features

    if args.output:
        write_features(args.output, features, data, supervised)
    n, d = features.shape
    result = {"n_samples": n, "n_components": d, "output": args.output, "supervised": supervised} | details
    places = [place for place in (args.output, details.get("run"), details.get("report")) if place]
    print_result(args, result, f"{n} samples × {d} {'supervised ' * supervised}features: {', '.join(places)}")
