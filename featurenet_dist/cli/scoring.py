"""The flags, checks and outputs that the commands which print a score share."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import read_data
from featurenet_dist.cli.exports import check_distinct, inputs_of
from featurenet_dist.cli.options import add_force
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log

if TYPE_CHECKING:
    from featurenet_dist.evaluation.design import Design
    from featurenet_dist.evaluation.predictions import Predictions
    from featurenet_dist.evaluation.results import BaseScore
    from featurenet_dist.io import Dataset
    from featurenet_dist.io.outputs import Kind

IN_GRAPH = {
    True: "The test rows were in the graph, without their labels.",
    False: "The test rows were not in the graph.",
}
#: On fewer rows than this, a column may equal the labels by chance. No more than the second are compared.
FEWEST_ROWS_COMPARED, MOST_ROWS_COMPARED = 30, 2000


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scoring").add_argument
    add("--C", type=float, nargs="+", metavar="X", help="inverse penalties to try (default: 0.01 0.1 … 10000)")
    add("--folds", type=int, default=10, metavar="N", help="folds of the cross-validation (default: 10)")
    add("--no-groups", action="store_true", help="split rows freely, even copies and those of one group or name")
    add("--test", metavar="FILE", help="a held-out cohort: fit on DATA alone, and score this once")
    add("--test-labels", metavar="COLUMN|FILE", help="the cohort's labels or target (default: as for DATA)")


def add_result_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("results").add_argument
    add("--predictions", metavar="FILE.csv", help="write each row's out-of-fold prediction")
    add("--plot", metavar="FILE.png", help="draw the confusion matrix, or predicted against measured values")
    add("--permutations", type=int, default=0, metavar="N", help="test the score against N shuffles of the labels")
    add_force(parser)


def read_scorable(args: argparse.Namespace) -> "Dataset":
    """The command's data, with either labels or a target."""
    if args.labels and args.target:
        raise InputError("One thing is predicted at a time. Leave out --labels or --target.")
    data = read_data(args.data, args)
    if args.labels:
        data.target = None
    require_scorable(data)
    if not args.keep:
        _refuse_label_as_feature(data)
    return data


def require_scorable(dataset: "Dataset", flag: str = "--labels") -> None:
    if dataset.labels is None and dataset.target is None:
        raise InputError(f"{dataset.source or 'The data'} has no labels. Name a column or a file with {flag}.")
    if dataset.supervised:
        raise InputError(
            f"{dataset.source} holds supervised features, which would give the labels away. Score the original data "
            "with `featurenet evaluate DATA --supervised`: it refits in each fold, or with --test scores a cohort."
        )


