"""Write one HTML file that shows a finished run: a map of the rows, the graph's structure, and scores beside PCA's.

The file works offline. Names, labels and batches come from the run; the data is read again for PCA's score.

examples:
  featurenet report run.zarr -o report.html
  featurenet report run.zarr -o report.html --data moved/expression.csv --batch plate
  featurenet report run.zarr -o report.html --search search
"""

import argparse
from pathlib import Path
from typing import Any

from featurenet_dist.cli.data_options import add_data_options
from featurenet_dist.cli.exports import check_beside_model, inputs_of
from featurenet_dist.cli.options import add_cores_and_memory, add_force, given_settings, print_result
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.progress import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.zarr", help="a finished run, made with --run")
    parser.add_argument("-o", "--output", metavar="FILE.html", required=True, help="the report to write")
    parser.add_argument("--data", metavar="FILE", help="the run's data (default: the file that the run was made from)")
    parser.add_argument("--search", metavar="DIR", help="a folder from `featurenet tune`, for its heat map")
    add_force(parser)
    add_data_options(parser)
    add_cores_and_memory(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.cli.run_data import read_run_data
    from featurenet_dist.io.outputs import check_report
    from featurenet_dist.report import write_report
    from featurenet_dist.store.run import read_run

    stored = read_run(args.run)
    if (record := stored.record("train")) is None:
        raise StoreError(f"{args.run} has no features yet. Finish it with `featurenet embed` or `featurenet train`.")
    path = args.data or (record["source"] or {}).get("path")
    check_beside_model(args.output, stored, args)
    check_report(args.output, inputs_of(args), args.force)
    trials = _read_trials(Path(args.search) / "trials.csv") if args.search else None
    features = stored.read_features()
    data, rows = read_run_data(stored, len(features), args)

    from_supervised = data is not None and data.supervised  # refitting on these would not unsee the labels
    summary = write_report(
        args.output,
        features=features,
        graph=stored.read_graph(),
        settings=record["given"] | given_settings(args),
        chosen=record["settings"],
        X=None if data is None or from_supervised else data.X,
        supervised=record["supervised"] or from_supervised,
        batch_removed=record.get("joins_batches", False),
        column_names=None if data is None else data.column_names,
        trials=trials,
        title=Path(path or args.run).name,
        force=args.force,
        **rows,
    )
    for note in summary["notes"]:
        log.warning("%s", note)
    scores = [f"{method} {_figure(score)}" for method, score in summary["scores"].items()]
    if args.search and scores:
        scores.append("Settings that a search chose on these labels score a little high. Publish its estimate.")
    print_result(
        args, {"report": args.output, **summary}, "\n".join([summary["conclusion"], *scores, f"Wrote {args.output}"])
    )


def _figure(score: dict[str, Any]) -> str:
    if "r2" in score:
        return f"r2  {score['r2']:.3f}"
    beside = f"the majority class gives {score['majority_rate']:.3f}"
    if score["unseen_batches"]:
        beside += f"; on unseen batches {score['unseen_batches']['f1_micro']:.3f}"
    return f"f1_micro  {score['f1_micro']:.3f}  ({beside})"


def _read_trials(path: Path) -> Any:
    import pandas as pd

    from featurenet_dist.search.heat_map import figure_of

    try:
        return pd.read_csv(path, usecols=["k", "tau", figure_of(pd.read_csv(path, nrows=0))], dtype=float)
    except (ValueError, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}. Give --search a folder from `featurenet tune`.") from error
