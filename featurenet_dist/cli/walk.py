"""Walk a run's graph, and keep the walks in the run. This stage is optional: without it, `train` walks as it goes.

Settings are the run's own unless they are given here.

examples:
  featurenet walk run.zarr
  featurenet walk run.zarr --p 0.75 --q 1.5 --num-walks 20
"""

import argparse

from featurenet_dist.cli.options import add_run, add_settings, given_settings, print_result, read_run_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser, "a run made by `featurenet graph`")
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist import pipeline

    location = read_run_argument(args)
    record = pipeline.walk(location, given_settings(args))
    result = {"run": location, "walks": record["n_walks"], "settings": record["settings"]}
    length = record["settings"]["walk_length"]
    print_result(args, result, f"Wrote {record['n_walks']} walks of {length} rows to {location}")
