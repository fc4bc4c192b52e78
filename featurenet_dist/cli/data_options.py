"""The flags that say how to read a data file, which subcommands share."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from featurenet_dist.cli.options import read_resources
from featurenet_dist.errors import BudgetError
from featurenet_dist.progress import log
from featurenet_dist.temporary import remove_abandoned, temporary_folder

if TYPE_CHECKING:
    from featurenet_dist.io import Dataset, ReadOptions

#: The chunks that a parser holds at once.
CONVERTING_BYTES = 120 * 10**6


def add_data_options(parser: argparse.ArgumentParser) -> None:
    about = "A COLUMN is a name, a number from 1, `first` or `last`. A PATTERN is a COLUMN, or a name with * or ?."
    group = parser.add_argument_group("reading the data", about)
    add, yes_or_no = group.add_argument, argparse.BooleanOptionalAction
    add("--labels", metavar="COLUMN|FILE", help="each sample's class; may also be a row or a sheet")
    add("--target", metavar="COLUMN|FILE", help="each sample's value of a continuous outcome; given as --labels is")
    add("--groups", metavar="COLUMN|FILE", help="samples that must stay in one fold, such as one patient's")
    add("--batch", metavar="COLUMN|FILE", help="each sample's batch, which is not a feature")
    add("--names", metavar="COLUMN", help="the samples' names (default: a leading column of text)")
    add(
        "--columns", metavar="PATTERN,…", action="append", default=[], help="the only columns to use: 'LFQ intensity *'"
    )
    add("--ignore", metavar="PATTERN,…", action="append", default=[], help="columns to leave out")
    add(
        "--keep",
        metavar="PATTERN,…",
        action="append",
        default=[],
        help="columns to use though they look like labels, ids or annotation",
    )
    add("--transpose", action=yes_or_no, help="samples are in columns (default: follow the labels and names)")
    add("--header", action=yes_or_no, help="the first line names the columns (default: follow its cells)")
    add("--matrix", metavar="NAME", help="the sheet, array, layer or object that holds the data")
    add("--decimal", metavar="MARK", choices=(".", ","), help="the decimal mark, . or , (default: follow the cells)")
    add("--encoding", metavar="NAME", help="of text files, such as cp1252 (default: UTF-8, or a byte-order mark's)")


def read_options(args: argparse.Namespace) -> "ReadOptions":
    from featurenet_dist.io import ReadOptions
    from featurenet_dist.io.reading import with_own_columns

    options = ReadOptions(**{option.name: getattr(args, option.name) for option in fields(ReadOptions)})
    # So that a run records, and a test cohort is read with, the column and not the file.
    return with_own_columns(options, args.data) if isinstance(getattr(args, "data", None), str) else options


def read_data(
    path: str,
    args: argparse.Namespace,
    columns: Sequence[str] | None = None,
    options: "ReadOptions | None" = None,
    lazy: bool = False,
) -> "Dataset":
    """Read a data file as the flags or `options` say, and tell the user what was read."""
    from featurenet_dist.budget import require_memory
    from featurenet_dist.engines import with_node_addresses
    from featurenet_dist.io import convert, read

    remove_abandoned()
    options, resources = options or read_options(args), with_node_addresses(read_resources(args))
    try:
        dataset = read(path, options, columns, lazy=lazy)
    except BudgetError:
        if not resources.memory or resources.dask:  # other machines would not see a temporary folder
            raise
        dataset = None
    if dataset is None:  # outside the handler, whose traceback holds what was read so far
        require_memory(CONVERTING_BYTES, f"Reading {path}")
        folder = args.cleanup.enter_context(temporary_folder())
        log.info("%s is too large to load within --memory, so it goes through %s.", path, folder)
        dataset = convert([path], f"{folder}/rows.zarr", options, columns=columns)
    tell_what_was_read(dataset)
    return dataset


def tell_what_was_read(dataset: "Dataset") -> None:
    """As a warning if anything in it needs attention, so that --quiet does not hide it."""
    log.log(logging.WARNING if dataset.doubts else logging.INFO, "%s", dataset.describe())