def _refuse_label_as_feature(data: "Dataset") -> None:
    """A sample sheet may repeat a column of the table, under any name."""
    import numpy as np
    import scipy.sparse as sp

    from featurenet_dist.rows import as_rows
    from featurenet_dist.targets import as_target

    try:
        values = as_target(data.labels if data.target is None else data.target)
    except InputError:  # words cannot be a feature
        return
    rows, known = as_rows(data.X), np.flatnonzero(~np.isnan(values))
    if len(known) < FEWEST_ROWS_COMPARED or np.ptp(values[known]) == 0:
        return
    suspects, step = np.arange(rows.shape[1]), max(1, min(MOST_ROWS_COMPARED, 2**22 // rows.shape[1]))
    for start in range(0, len(rows), step):
        block, own = rows.read(start, min(start + step, len(rows)))[:, suspects], values[start : start + step, None]
        is_equal = np.isclose(block.toarray() if sp.issparse(block) else block, own, rtol=1e-6, atol=0) | np.isnan(own)
        suspects = suspects[is_equal.all(axis=0)]
        if not len(suspects):
            return
    name = data.column_names[suspects[0]] if data.column_names else suspects[0] + 1
    raise InputError(
        f"The column {name!r} of {data.source} repeats what is to be predicted. Leave it out with --ignore, or if it "
        "is a true measurement, say so with --keep."
    )


def refuse_fitted_column(wanted: str | None, data: "Dataset", fitted_columns: Sequence[str] | None) -> None:
    """Refuse labels from a file, if a column of the same name was one of a run's features."""
    import numpy as np

    from featurenet_dist.io.label_files import column_of

    outcome = data.labels if data.target is None else data.target
    headings = [heading for heading, values in data.sheet.items() if np.array_equal(values, np.asarray(outcome))]
    fitted = {name.casefold() for name in fitted_columns or ()}
    named = filter(None, [wanted and column_of(wanted), *headings])
    if column := next((name for name in named if name.casefold() in fitted), None):
        raise InputError(
            f"The run used the column {column!r} as a feature, which would give the answer away. "
            "Embed the data again with these flags."
        )


def read_design(args: argparse.Namespace, data: "Dataset", seed: int) -> "Design":
    from featurenet_dist.evaluation.design import PAPER_C, Design

    return Design.of(data, args.no_groups, args.C or PAPER_C, args.folds, seed, args.permutations)


def read_test(args: argparse.Namespace, train: "Dataset") -> "Dataset | None":
    """The held-out cohort, with the training file's columns."""
    from featurenet_dist.io.label_files import file_of

    if args.test is None:
        if args.test_labels:
            raise InputError("--test-labels needs --test FILE.")
        return None
    if Path(args.test).resolve() == Path(args.data).resolve():
        raise InputError("--test names the training file. Give a file of other rows, or leave --test out.")
    options = dict(vars(args))
    for role in ("labels", "target", "groups", "batch"):
        file = file_of(options[role]) if options[role] else None
        if file and str(file) != options[role] and file.samefile(args.data):
            options[role] = options[role].rpartition(":")[2]
        elif file:
            options[role] = None  # it describes the training rows, and must not be applied to others
    if args.test_labels:
        options["labels" if train.target is None else "target"] = args.test_labels
    test = read_data(args.test, argparse.Namespace(**options), train.column_names)
    test = replace(test, target=None) if train.target is None else replace(test, labels=None)
    require_scorable(test, "--test-labels")
    return test


def check_results(args: argparse.Namespace) -> None:
    """Before the work, so that a slip costs nothing."""
    from featurenet_dist.io.outputs import check_picture
    from featurenet_dist.io.writing import check_table

    check_distinct(args.predictions, args.plot)
    if args.predictions:
        check_table(args.predictions, _predictions_kind(), inputs_of(args), args.force)
    if args.plot:
        check_picture(args.plot, inputs_of(args), args.force)


def write_results(
    args: argparse.Namespace, predictions: "Predictions | Mapping[str, Predictions]", names: Sequence[str] | None
) -> None:
    """Write the files that were asked for, of one method's predictions or of several by name."""
    by_method = predictions if isinstance(predictions, Mapping) else {"": predictions}
    if args.predictions:
        _write_predictions(args, by_method, names)
        log.info("Wrote the predictions to %s", args.predictions)
    if args.plot:
        _draw_predictions(args, by_method)
        log.info("Wrote the plot to %s", args.plot)


def _write_predictions(
    args: argparse.Namespace, by_method: Mapping[str, "Predictions"], names: Sequence[str] | None
) -> None:
    from featurenet_dist.io.writing import write_table

    table: dict[str, list[Any]] = {}
    for method, predictions in by_method.items():
        n = len(predictions.folds)
        leading = {"sample": list(range(n) if names is None else names)} | ({"method": [method] * n} if method else {})
        for heading, values in (leading | predictions.columns()).items():
            table.setdefault(heading, []).extend(values)
    write_table(args.predictions, table, _predictions_kind(), args.force)


def _draw_predictions(args: argparse.Namespace, by_method: Mapping[str, "Predictions"]) -> None:
    from matplotlib.figure import Figure

    from featurenet_dist.io.outputs import save_picture
    from featurenet_dist.report.prediction_plots import plot_predictions

    across = min(len(by_method), 3)
    down = -(-len(by_method) // across)
    figure = Figure(figsize=(5.4 * across, 4.6 * down), layout="constrained")
    for place, (method, predictions) in enumerate(by_method.items(), start=1):
        plot_predictions(predictions, figure.add_subplot(down, across, place)).set_title(method)
    save_picture(args.plot, figure, args.force)


def _predictions_kind() -> "Kind":
    from featurenet_dist.io.outputs import table_kind

    probabilities = r'(,probability_[^,\r]*|,"probability_([^"]|"")*")*'
    return table_kind("out-of-fold predictions", f"sample,(method,)?fold,(label|measured),predicted{probabilities}")


def describe_rows(score: "BaseScore", held_out: bool) -> str:
    """Which rows were scored, and how they were split."""
    if held_out:
        return f"{score.n_scored} held-out rows, scored once"
    kept = f" that keep {score.n_groups} groups of related rows whole" if score.n_groups else ""
    return f"{score.n_scored} rows in {score.n_folds} folds{kept}"
