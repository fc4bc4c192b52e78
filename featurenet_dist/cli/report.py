"""Write one HTML file that shows a finished run: a map of the rows, the graph's structure, and scores beside PCA's.

The file works offline. Names, labels and batches come from the run; the data is read again for PCA's score.

examples:
  featurenet report run.zarr -o report.html
  featurenet report run.zarr -o report.html --data moved/expression.csv --batch plate
  featurenet report run.zarr -o report.html --search search
"""

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import add_data_options, read_data, read_options
from featurenet_dist.cli.exports import check_beside_model, inputs_of
from featurenet_dist.cli.options import add_cores_and_memory, add_force, given_settings, print_result
from featurenet_dist.errors import FeatureNetError, InputError, StoreError
from featurenet_dist.progress import log

if TYPE_CHECKING:
    from featurenet_dist.io import Dataset, ReadOptions
    from featurenet_dist.store.run import Run

ANNOTATIONS = ("labels", "groups", "batch")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.zarr", help="a finished run, made with --run")
    parser.add_argument("-o", "--output", metavar="FILE.html", required=True, help="the report to write")
    parser.add_argument("--data", metavar="FILE", help="the run's data (default: the file that the run was made from)")
    parser.add_argument("--search", metavar="DIR", help="a folder from `featurenet tune`, for its heat map")
    add_force(parser)
    add_data_options(parser)
    add_cores_and_memory(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.io import Dataset, ReadOptions
    from featurenet_dist.io.outputs import check_report
    from featurenet_dist.report import write_report
    from featurenet_dist.store.run import read_run

    stored = read_run(args.run)
    if (record := stored.record("train")) is None:
        raise StoreError(f"{args.run} has no features yet. Finish it with `featurenet embed` or `featurenet train`.")
    source = record["source"] or {"path": None, "options": {}}
    path = args.data or source["path"]
    check_beside_model(args.output, stored, args)
    check_report(args.output, inputs_of(args), args.force)
    trials = _read_trials(Path(args.search) / "trials.csv") if args.search else None
    features, rows = stored.read_features(), stored.read_rows()

    flags = {name: value for name, value in asdict(read_options(args)).items() if value not in (None, ())}
    asked = {role: flags.pop(role) for role in ANNOTATIONS if role in flags}
    options = ReadOptions(**source["options"] | flags)
    data = _reread(path, options, stored, args) if path else None
    rows |= _read_annotations(asked, options, data, Dataset(features, rows["names"], source=args.run), args)
    sheet = (data.sheet if data is not None else {}) | rows.pop("sheet", {})
    from_supervised = data is not None and data.supervised  # refitting on these would not unsee the labels
    summary = write_report(
        args.output,
        features=features,
        graph=stored.read_graph(),
        settings=record["given"] | given_settings(args),
        chosen=record["settings"],
        X=None if data is None or from_supervised else data.X,
        supervised=record["supervised"] or from_supervised,
        sheet=sheet,
        column_names=None if data is None else data.column_names,
        trials=trials,
        title=Path(path or args.run).name,
        force=args.force,
        **rows,
    )
    for note in summary["notes"]:
        log.warning("%s", note)
    scores = [f"{method} f1_micro  {score['f1_micro']:.3f}" for method, score in summary["scores"].items()]
    if args.search and scores:
        scores.append("Settings that a search chose on these labels score a little high. Publish its estimate.")
    print_result(
        args, {"report": args.output, **summary}, "\n".join([summary["conclusion"], *scores, f"Wrote {args.output}"])
    )


def _reread(path: str, options: "ReadOptions", stored: "Run", args: argparse.Namespace) -> "Dataset | None":
    """The run's data. Unless the user named the file, the report goes on without it if it is gone or changed."""
    from featurenet_dist.pipeline import same_data

    try:
        data = read_data(path, args, options=options)
        if not same_data(stored, data.X):
            raise InputError(f"{path} is not the data that {stored.location} was made from. Give that with --data.")
    except (FeatureNetError, OSError) as error:
        if args.data:
            raise
        log.warning("Going on without the run's data. %s", error)
        return None
    return data


def _read_annotations(
    asked: dict[str, str], options: "ReadOptions", data: "Dataset | None", run_rows: "Dataset", args: argparse.Namespace
) -> dict[str, Any]:
    """The labels, groups or batch that flags name in place of the run's own."""
    from featurenet_dist.io.label_files import LabelFiles, file_of

    if not asked:
        return {}
    if data is not None:
        # Read apart from `data`, in which the run's own label column must stay out of the features.
        annotated = read_data(data.source, args, options=replace(options, **asked))  # type: ignore[arg-type]
        if annotated.X.shape[0] != data.X.shape[0]:
            raise InputError(f"These flags change the samples that {data.source} holds. Embed it again with them.")
        if seen := sorted(set(data.column_names or ()) - set(annotated.column_names or ())):
            raise InputError(
                f"The run used the column {seen[0]!r} as a feature, which would give the answer away. "
                "Embed the data again with these flags."
            )
        return {role: getattr(annotated, role) for role in (*asked, "sheet")}
    for role, wanted in asked.items():
        if not file_of(wanted):
            raise InputError(f"--{role} {wanted} is not a file. For a column, give the run's data with --data.")
    files, n = LabelFiles(options.encoding), len(run_rows.X)
    return {role: files.open(wanted, run_rows).values_for(run_rows, n, role) for role, wanted in asked.items()}


def _read_trials(path: Path) -> Any:
    import pandas as pd

    try:
        return pd.read_csv(path, usecols=["k", "tau", "f1_micro"], dtype=float)
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}. Give --search a folder from `featurenet tune`.") from error
