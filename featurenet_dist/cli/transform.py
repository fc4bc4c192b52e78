"""Place new rows with a finished run or a saved model, without refitting.

Columns are matched by name where both sides have names, and new documents are counted with the model's vocabulary.

examples:
  featurenet transform model.zarr cohort2.csv -o cohort2-features.csv
  featurenet transform joined.zarr plate9.csv --batch plate -o plate9-features.csv
  featurenet transform model.zarr new-documents/ -o features.parquet
  featurenet transform s3://lab/model.zarr s3://lab/cells.parquet --dask head -o s3://lab/features.parquet
"""

import argparse

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import OUTPUT_HELP, check_beside_model, inputs_of, summarise, tell_notes, write_output
from featurenet_dist.cli.options import add_force, add_resources, read_settings
from featurenet_dist.progress import log


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.zarr", help="a finished run, or a saved model")
    parser.add_argument("data", metavar="DATA", help="the new rows")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help=OUTPUT_HELP)
    add_force(parser)
    add_data_options(parser)
    add_resources(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.data import describe_unfamiliar
    from featurenet_dist.io import check_output
    from featurenet_dist.pipeline import placing
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.store.run import read_run

    settings = read_settings(args)
    stored = read_run(args.run)
    model = stored_model(stored)
    check_beside_model(args.output, stored, args)
    check_output(args.output, inputs_of(args), model.supervised, args.force)
    data = read_data(args.data, args, model.column_names, lazy=True)
    if model.placer.joins_batches:
        model = model.for_batches(data.X, data.batch)
        tell_notes(model.placer.notes)
    supervised = model.supervised or data.supervised
    with placing(model, data.X, settings, data.row_names) as features:
        write_output(args, features, data, supervised)
    unfamiliar = features.unfamiliar
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, data.row_names))
    summarise(args, features, data, supervised, {"unfamiliar": unfamiliar.nonzero()[0].tolist() if args.json else None})
