"""Find communities of samples, and write each sample's community and the columns that mark each one.

The number of communities is chosen from the data, and is 1 if it has no structure. Labels are only carried along.

examples:
  featurenet communities expression.csv -o members.csv
  featurenet communities run.zarr -o members.csv --markers genes.csv
  featurenet communities cells.h5ad --batch donor --remove-batch --resolution 0.5 -o members.csv
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import check_beside_model, check_distinct, inputs_of, tell_notes
from featurenet_dist.cli.options import add_force, add_settings, given_settings, print_result, read_settings
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.settings import SPECS, Settings

if TYPE_CHECKING:
    import numpy as np

    from featurenet_dist.io import Dataset

MEMBERS_HEADER = "name,community,stability(,label)?(,batch)?(,group)?"
MARKERS_HEADER = "community,column,auc,mean_inside,mean_outside"
COMMUNITIES_LISTED, MARKERS_LISTED = 30, 5


class Study(NamedTuple):
    features: "np.ndarray"
    #: The rows' `names`, `labels`, `groups` and `batch`.
    rows: dict[str, Any]
    #: None if the table is not at hand.
    table: "Dataset | None"
    joined: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="DATA|RUN.zarr", help="a data file, or a finished run")
    add("-o", "--output", metavar="FILE.csv", required=True, help="each sample's community")
    add("--markers", metavar="FILE.csv", help="the marking columns (default: the output's name with -markers)")
    add("--resolution", metavar="X", type=float, help="higher gives more communities (default: chosen from the data)")
    add("--remove-batch", action="store_true", help="join the batches of --batch first")
    add("--data", metavar="FILE", help="a run's data (default: the file that the run was made from)")
    add_force(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.batches.codes import batch_codes
    from featurenet_dist.communities.columns import marking_columns
    from featurenet_dist.communities.partition import check_resolution, communities_in
    from featurenet_dist.io.outputs import table_kind
    from featurenet_dist.io.writing import write_table
    from featurenet_dist.resources import usable_cores
    from featurenet_dist.rows import as_rows

    settings, output = read_settings(args), Path(args.output)
    check_resolution(args.resolution)
    args.markers = args.markers or str(output.with_stem(f"{output.stem}-markers"))
    _check_outputs(args, [args.source, *inputs_of(args)])
    study = _of_run(args) if _is_model(args.source) else _of_data(args, settings)
    if study.table is not None:
        _check_outputs(args, study.table.companions)
    elif args.resolution is None:
        raise InputError(
            "Telling communities from noise takes the table of data. Give it with --data, or split the rows "
            "regardless with --resolution."
        )
    rows = None if study.table is None else as_rows(study.table.X)
    batches = batch_codes(study.rows["batch"], len(study.features))[0] if study.joined else None
    threads = usable_cores(settings.n_jobs)
    found = communities_in(study.features, rows, batches, args.resolution, settings.random_state, threads)

    names = study.rows["names"]
    members = {
        "name": range(1, len(found.labels) + 1) if names is None else names,
        "community": (found.labels + 1).tolist(),
        "stability": found.stability.round(3)[found.labels].tolist(),
    }
    for heading, role in (("label", "labels"), ("batch", "batch"), ("group", "groups")):
        if study.rows[role] is not None:
            members[heading] = study.rows[role]
    write_table(args.output, members, table_kind("members", MEMBERS_HEADER), args.force)
    markers = None
    if rows is not None and study.table is not None:
        markers = marking_columns(rows, found.labels).table(study.table.column_names)
        write_table(args.markers, markers, table_kind("marking columns", MARKERS_HEADER), args.force)
    if not study.joined:
        _warn_of_batches(found.labels, study.rows["batch"])
    _summarise(args, found, markers)


def _check_outputs(args: argparse.Namespace, inputs: Any) -> None:
    from featurenet_dist.io.outputs import table_kind
    from featurenet_dist.io.writing import check_table

    check_distinct(args.output, args.markers)
    check_table(args.output, table_kind("members", MEMBERS_HEADER), inputs, args.force)
    check_table(args.markers, table_kind("marking columns", MARKERS_HEADER), inputs, args.force)


def _is_model(location: str) -> bool:
    """A converted matrix is stored as a run is, but has no records."""
    from featurenet_dist.store.run import is_run, read_run

    return is_run(location) and read_run(location).record("data") is not None


def _of_data(args: argparse.Namespace, settings: Settings) -> Study:
    from featurenet_dist import pipeline
    from featurenet_dist.recipe_options import complete_recipe

    if args.data:
        raise InputError(f"--data is for a run, and {args.source} is none. Give one of the two files.")
    data = read_data(args.source, args)
    with pipeline.fitting(data, settings, recipe=complete_recipe(settings, args.remove_batch)) as fit:
        tell_notes(fit.provenance.notes)
        table = None if settings.metric == "precomputed" else data
        return Study(fit.features.gather(), fit.provenance.rows, table, args.remove_batch)


def _of_run(args: argparse.Namespace) -> Study:
    from featurenet_dist.cli.run_data import read_run_data
    from featurenet_dist.pipeline.results import finished
    from featurenet_dist.store.run import read_run

    changes = [name for name in given_settings(args) if not SPECS[name].resource and name != "random_state"]
    if changes or args.remove_batch:
        flag = "--remove-batch" if args.remove_batch else f"The setting {changes[0]}"
        raise InputError(f"{flag} cannot change a finished run. Give the data file in place of {args.source}.")
    stored = read_run(args.source)
    record = finished(stored, "train")
    if record["supervised"]:
        raise InputError(
            f"{args.source} is supervised, so its communities would only repeat its labels. Give the data."
        )
    for path in (args.output, args.markers):
        check_beside_model(path, stored, args)
    features = stored.read_features()
    data, rows = read_run_data(stored, len(features), args)
    table = None if record["settings"]["metric"] == "precomputed" else data
    return Study(features, rows, table, record.get("joins_batches", False))


def _warn_of_batches(labels: "np.ndarray", batch: Any) -> None:
    from featurenet_dist.batches.confounding import CONFOUNDED, association
    from featurenet_dist.targets import encode

    if batch is not None and association(labels, encode(batch)) >= CONFOUNDED:
        log.warning("The communities largely follow the batches. To join those first, give --remove-batch.")


def _summarise(args: argparse.Namespace, found: Any, markers: dict[str, Any] | None) -> None:
    import numpy as np

    sizes = np.bincount(found.labels).tolist()
    marks: list[list[str]] = [[] for _ in sizes]
    if markers is not None:
        for number, column, auc in zip(markers["community"], markers["column"], markers["auc"], strict=True):
            marks[number - 1].append(f"{column} ({'high' if auc > 0.5 else 'low'})")
    if len(sizes) == 1:
        lines = ["There is one community" + ("." if args.resolution else ": the data shows no groups.")]
    else:
        lines = ["community     rows  stability  marking columns"]
        for number, size in enumerate(sizes[:COMMUNITIES_LISTED]):
            marked = ", ".join(marks[number][:MARKERS_LISTED])
            lines.append(f"{number + 1:9}{size:9}{found.stability[number]:11.2f}  {marked}".rstrip())
    written = f"Wrote {len(found.labels)} samples in {len(sizes)} {'community' if len(sizes) == 1 else 'communities'}"
    lines.append(f"{written} to {args.output}" + (f", the marking columns to {args.markers}" if markers else ""))
    result = {
        "n_communities": len(sizes),
        "sizes": sizes,
        "stability": found.stability.tolist(),
        "resolution": found.resolution,
        "output": args.output,
        "markers": args.markers if markers else None,
    }
    print_result(args, result, "\n".join(lines))
