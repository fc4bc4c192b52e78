"""Predict new rows' classes and probabilities, or their values and intervals, with a model from `featurenet fit`.

Columns are matched by name where both sides have names. The last column says whether a row is unlike any training row.

examples:
  featurenet predict model.zarr new-patients.csv -o predictions.csv
  featurenet predict protein.zarr new-spectra.csv --coverage 0.95 -o protein.csv
"""

import argparse
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import check_beside_model, inputs_of, tell_notes
from featurenet_dist.cli.options import add_force, add_resources, print_result, read_settings
from featurenet_dist.progress import log

if TYPE_CHECKING:
    from featurenet_dist.steps.prediction.answers import Answers

HEADER = r'sample,predicted,(lower,upper|confidence(,"?probability_.*)+),unfamiliar'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="MODEL.zarr", help="made by `featurenet fit`, or saved from Python")
    add("data", metavar="DATA", help="the new rows")
    add("-o", "--output", metavar="FILE.csv", required=True, help="the predictions: .csv or .tsv")
    add("--coverage", type=float, default=0.9, metavar="X", help="of a measured value's interval (default: 0.9)")
    add_force(parser)
    add_data_options(parser)
    add_resources(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.data import describe_unfamiliar
    from featurenet_dist.io.outputs import table_kind
    from featurenet_dist.io.writing import check_table, write_blocks
    from featurenet_dist.pipeline import placing
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.steps.prediction.answers import Answers, scoring_model, supervised_placer
    from featurenet_dist.steps.prediction.calibration import check_coverage
    from featurenet_dist.store.run import read_run

    check_coverage(args.coverage)
    stored, kind = read_run(args.run), table_kind("predictions", HEADER)
    model = stored_model(stored)
    placer = supervised_placer(model)
    check_beside_model(args.output, stored, args)
    check_table(args.output, kind, inputs_of(args), args.force)
    data = read_data(args.data, args, model.column_names, lazy=True)
    if model.placer.joins_batches:
        model = model.for_batches(data.X, data.batch)
        tell_notes(model.placer.notes)
    with placing(scoring_model(model), data.X, read_settings(args), data.row_names) as scores:
        n, unfamiliar = len(scores), scores.unfamiliar
        names = range(n) if data.row_names is None else data.row_names
        blocks = (
            {"sample": names[start:stop]} | _columns(Answers(placer, block, unfamiliar[start:stop]), args.coverage)
            for block, (start, stop) in scores
        )
        write_blocks(args.output, blocks, kind, args.force)
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, data.row_names, "predictions"))
    result = {"n_samples": n, "output": args.output, "unfamiliar": unfamiliar.nonzero()[0].tolist()}
    print_result(args, result, f"Wrote {n} predictions to {args.output}")


def _columns(answers: "Answers", coverage: float) -> dict[str, Any]:
    from featurenet_dist.steps.prediction.answers import sorted_classes

    columns = {"predicted": answers.predicted()}
    if answers.placer.head.classes is None:
        columns["lower"], columns["upper"] = answers.interval(coverage).T
    else:
        probabilities = answers.probabilities().round(9)
        columns["confidence"] = probabilities.max(axis=1)
        for name, column in zip(sorted_classes(answers.placer.head).tolist(), probabilities.T, strict=True):
            columns[f"probability_{name}"] = column
    return {heading: values.tolist() for heading, values in (columns | {"unfamiliar": answers.unfamiliar}).items()}
