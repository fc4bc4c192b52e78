"""Search for better settings on Ray Tune, and estimate how well the winner does on rows that had no say in the choice.

The defaults are kept unless a rival is ahead by more than noise, while a grid takes the best score.
A setting given as a flag is fixed. In a TOML file, a list is searched and a single value is fixed.
The same command resumes an interrupted search.

examples:
  featurenet tune expression.csv --labels diagnosis --run search
  featurenet tune expression.csv --labels diagnosis --run search --trials 60 --time 600
  featurenet tune expression.csv --labels diagnosis --run search --scoring balanced_accuracy
  featurenet tune spectra.csv --target protein --run search
  featurenet tune train.npz --test test.npz --run search
  featurenet tune mnist1000.npz --grid paper --run grid
  featurenet tune friends.edgelist --labels interests.txt --run search
  featurenet embed expression.csv --labels diagnosis --config search/best.toml -o features.csv
"""

import argparse
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli import given_graphs
from featurenet_dist.cli.data_options import add_data_options
from featurenet_dist.cli.options import add_settings, print_result
from featurenet_dist.cli.scoring import IN_GRAPH, add_scoring_options, read_scorable, read_test
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.settings import GRAPH_DEFAULTS, SPECS, read_toml, setting_name

if TYPE_CHECKING:
    from featurenet_dist.search import SearchResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="samples with labels or a target")
    parser.add_argument("--run", required=True, metavar="DIR", help="a folder for the progress and the results")
    add = parser.add_argument_group("search").add_argument
    add("--scoring", metavar="NAME", help="f1_micro (default), balanced_accuracy or auc; r2 for a --target")
    add("--grid", metavar="paper|FILE.toml", help="try every combination, in place of a budgeted search")
    add("--trials", type=int, metavar="N", help="graphs for Optuna to propose (default: 20)")
    add("--time", type=float, metavar="SECONDS", help="stop after this long; the same command goes on")
    add("--no-dashboard", action="store_true", help="save the memory and time of Ray's dashboard")
    given_graphs.add_graph_options(parser)
    add_scoring_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.evaluation.design import Design
    from featurenet_dist.search.given_graphs import GraphProblem
    from featurenet_dist.search.request import Request
    from featurenet_dist.search.space import Space
    from featurenet_dist.search.tuning import search, search_graph, with_recipe

    values = _space(args)
    use_groups = values.pop("groups", args.grid != "paper")
    if not isinstance(use_groups, bool):
        raise InputError("In a search's file, groups must be true or false. Name the groups with --groups.")
    request = Request(bool(args.grid), args.trials, args.time, not args.no_dashboard)
    if given_graphs.is_graph(args):
        given_graphs.refuse_flags(args, given_graphs.FOR_CLASSES, "a graph")
        space, data = (
            Space.of(GRAPH_DEFAULTS | values | {"metric": "precomputed"}),
            given_graphs.read_graph_data(args, with_labels=False),
        )
        labels = given_graphs.label_sets(args, data) if args.labels else None
        result = search_graph(GraphProblem.of(data, labels, space, args.folds, args.scoring), args.run, space, request)
    else:
        space = Space.of(with_recipe(values, "paper" if args.grid == "paper" else bool(args.grid)))
        data = read_scorable(args)
        plain = args.no_groups or not (use_groups or args.groups)
        design = Design.of(data, plain, space.C, args.folds, space.settings.random_state)
        result = search(data, design, read_test(args, data), args.run, space, request, args.scoring)
    if not result.complete:
        log.warning("The time ran out. The same command goes on from here.")
    print_result(args, result.as_dict(), _text(result, args.run))


def _space(args: argparse.Namespace) -> dict[str, Any]:
    """Flags win over the grid's file, and that over the config."""
    space = {}
    for path in (args.config, None if args.grid == "paper" else args.grid):
        for key, value in read_toml(path).items() if path else ():
            space[{"c": "C", "groups": "groups"}.get(key.lower()) or setting_name(key)] = value
    return space | {name: value for name in (*SPECS, "C") if (value := getattr(args, name)) is not None}


def _text(result: "SearchResult", folder: str) -> str:
    scoring = result.scoring
    figures = {
        "estimate": (result.estimate, f"tuned; by {result.estimate_method}"),
        "untuned": (result.untuned, "the defaults, on the same folds"),
        "selection": (result.selection, "tuned; the winner's own score, inflated by the choice"),
    }
    table = {
        f"{kind}_{scoring}": f"{value:.3f}  ({how})" for kind, (value, how) in figures.items() if value is not None
    }
    if result.unseen_batches:
        table["unseen_batches"] = f"{result.unseen_batches[scoring]:.3f}  (the winner, with whole batches held out)"
    if result.majority_rate is not None:
        rate = result.test["majority_rate"] if result.test else result.majority_rate
        table["majority_rate"] = f"{rate:.3f}  (the accuracy of always naming the largest class)"
    table["best_params"] = ", ".join(f"{name} = {value}" for name, value in result.best_params.items())
    width = max(map(len, table))
    failed = f", and {result.n_failed} failed" if result.n_failed else ""
    return "\n".join(
        [
            *(f"{name:{width}}  {text}" for name, text in table.items()),
            _verdict(result),
            IN_GRAPH[result.test_rows_in_graph],
            f"{result.n_embeddings} embeddings were scored{failed}. Wrote trials.csv and best.toml to {folder}",
        ]
    )


def _verdict(result: "SearchResult") -> str:
    if result.kept_defaults:
        return "Tuning did not help: no rival was ahead by more than noise, so the defaults are kept."
    if result.tuning_helped is None:
        return "Whether tuning helped cannot be told."
    figures = f"{result.nested:.3f}, and the defaults {result.untuned_nested:.3f}"
    verdict = "helped" if result.tuning_helped else "did not help"
    return f"Tuning {verdict}: on rows that had no say in the choice of settings or C, it scores {figures}."
