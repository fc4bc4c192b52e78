"""The flags and checks that `evaluate` and `tune` share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import read_data
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log

if TYPE_CHECKING:
    from featurenet_dist.io import Dataset

IN_GRAPH = {
    True: "The test rows were in the graph, without their labels.",
    False: "The test rows were not in the graph.",
}


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("scoring").add_argument
    add("--C", type=float, nargs="+", metavar="X", help="inverse penalties to try (default: 0.01 0.1 … 10000)")
    add("--folds", type=int, default=10, metavar="N", help="folds of the cross-validation (default: 10)")
    add("--no-groups", action="store_true", help="ignore the groups that the data holds")
    add("--test", metavar="FILE", help="a held-out cohort: fit on DATA alone, and score this once")
    add("--test-labels", metavar="COLUMN|FILE", help="the cohort's labels (default: as --labels)")


def require_scorable(dataset: "Dataset", flag: str = "--labels") -> None:
    if dataset.labels is None:
        raise InputError(f"{dataset.source or 'The data'} has no labels. Name a column or a file with {flag}.")
    if dataset.supervised:
        raise InputError(
            f"{dataset.source} holds supervised features, which would give the labels away. Score the original data "
            "with `featurenet evaluate DATA --supervised`: it refits in each fold, or with --test scores a cohort."
        )


def groups_to_use(dataset: "Dataset", ignore: bool) -> Any:
    if dataset.groups is not None:
        log.info("Ignoring the groups." if ignore else "Keeping each group's rows in one fold.")
    return None if ignore else dataset.groups


def read_test(args: argparse.Namespace, train: "Dataset") -> "Dataset | None":
    """The held-out cohort, with the training file's columns."""
    if args.test is None:
        if args.test_labels:
            raise InputError("--test-labels needs --test FILE.")
        return None
    if Path(args.test).resolve() == Path(args.data).resolve():
        raise InputError("--test names the training file. Give a file of other rows, or leave --test out.")
    # A file of labels, groups or batches describes the training rows, and must not be applied to others.
    files = [role for role in ("labels", "groups", "batch") if (value := vars(args)[role]) and Path(value).is_file()]
    options = vars(args) | dict.fromkeys(files) | ({"labels": args.test_labels} if args.test_labels else {})
    test = read_data(args.test, argparse.Namespace(**options), train.column_names)
    require_scorable(test, "--test-labels")
    if train.groups is not None and test.groups is not None and (shared := set(train.groups) & set(test.groups)):
        log.warning("%d groups have rows in both files, so the test score may be too high.", len(shared))
    return test
