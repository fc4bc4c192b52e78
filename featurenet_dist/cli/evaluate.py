"""Score features as the paper does: F1 of a one-vs-rest L2 logistic regression over shuffled stratified folds.

A continuous --target is scored by ridge regression. A file or a finished run is scored as it is. With --embed,
--supervised, a config or any setting but the seed, the data is embedded first.

examples:
  featurenet evaluate features.csv --labels diagnosis --predictions predictions.csv --permutations 999
  featurenet evaluate run.zarr --cluster dbscan
  featurenet evaluate expression.csv --labels diagnosis --groups patient --batch plate --embed
  featurenet evaluate expression.csv --labels diagnosis --supervised
  featurenet evaluate train.csv --labels diagnosis --test cohort2.csv --embed
  featurenet evaluate spectra.csv --target protein --embed --plot protein.png
  featurenet evaluate friends.edgelist --labels interests.txt
  featurenet evaluate friends.edgelist --links
"""

import argparse
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli import given_graphs, scoring
from featurenet_dist.cli.data_options import add_data_options
from featurenet_dist.cli.options import add_settings, given_settings, print_result
from featurenet_dist.errors import InputError
from featurenet_dist.settings import SPECS, Settings

if TYPE_CHECKING:
    from featurenet_dist.evaluation.design import Design
    from featurenet_dist.io import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="FILE|RUN", help="features, a finished run, or data to embed")
    parser.add_argument("--embed", action="store_true", help="embed the data first, without its labels")
    parser.add_argument("--supervised", action="store_true", help="embed with the labels, afresh in each fold")
    parser.add_argument("--cluster", choices=("dbscan",), help="also cluster the features, and compare with the labels")
    parser.add_argument("--multilabel", action="store_true", help="the --labels file gives rows several labels each")
    parser.add_argument(
        "--links",
        type=float,
        nargs="?",
        const=0,
        metavar="SHARE",
        help="hide and predict a graph's links (default: 0.2)",
    )
    given_graphs.add_graph_options(parser)
    scoring.add_scoring_options(parser)
    scoring.add_result_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.store.run import is_run

    if args.links is not None or given_graphs.is_graph(args):
        given_graphs.evaluate_graph(args)
        return
    if args.multilabel:
        given_graphs.evaluate_label_sets(args)
        return
    given = given_settings(args)
    settings = Settings(**given)
    shaping = [name for name in given if name != "random_state" and not SPECS[name].resource]
    embeds, from_run = bool(args.embed or args.supervised or args.config or shaping), is_run(args.data)
    _check_flags(args, embeds, from_run)
    scoring.check_results(args)
    data = scoring.read_scorable(args)
    if from_run:
        _check_run(args, data)
    if data.target is not None and (args.supervised or args.cluster):
        raise InputError("--supervised and --cluster need classes. To learn a target, use `featurenet fit --target`.")
    design = scoring.read_design(args, data, settings.random_state)
    test = scoring.read_test(args, data)
    score, features = _score(data, test, design, settings, embeds, args.supervised)

    in_graph = None
    if embeds or from_run:
        repeats_training = args.no_groups and score.n_related_to_training > 0
        in_graph = repeats_training or not (test or args.supervised)
    result = score.as_dict() | {"held_out": test is not None, "test_rows_in_graph": in_graph}
    if args.cluster:
        from featurenet_dist.evaluation.cluster import cluster_agreement

        result["cluster"] = cluster_agreement(features, data.labels, args.cluster)
    scoring.write_results(args, score.predictions, (test or data).row_names)
    print_result(args, result, _text(score, result, args))


def _check_flags(args: argparse.Namespace, embeds: bool, from_run: bool) -> None:
    if args.cluster and (args.supervised or args.test):
        raise InputError("--cluster scores the features of one file, made without labels. Leave out one of the flags.")
    if from_run and (embeds or args.test):
        raise InputError(f"{args.data} is a finished run, which is scored as it is. To embed or test, give its data.")


def _check_run(args: argparse.Namespace, data: "Dataset") -> None:
    from featurenet_dist.cli.exports import check_beside_model
    from featurenet_dist.pipeline.results import stored_model
    from featurenet_dist.store.run import read_run

    run = read_run(args.data)
    for path in filter(None, (args.predictions, args.plot)):
        check_beside_model(path, run, args)
    scoring.refuse_fitted_column(args.labels or args.target, data, stored_model(run).column_names)


def _score(
    data: "Dataset", test: "Dataset | None", design: "Design", settings: Settings, embeds: bool, supervised: bool
) -> tuple[Any, Any]:
    """The score, and the features of `data` unless each fold has its own."""
    from featurenet_dist.evaluation.design import Cohort
    from featurenet_dist.evaluation.validation import score_cohort, score_features, score_refitting
    from featurenet_dist.rows import in_memory

    cohort = Cohort.of(test, data, design) if test else None
    if not embeds:
        features, placed = in_memory(data.X), test and test.X
    else:
        from featurenet_dist.estimator import FeatureNet, SupervisedFeatureNet

        make_model = partial(SupervisedFeatureNet if supervised else FeatureNet, **asdict(settings))
        if supervised and test is None:
            return score_refitting(make_model, data.X, design), None
        model = make_model()
        features = model.fit_transform(data.X, data.labels if supervised else None)
        placed = test and model.transform(test.X)
    if cohort is None:
        return score_features(features, design, settings.n_jobs), features
    return score_cohort(features, design, placed, cohort, settings.n_jobs), features


def _text(score: Any, result: dict[str, Any], args: argparse.Namespace) -> str:
    lines = [score.metrics.describe()]
    if "f1_micro" in result:
        spread = "" if result["held_out"] else f" ± {score.f1_micro_std:.3f} over the folds"
        lines.insert(0, f"{'f1_micro':17}  {score.f1_micro:.3f}{spread}")
    if score.unseen_batches:
        name = "r2" if "r2" in result else "accuracy"
        lines.append(f"On batches that the model has not seen, {name} is {score.unseen_batches.value:.3f}.")
    if score.p_value is not None:
        lines.append(f"p = {score.p_value:.3g}, against {args.permutations} shuffles of the labels.")
    rows = scoring.describe_rows(score, result["held_out"])
    lines.append(f"{rows}, with C = {score.C:g}. Nothing but C was tuned here.")
    if score.n_related_to_training:
        fate = "were scored all the same" if args.no_groups else "were left out"
        lines.append(f"{score.n_related_to_training} test rows repeat or are related to training rows, and {fate}.")
    elif result["test_rows_in_graph"] is not None:
        lines.append(scoring.IN_GRAPH[result["test_rows_in_graph"]])
    for name, value in result.get("cluster", {}).items():
        lines.append(f"{name}  {value:.3f}" if isinstance(value, float) else f"{name}  {value}")
    return "\n".join(lines)
