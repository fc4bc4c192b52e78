"""The outputs that `embed`, `train` and `transform` share."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import read_options
from featurenet_dist.cli.options import print_result
from featurenet_dist.errors import FeatureNetError, InputError
from featurenet_dist.progress import log

if TYPE_CHECKING:
    import numpy as np

    from featurenet_dist.io import Dataset
    from featurenet_dist.row_stream import RowStream
    from featurenet_dist.store.run import Run

OUTPUT_HELP = "the features: .csv, .tsv, .parquet, .npy, .zarr, .h5ad, or word2vec text; NAME.parquet/ is a folder"


def inputs_of(args: argparse.Namespace) -> list[str | None]:
    """Whatever the command reads, which no output may replace."""
    flags = ("data", "labels", "target", "groups", "batch", "config", "run", "test", "test_labels", "align_to")
    return [getattr(args, name, None) for name in flags]


def check_distinct(*outputs: str | None) -> None:
    paths = [Path(path).resolve() for path in outputs if path]
    if len(set(paths)) < len(paths):
        raise InputError("Two outputs have the same name. Give each its own.")


def check_beside_model(path: str, run: "Run", args: argparse.Namespace) -> None:
    """Refuse an output that would replace the data that a run was made from, even with --force."""
    from featurenet_dist.io import ReadOptions, check_destination, read
    from featurenet_dist.pipeline import same_data
    from featurenet_dist.pipeline.results import finished

    source = (run.record("train") or finished(run, "graph"))["source"] or {"path": None, "options": {}}
    sheets = [source["options"].get(name) for name in ("labels", "target", "groups", "batch")]
    check_destination(path, [str(run.location), source["path"], *sheets])
    if not (args.force and ("://" in path or Path(path).exists())):
        return
    # The data may have moved since, or have been fitted from Python, so its values are compared as well.
    options = {name: value for name, value in source["options"].items() if not _is_lost_file(value)}
    try:
        is_training_data = same_data(run, read(path, ReadOptions(**options), lazy=True).X)
    except (FeatureNetError, OSError):
        return
    if is_training_data:
        raise InputError(
            f"{path} holds the data that {run.location} was made from. Choose another name for the output."
        )


def _is_lost_file(option: Any) -> bool:
    return isinstance(option, str) and Path(option).is_absolute() and not Path(option).exists()


def source_of(args: argparse.Namespace) -> dict[str, Any]:
    """How to read the data again, from any folder."""

    def anchored(value: Any) -> Any:
        return str(Path(value).resolve()) if isinstance(value, str) and Path(value).exists() else value

    options = asdict(read_options(args))
    files = {name: anchored(options[name]) for name in ("labels", "target", "groups", "batch")}
    return {"path": anchored(args.data), "options": options | files}


def tell_notes(notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note)


def write_output(
    args: argparse.Namespace, features: "np.ndarray | RowStream", data: "Dataset", supervised: bool
) -> None:
    from featurenet_dist.io import write_features

    if args.output:
        write_features(args.output, features, data, supervised, force=args.force)


def summarise(
    args: argparse.Namespace,
    features: "np.ndarray | RowStream",
    data: "Dataset",
    supervised: bool,
    details: dict[str, Any],
) -> None:
    """Say what was written. What was read has been said, and the `details` are for --json."""
    n, d = features.shape
    result = {"n_samples": n, "n_components": d, "output": args.output, "supervised": supervised, "notes": data.notes}
    noun = "supervised features" if supervised else "features"
    place = args.output or details.get("run")
    written = [f"{n} samples × {d} {noun} to {place}"] if place else []
    if args.output and details.get("run"):
        written.append(f"the model to {details['run']}")
    written += [f"the {name} to {details[name]}" for name in ("edges", "report") if details.get(name)]
    print_result(args, result | details, f"Wrote {', '.join(written)}")
