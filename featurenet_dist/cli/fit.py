"""Fit a model that predicts a class or a measured value, and print how well it does on rows that it has not seen.

The score comes from refitting everything in each fold, and stands beside that of a linear model of the columns.

examples:
  featurenet fit expression.csv --labels diagnosis --run model.zarr
  featurenet fit expression.csv --labels diagnosis --groups patient --class-weight balanced --run model.zarr
  featurenet fit spectra.csv --target protein --run protein.zarr --plot protein.png
  featurenet fit train.csv --labels diagnosis --test cohort2.csv --run model.zarr
"""

import argparse
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli import scoring
from featurenet_dist.cli.data_options import add_data_options
from featurenet_dist.cli.exports import check_distinct, source_of, tell_notes
from featurenet_dist.cli.options import add_settings, print_result, read_settings
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log

if TYPE_CHECKING:
    from featurenet_dist.evaluation.design import Cohort
    from featurenet_dist.evaluation.refitting import Assessment
    from featurenet_dist.io import Dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a table, a matrix or a folder of documents; see docs/formats.md")
    add("--run", metavar="MODEL.zarr", help="keep the model here, for `predict` and `explain`")
    add("--class-weight", choices=("balanced",), help="predict as if all classes were equally common")
    add("--remove-batch", action="store_true", help="join the batches of --batch; `predict` then needs --batch too")
    add("--no-score", action="store_true", help="only fit the model, which saves a refit for each fold")
    scoring.add_scoring_options(parser)
    scoring.add_result_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist import pipeline
    from featurenet_dist.batches.codes import batch_codes
    from featurenet_dist.batches.confounding import confounding_notes
    from featurenet_dist.evaluation.design import Cohort
    from featurenet_dist.evaluation.refitting import assess_by_folds, assess_on_cohort
    from featurenet_dist.recipe_options import fit_predictor

    settings = read_settings(args)
    _check_flags(args)
    scoring.check_results(args)
    data = scoring.read_scorable(args)
    if data.target is not None:
        data.labels = None
    if args.remove_batch and data.batch is not None:
        batch_codes(data.batch, data.X.shape[0])  # a fold would take rows without a batch for one more
    tell_notes(confounding_notes(data.labels, data.batch))
    design, test = scoring.read_design(args, data, settings.random_state), scoring.read_test(args, data)
    cohort = Cohort.of(test, data, design) if test else None
    if not args.no_score:
        _ = design.folds  # rows that cannot be split are refused before any work

    found = None
    if args.run or test:
        learnt = _unrelated(data) if args.no_groups else data
        recipe = partial(fit_predictor, class_weight=args.class_weight, remove_batch=args.remove_batch)
        with pipeline.fitting(learnt, settings, args.run, True, source_of(args), recipe) as fit:
            tell_notes(fit.provenance.notes)
            if test and cohort:
                found = assess_on_cohort(fit.model, data, design, test, cohort, settings)
        del fit
    wrote = [f"Wrote the model to {args.run}"] if args.run else []
    if args.no_score:
        print_result(args, {"run": args.run}, wrote[0])
        return
    if found is None:
        if args.run:
            log.info("The model is ready in %s. Its score follows; --no-score leaves that out.", args.run)
        found = assess_by_folds(data, design, settings, args.class_weight, args.remove_batch)
    scoring.write_results(args, found.predictions, (test or data).row_names)
    result, lines = _report(found, cohort, args)
    print_result(args, result | {"run": args.run}, "\n".join([*lines, *wrote]))


def _check_flags(args: argparse.Namespace) -> None:
    check_distinct(args.run, args.predictions, args.plot)
    if args.no_score and (not args.run or args.test or args.predictions or args.plot or args.permutations):
        raise InputError("--no-score only writes the model. Give --run, and leave out the flags for a score.")
    if args.class_weight and args.target:
        raise InputError("--class-weight is for classes. Leave it out, or give --labels in place of --target.")


def _unrelated(data: "Dataset") -> "Dataset":
    """Without the groups and the repeated names by which the model would hold rows out together."""
    names_repeat = data.row_names is not None and len(set(data.row_names)) < len(data.row_names)
    return replace(data, groups=None, row_names=None if names_repeat else data.row_names)


def _report(found: "Assessment", cohort: "Cohort | None", args: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    """The result for --json, and as lines of text."""
    from featurenet_dist.evaluation.metrics import advantage
    from featurenet_dist.evaluation.results import summarise

    score, baseline = summarise(found.predictions, 0), summarise(found.baseline, 0)
    figure, method = ("r2", "ridge") if found.predictions.classes is None else ("accuracy", "logistic")
    gain, low, high = advantage(found.predictions, found.baseline)
    result = {name: value for name, value in score.as_dict().items() if name != "C"}
    result |= {"held_out": cohort is not None, "p_value": found.p_value}
    result["baseline"] = {"method": f"{method} regression", figure: baseline.value, "gain": gain}
    result["baseline"]["gain_interval"] = [low, high]
    lines = [
        score.metrics.describe(),
        f"Baseline: a {method} regression on the standardised columns has {figure} {baseline.value:.3f}. "
        f"The gain over it is {gain:+.3f} ({low:+.3f} to {high:+.3f}).",
    ]
    if found.unseen_batches:
        unseen = summarise(found.unseen_batches, 0)
        result["unseen_batches"] = unseen.metrics.as_dict()
        lines.append(f"On batches that the model has not seen, {figure} is {unseen.value:.3f}.")
    if found.p_value is not None:
        lines.append(f"p = {found.p_value:.3g}, against {args.permutations} shuffles of the labels.")
    if cohort is not None:
        result |= {"n_related_to_training": cohort.n_related, "unknown_classes": cohort.unknown_classes}
    rows = scoring.describe_rows(score, cohort is not None)
    return result, [*lines, f"{rows}." if cohort else f"{rows}. Every step was refitted in each fold."]
