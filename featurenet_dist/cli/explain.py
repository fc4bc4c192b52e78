"""Write which columns a model rests on, with the most important first.

For a model that was fitted with labels or a target: each column's importance, how stable that is, and its direction in
each class. For one that was fitted without: each column's loading on each feature.

examples:
  featurenet explain model.zarr -o columns.csv
"""

import argparse
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.exports import check_beside_model, inputs_of
from featurenet_dist.cli.options import add_force, print_result
from featurenet_dist.errors import InputError

if TYPE_CHECKING:
    from featurenet_dist.model import Model
    from featurenet_dist.store.run import Run

HEADER = r'column,importance(,stability,"?direction.*|(,loading_\d+)+)'
N_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="MODEL.zarr", help="a finished run, or a saved model")
    parser.add_argument("-o", "--output", metavar="FILE.csv", help="a line for every column: .csv or .tsv")
    add_force(parser)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from featurenet_dist.evaluation.metrics import aligned
    from featurenet_dist.io.outputs import table_kind
    from featurenet_dist.io.writing import check_table, write_table
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.store.run import read_run

    stored, kind = read_run(args.run), table_kind("explanations", HEADER)
    model = stored_model(stored)
    if args.output:
        check_beside_model(args.output, stored, args)
        check_table(args.output, kind, inputs_of(args), args.force)
    figures = _figures(model, stored)
    order = np.argsort(-figures["importance"], kind="stable")
    names = np.arange(1, model.columns.count + 1) if model.columns.names is None else model.columns.names
    table = {"column": names[order].tolist()}
    table |= {heading: [float(f"{value:.6g}") for value in values[order]] for heading, values in figures.items()}

    leading = [{heading: values[row] for heading, values in table.items()} for row in range(min(N_SHOWN, len(order)))]
    headings = list(table)[:6]
    cells = [[str(line["column"]), *(f"{line[heading]:.3f}" for heading in headings[1:])] for line in leading]
    lines = aligned([headings, *cells])
    if args.output:
        write_table(args.output, table, kind, args.force)
        lines.append(f"Wrote all {len(order)} columns to {args.output}")
    print_result(args, {"n_features": len(order), "output": args.output, "leading": leading}, "\n".join(lines))


def _figures(model: "Model", stored: "Run") -> dict[str, Any]:
    """Each heading's value for every column, in the data's order."""
    from featurenet_dist.steps.prediction.answers import class_order, sorted_classes
    from featurenet_dist.steps.prediction.head import SupervisedPlacer

    if not isinstance(model.placer, SupervisedPlacer):
        return _loadings(model, stored)
    head = model.placer.head
    figures = {"importance": head.explanation.importances, "stability": head.explanation.stability}
    if head.classes is None:
        return figures | {"direction": head.explanation.directions[:, 0]}
    by_class = zip(sorted_classes(head).tolist(), head.explanation.directions.T[class_order(head)], strict=True)
    return figures | {f"direction_{name}": directions for name, directions in by_class}


def _loadings(model: "Model", stored: "Run") -> dict[str, Any]:
    """A loading is a column's correlation with a feature. Its importance is its share of what they explain."""
    import numpy as np

    if model.decoder is None:
        raise InputError(
            f"{stored.location} holds no link from its features to columns. It was made from a graph, by an earlier "
            "version or by `featurenet train`. Make it again with `featurenet embed DATA --run`."
        )
    slopes = model.decoder.slopes
    covariance = np.atleast_2d(np.cov(stored.read_features(), rowvar=False, bias=True))
    covariances, deviations = covariance @ slopes, np.sqrt(covariance.diagonal())
    explained = np.maximum(np.sum(slopes * covariances, axis=0), 0)
    loadings = np.clip(covariances / np.where(deviations > 0, deviations, np.inf)[:, None], -1, 1)
    figures = {"importance": explained / (explained.sum() or 1)}
    return figures | {f"loading_{number}": values for number, values in enumerate(loadings)}
