"""Turn a data file into a few features for each sample. Labels are carried along, and used only with --supervised.

examples:
  featurenet embed expression.csv -o features.csv
  featurenet embed expression.xlsx --labels diagnosis -o features.csv --report report.html
  featurenet embed counts.h5ad -o features.h5ad --run model.zarr
  featurenet embed reuters.npz --recipe paper --tau 0.5 --k 50 --engine cluster --run reuters.zarr -o features.csv
  featurenet embed cells.h5ad --batch donor --remove-batch -o features.h5ad
  featurenet embed more.csv --align-to model.zarr -o features.csv --run model2.zarr
  featurenet embed huge.zarr --memory 4GB --dry-run
  featurenet embed proteins.edgelist -o vectors.csv
  featurenet embed images.npy --method tsne -d 2 --option perplexity=20 -o map.csv
"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import (
    OUTPUT_HELP,
    check_beside_model,
    check_distinct,
    inputs_of,
    source_of,
    summarise,
    tell_notes,
    write_output,
)
from featurenet_dist.cli.given_graphs import add_graph_options, graph_settings, is_graph, read_graph_data
from featurenet_dist.cli.options import add_force, add_settings, given_settings, print_result, read_settings
from featurenet_dist.errors import InputError
from featurenet_dist.methods import METHODS, fit_method, parse_options
from featurenet_dist.progress import log
from featurenet_dist.settings import Settings

if TYPE_CHECKING:
    from featurenet_dist.io import Dataset
    from featurenet_dist.model import Model
    from featurenet_dist.pipeline.results import Finished


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table, a matrix, an edge list or a folder of documents; see docs/formats.md")
    add("-o", "--output", metavar="FILE", help=OUTPUT_HELP)
    add("--run", metavar="RUN.zarr", help="keep the graph and the model here; the same command resumes it")
    add("--report", metavar="FILE.html", help="also write a report")
    add("--edges", metavar="FILE", help="also write the graph as an edge list")
    add_force(parser)
    add("--supervised", action="store_true", help="use the labels; the features are then marked")
    add("--remove-batch", action="store_true", help="join the batches of --batch, without using labels")
    add("--align-to", metavar="RUN.zarr", help="keep the meaning of this earlier model's features")
    add("--dry-run", action="store_true", help="print the estimated links, memory, disk and time, and stop")
    others = [name for name, method in METHODS.items() if not method.takes_settings]
    add("--method", choices=["featurenet", *others], default="featurenet", metavar="NAME", help=", ".join(others))
    add("--option", metavar="NAME=VALUE", action="append", default=[], help="a parameter of that other method")
    add_graph_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    settings = read_settings(args)
    _check_flags(args)
    _check_outputs(args, inputs_of(args))
    earlier = _earlier_model(args)
    if earlier is not None and "n_components" not in given_settings(args):
        settings = settings.replace(n_components=earlier.settings.n_components)
    if is_graph(args):
        settings, data = graph_settings(args), read_graph_data(args)
    else:
        lazy = args.method == "featurenet" and not args.report  # or all of the data is needed in this process
        data = read_data(args.data, args, None if earlier is None else earlier.column_names, lazy=lazy)
    if data.companions:
        _check_outputs(args, data.companions)
    if args.method != "featurenet":
        _embed_otherwise(args, data, settings)
        return

    from featurenet_dist import pipeline
    from featurenet_dist.batches.confounding import confounding_notes
    from featurenet_dist.recipe_options import complete_recipe

    recipe = complete_recipe(settings, args.remove_batch, earlier)
    if args.dry_run:
        plan = pipeline.estimate(data, settings, bool(args.run), args.supervised, recipe)
        print_result(args, asdict(plan), plan.describe())
        return
    with pipeline.fitting(data, settings, args.run, args.supervised, source_of(args), recipe) as fit:
        tell_notes([*fit.provenance.notes, *confounding_notes(data.labels, data.batch)])
        details = {"n_features": fit.model.columns.count, "links": fit.graph.nnz, "run": args.run}
        details |= {"recall": fit.model.placer.recall, "settings": fit.model.settings.algorithm()}
        # Features that were made from marked ones have seen the labels too.
        features, supervised = fit.stream(), args.supervised or data.supervised
        write_output(args, features, data, supervised)
        _write_extras(args, data, fit, settings)
        summarise(args, features, data, supervised, details | {"edges": args.edges, "report": args.report})


def _check_flags(args: argparse.Namespace) -> None:
    outputs = [path for path in (args.output, args.run, args.report, args.edges) if path]
    if not outputs and not args.dry_run:
        raise InputError("Say where the features go, for example: -o features.csv")
    check_distinct(*outputs)
    if args.method == "featurenet" and args.option:
        raise InputError("--option is for another --method. FeatureNet's settings have their own flags, such as --k.")
    ours_alone = (args.run, args.report, args.edges, args.supervised, args.dry_run, args.remove_batch, args.align_to)
    if args.method != "featurenet" and any(ours_alone):
        raise InputError(f"--method {args.method} has no graph or run, and only writes -o. Leave out the other flags.")


def _earlier_model(args: argparse.Namespace) -> "Model | None":
    if not args.align_to:
        return None
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.store.run import read_run

    stored = read_run(args.align_to)
    for path in filter(None, (args.output, args.run, args.report, args.edges)):
        check_beside_model(path, stored, args)
    return stored_model(stored)


def _check_outputs(args: argparse.Namespace, inputs: Sequence[str | None]) -> None:
    """Before the work, so that a slip costs nothing."""
    from featurenet_dist.io import check_output
    from featurenet_dist.io.outputs import EDGES, check_destination, check_report

    if args.output:
        check_output(args.output, inputs, args.supervised, args.force)
    if args.edges:
        check_destination(args.edges, inputs, EDGES, args.force)
    if args.report:
        check_report(args.report, inputs, args.force)


def _write_extras(args: argparse.Namespace, data: "Dataset", fit: "Finished", settings: Settings) -> None:
    if args.edges:
        from featurenet_dist.io import write_edges

        write_edges(args.edges, fit.graph, force=args.force)
    if args.report:
        from featurenet_dist.report import write_report

        rows: dict[str, Any] = {role: getattr(data, role) for role in ("labels", "target", "groups", "batch")}
        rows["names"] = data.row_names
        fitted = {
            "features": fit.features.gather(),
            "graph": fit.graph.gather(),
            "chosen": fit.model.settings.algorithm(),
        }
        X = None if data.supervised else data.X  # refitting on such features would not unsee the labels
        supervised, title = fit.model.supervised or data.supervised, Path(args.data).name
        shown = {"settings": settings, "X": X, "supervised": supervised, "title": title, "force": args.force}
        shown |= {"sheet": data.sheet, "column_names": data.column_names, "batch_removed": args.remove_batch}
        for note in write_report(args.report, **fitted, **rows, **shown)["notes"]:
            log.warning("%s", note)


def _embed_otherwise(args: argparse.Namespace, data: "Dataset", settings: Settings) -> None:
    common = {name: getattr(settings, name) for name in ("n_components", "random_state", "n_jobs", "impute")}
    options = parse_options(args.option)
    method, features = fit_method(args.method, data.X, data.labels, memory=settings.memory_bytes, **common, **options)
    details: dict[str, object] = {"method": args.method}
    if hasattr(method, "columns_"):
        details["columns"] = columns = [str(name) for name in method.get_feature_names_out(data.column_names)]
        log.info("Selected %s.", ", ".join(columns))
    supervised = METHODS[args.method].uses_labels or data.supervised
    write_output(args, features, data, supervised)
    summarise(args, features, data, supervised, details)
