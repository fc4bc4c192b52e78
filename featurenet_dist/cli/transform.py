"""Place new rows with a finished run or a saved model, without refitting.

Columns are matched by name where both sides have names, and new documents are counted with the model's vocabulary.

examples:
  featurenet transform model.zarr cohort2.csv -o cohort2-features.csv
  featurenet transform joined.zarr plate9.csv --batch plate -o plate9-features.csv
  featurenet transform model.zarr new-documents/ -o features.parquet
"""

import argparse

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import OUTPUT_HELP, check_beside_model, inputs_of, summarise, tell_notes, write_output
from featurenet_dist.cli.options import add_cores_and_memory, add_force, read_settings
from featurenet_dist.progress import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.zarr", help="a finished run, or a saved model")
    parser.add_argument("data", metavar="DATA", help="the new rows")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help=OUTPUT_HELP)
    add_force(parser)
    add_data_options(parser)
    add_cores_and_memory(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.data import describe_unfamiliar
    from featurenet_dist.io import check_output
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.resources import usable_cores
    from featurenet_dist.store.run import read_run

    threads = usable_cores(read_settings(args).n_jobs)
    stored = read_run(args.run)
    model = stored_model(stored)
    check_beside_model(args.output, stored, args)
    check_output(args.output, inputs_of(args), model.supervised, args.force)
    data = read_data(args.data, args, model.column_names)
    if model.placer.joins_batches:
        model = model.for_batches(data.X, data.batch)
        tell_notes(model.placer.notes)
    features, unfamiliar = model.transform(data.X, threads, data.row_names)
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, data.row_names))
    supervised = model.supervised or data.supervised
    write_output(args, features, data, supervised)
    summarise(args, features, data, supervised, {"unfamiliar": unfamiliar.nonzero()[0].tolist()})
