"""Score features as the paper does: F1 of a one-vs-rest L2 logistic regression over shuffled stratified folds.

A file or a finished run is scored as it is. With --embed, --supervised, a config or any setting but the seed, the
data is embedded first.

examples:
  featurenet evaluate features.csv --labels diagnosis
  featurenet evaluate run.zarr --cluster dbscan
  featurenet evaluate expression.csv --labels diagnosis --groups patient --embed
  featurenet evaluate expression.csv --labels diagnosis --supervised
  featurenet evaluate train.csv --labels diagnosis --test cohort2.csv --embed
"""

import argparse
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.options import add_settings, given_settings, print_result
from featurenet_dist.cli.scoring import IN_GRAPH, add_scoring_options, groups_to_use, read_test, require_scorable
from featurenet_dist.errors import InputError
from featurenet_dist.settings import SPECS, Settings

if TYPE_CHECKING:
    from featurenet_dist.evaluation import Score
    from featurenet_dist.io import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE|RUN", help="features, a finished run, or data to embed")
    parser.add_argument("--embed", action="store_true", help="embed the data first, without its labels")
    parser.add_argument("--supervised", action="store_true", help="embed with the labels, afresh in each fold")
    parser.add_argument("--cluster", choices=("dbscan",), help="also cluster the features, and compare with the labels")
    add_scoring_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.evaluation import PAPER_C
    from featurenet_dist.store.run import is_run

    given = given_settings(args)
    settings = Settings(**given)
    shaping = [name for name in given if name != "random_state" and not SPECS[name].resource]
    embeds = bool(args.embed or args.supervised or args.config or shaping)
    if args.cluster and (args.supervised or args.test):
        raise InputError("--cluster scores the features of one file, made without labels. Leave out one of the flags.")
    from_run = is_run(args.data)
    if from_run and (embeds or args.test):
        raise InputError(f"{args.data} is a finished run, which is scored as it is. To embed or test, give its data.")
    dataset = read_data(args.data, args)
    require_scorable(dataset)
    test = read_test(args, dataset)
    protocol = {
        "groups": groups_to_use(dataset, args.no_groups),
        "C": args.C or PAPER_C,
        "n_folds": args.folds,
        "seed": settings.random_state,
    }
    score, features = _score(dataset, test, settings, embeds, args.supervised, protocol)
    in_graph = not (test or args.supervised) if embeds or from_run else None
    result = score.as_dict() | {"held_out": test is not None, "test_rows_in_graph": in_graph}
    if args.cluster:
        from featurenet_dist.evaluation.cluster import cluster_agreement

        result["cluster"] = cluster_agreement(features, dataset.labels, args.cluster)
    print_result(args, result, _text(result))


def _score(
    data: "Dataset",
    test: "Dataset | None",
    settings: Settings,
    embeds: bool,
    supervised: bool,
    protocol: dict[str, Any],
) -> tuple["Score", Any]:
    """The score, and the features of `data` unless each fold has its own."""
    from featurenet_dist.evaluation import evaluate, evaluate_held_out, evaluate_refitting
    from featurenet_dist.rows import in_memory

    if not embeds:
        features, placed = in_memory(data.X), test and test.X
    else:
        from featurenet_dist.estimator import FeatureNet, SupervisedFeatureNet

        make_model = partial(SupervisedFeatureNet if supervised else FeatureNet, **asdict(settings))
        if supervised and test is None:
            return evaluate_refitting(make_model, data.X, data.labels, **protocol), None
        model = make_model()
        features = model.fit_transform(data.X, data.labels if supervised else None)
        placed = test and model.transform(test.X)
    if test is None:
        return evaluate(features, data.labels, threads=settings.n_jobs, **protocol), features
    return evaluate_held_out(features, data.labels, placed, test.labels, threads=settings.n_jobs, **protocol), features


def _text(result: dict[str, Any]) -> str:
    held_out = result["held_out"]
    lines = [
        f"{name}  {result[name]:.3f}" + ("" if held_out else f" ± {result[f'{name}_std']:.3f}")
        for name in ("f1_micro", "f1_macro")
    ]
    where = "held-out rows, scored once" if held_out else f"rows in {result['n_folds']} folds"
    lines.append(f"{result['n_scored']} {where}, with C = {result['C']:g}. Nothing but C was tuned here.")
    if result["test_rows_in_graph"] is not None:
        lines.append(IN_GRAPH[result["test_rows_in_graph"]])
    for name, value in result.get("cluster", {}).items():
        lines.append(f"{name}  {value:.3f}" if isinstance(value, float) else f"{name}  {value}")
    return "\n".join(lines)
