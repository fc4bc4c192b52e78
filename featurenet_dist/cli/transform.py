"""Place new rows with a finished run or a saved model, without refitting.

Columns are matched by name where both sides have names, and new documents are counted with the model's vocabulary.

examples:
  featurenet transform model.zarr cohort2.csv -o cohort2-features.csv
  featurenet transform model.zarr new-documents/ -o features.parquet
"""

import argparse

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import OUTPUT_HELP, export, inputs_of
from featurenet_dist.progress import log
from featurenet_dist.settings import SPECS, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.zarr", help="a finished run, or a saved model")
    parser.add_argument("data", metavar="DATA", help="the new rows")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help=OUTPUT_HELP)
    parser.add_argument("--workers", type=int, default=Settings.n_jobs, metavar="N", help=SPECS["n_jobs"].help)
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.engines.resources import usable_cores
    from featurenet_dist.io import check_output
    from featurenet_dist.pipeline.intake import describe_unfamiliar
    from featurenet_dist.pipeline.model import Model

    threads = usable_cores(Settings(n_jobs=args.workers).n_jobs)
    model = Model.open(args.run)
    check_output(args.output, inputs_of(args), model.supervised)
    data = read_data(args.data, args, model.column_names)
    features, unfamiliar = model.transform(data.X, threads, data.row_names)
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, data.row_names))
    details = {"unfamiliar": unfamiliar.nonzero()[0].tolist()}
    export(args, features, data, model.supervised or data.supervised, details)
