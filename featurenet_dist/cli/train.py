"""Train the features of a run that has a graph. The finished run is a model.

Settings are the run's own unless they are given here.

examples:
  featurenet train run.zarr -o features.csv
  featurenet train run.zarr --dimensions 32 --trainer gensim -o features.csv
"""

import argparse

from featurenet_dist.cli.exports import OUTPUT_HELP, check_beside_model, summarise, write_output
from featurenet_dist.cli.options import add_force, add_run, add_settings, given_settings, read_run_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser, "a run made by `featurenet graph`")
    parser.add_argument("-o", "--output", metavar="FILE", help=OUTPUT_HELP)
    add_force(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist import pipeline
    from featurenet_dist.io import Dataset, check_output
    from featurenet_dist.store.run import read_run

    location = read_run_argument(args)
    if args.output:
        stored = read_run(location)
        check_beside_model(args.output, stored, args)
        check_output(args.output, [args.config], (stored.record("train") or {}).get("supervised", False), args.force)
    with pipeline.training(location, given_settings(args)) as fit:
        rows, features, supervised = dict(fit.provenance.rows), fit.stream(), fit.model.supervised
        data = Dataset(features, row_names=rows.pop("names"), **rows)
        write_output(args, features, data, supervised)
    summarise(args, features, data, supervised, {"run": location, "settings": fit.model.settings.algorithm()})
