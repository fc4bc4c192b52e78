"""Score FeatureNet beside other ways to reduce the same data, on the same folds.

A method that uses labels is fitted inside each fold. One that fails is reported, and the rest go on.

examples:
  featurenet compare expression.csv --labels diagnosis
  featurenet compare digits.csv --labels label --methods featurenet,umap,tsne --option perplexity=20
  featurenet compare train.csv --labels diagnosis --test cohort.csv --methods all --json
"""

import argparse
from collections.abc import Mapping
from typing import Any

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.options import add_settings, given_settings, print_result
from featurenet_dist.cli.scoring import add_scoring_options, groups_to_use, read_test, require_scorable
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
    add("data", metavar="DATA", help="samples × features, with labels")
    add(
        "--methods",
        metavar="NAME,…",
        help=f"any of {', '.join(METHODS)}; `paper` is the paper's eleven, and `all` is all (default: the quick ones)",
    )
    add("--option", metavar="[METHOD.]NAME=VALUE", action="append", help="such as perplexity=20; may be repeated")
    add_scoring_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.evaluation import PAPER_C
    from featurenet_dist.evaluation.compare import compare

    settings, options = given_settings(args), parse_options(args.option)
    data = read_data(args.data, args)
    require_scorable(data)
    test = read_test(args, data)
    results = compare(
        data.X,
        data.labels,
        args.methods,
        groups=groups_to_use(data, args.no_groups),
        test=(test.X, test.labels) if test else None,
        options=options,
        column_names=data.column_names,
        C=args.C or PAPER_C,
        n_folds=args.folds,
        **settings,
    )
    print_result(args, results, _table(results))
    if all("error" in result for result in results.values()):
        raise InputError("No method could be scored.")


def _table(results: Mapping[str, Mapping[str, Any]]) -> str:
    scored = {name: result for name, result in results.items() if "error" not in result}
    width = max(map(len, ["method", *results]))
    lines = [f"{'method':{width}}  {'F1-micro':13}  {'F1-macro':13}  features  seconds  fitted on"]
    for name, result in sorted(scored.items(), key=lambda item: -item[1]["f1_micro"]):
        scores = "  ".join(f"{_with_spread(result, key):13}" for key in ("f1_micro", "f1_macro"))
        lines.append(
            f"{name:{width}}  {scores}  {result['dimensions']:8}  {result['seconds']:7.2f}  {result['fitted_on']}"
        )
    lines += [
        f"{name:{width}}  not scored: {result['error']}" for name, result in results.items() if name not in scored
    ]
    lines.append("")
    for name, result in scored.items():
        if columns := result.get("columns"):
            lines.append(f"{name} chose: {', '.join(columns[:NAMES_SHOWN])}{', …' * (len(columns) > NAMES_SHOWN)}")
    used = {result["fitted_on"] for result in scored.values()}
    lines += [f"{key}: {meaning}." for key, meaning in LEGEND.items() if key in used]
    return "\n".join([*lines, "Nothing but the classifier's C was tuned."])


def _with_spread(result: Mapping[str, Any], key: str) -> str:
    return f"{result[key]:.3f}" + (f" ± {result[f'{key}_std']:.3f}" if result["n_folds"] > 1 else "")
