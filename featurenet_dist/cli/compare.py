"""Score FeatureNet beside other ways to reduce the same data, on the same folds.

A method that uses labels is fitted inside each fold. One that fails is reported, and the rest go on.

examples:
  featurenet compare expression.csv --labels diagnosis
  featurenet compare digits.csv --labels label --methods featurenet,umap,tsne --option perplexity=20
  featurenet compare train.csv --labels diagnosis --test cohort.csv --methods all --json
  featurenet compare spectra.csv --target protein --plot methods.png
"""

import argparse
from collections.abc import Mapping
from typing import Any

from featurenet_dist.cli import scoring
from featurenet_dist.cli.data_options import add_data_options
from featurenet_dist.cli.options import add_settings, print_result, read_settings
from featurenet_dist.errors import InputError
from featurenet_dist.methods import METHODS, parse_options

NAMES_SHOWN = 20
LEGEND = {
    "all rows": "fitted once, on the values of all rows and none of their labels",
    "each fold": "fitted afresh in each fold, without its test rows; seconds are for one fold",
    "training rows": "fitted without the held-out rows, which were scored once",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="samples × features, with labels or a target")
    add(
        "--methods",
        metavar="NAME,…",
        help=f"any of {', '.join(METHODS)}; `paper` is the paper's eleven, and `all` is all (default: the quick ones)",
    )
    add("--option", metavar="[METHOD.]NAME=VALUE", action="append", help="such as perplexity=20; may be repeated")
    scoring.add_scoring_options(parser)
    scoring.add_result_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.evaluation.compare import Comparison

    settings, options = read_settings(args), parse_options(args.option)
    scoring.check_results(args)
    data = scoring.read_scorable(args)
    design = scoring.read_design(args, data, settings.random_state)
    test = scoring.read_test(args, data)
    comparison = Comparison(data, design, test, settings)
    results = comparison.run(args.methods, options)
    if comparison.scores:
        predictions = {name: score.predictions for name, score in comparison.scores.items()}
        scoring.write_results(args, predictions, (test or data).row_names)
    print_result(args, results, _text(results, comparison.scores, test is not None))
    if not comparison.scores:
        raise InputError("No method could be scored.")


def _text(results: Mapping[str, Mapping[str, Any]], scores: Mapping[str, Any], held_out: bool) -> str:
    from featurenet_dist.evaluation.metrics import advantage, aligned

    ranked = sorted(scores, key=lambda name: -scores[name].value)
    failures = [f"{name}  not scored: {result['error']}" for name, result in results.items() if name not in scores]
    if not ranked:
        return "\n".join(failures)
    cells = [{"method": name} | _cells(results[name]) for name in ranked]
    lines = [*aligned([list(cells[0]), *(list(row.values()) for row in cells)]), *failures, ""]
    best, first = scores[ranked[0]], results[ranked[0]]
    lines.append(f"{scoring.describe_rows(best, held_out)}. {_baseline(first)}")
    if len(ranked) > 1:
        gain, low, high = advantage(best.predictions, scores[ranked[1]].predictions)
        verdict = "" if low > 0 else ", which is within noise"
        lines.append(f"{ranked[0]} leads {ranked[1]} by {gain:.3f} (95% interval {low:.3f} to {high:.3f}){verdict}.")
    for name in ranked:
        if scaling := results[name].get("scaling"):
            lines.append(f"{name} did best on {scaling} data, of raw, standardised and, where it applies, logged.")
        if columns := results[name].get("columns"):
            more = ", …" if len(columns) > NAMES_SHOWN else ""
            lines.append(f"{name} chose: {', '.join(columns[:NAMES_SHOWN])}{more}")
    used = {results[name]["fitted_on"] for name in ranked}
    lines += [f"{key}: {meaning}." for key, meaning in LEGEND.items() if key in used]
    return "\n".join([*lines, "Nothing else but C was tuned."])


def _cells(result: Mapping[str, Any]) -> dict[str, str]:
    if "r2" in result:
        leading, others = "r2", {"RMSE": f"{result['rmse']:.4g}"}
    else:
        figures = {"balanced": result["balanced_accuracy"], "F1-macro": result["f1_macro"], "AUC": result["auc"]}
        leading = "accuracy"
        others = {heading: "" if value is None else f"{value:.3f}" for heading, value in figures.items()}
    low, high = result["intervals"][leading]
    cells = {leading: f"{result[leading]:.3f}", "95% interval": f"{low:.3f}-{high:.3f}"} | others
    if result["unseen_batches"]:
        cells["unseen batches"] = f"{result['unseen_batches'][leading]:.3f}"
    if result["p_value"] is not None:
        cells["p"] = f"{result['p_value']:.3g}"
    fit = {"features": str(result["dimensions"]), "seconds": f"{result['seconds']:.2f}"}
    return cells | fit | {"fitted on": result["fitted_on"]}


def _baseline(result: Mapping[str, Any]) -> str:
    if "r2" in result:
        return f"Always giving the mean has an RMSE of {result['baseline_rmse']:.4g}."
    return f"The majority class gives an accuracy of {result['majority_rate']:.3f}."
