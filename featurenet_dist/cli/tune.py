"""Search K, τ, p, q and C on Ray Tune, and estimate how well the winner does on rows that had no say in the choice.

A setting given as a flag is fixed. In a TOML file, a list is searched and a single value is fixed.
The same command resumes an interrupted search.

examples:
  featurenet tune expression.csv --labels diagnosis --run search
  featurenet tune expression.csv --labels diagnosis --run search --trials 60 --time 600
  featurenet tune train.npz --test test.npz --run search
  featurenet tune mnist1000.npz --grid paper --run grid
  featurenet embed expression.csv --labels diagnosis --config search/best.toml -o features.csv
"""

import argparse
from typing import TYPE_CHECKING, Any

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.options import add_settings, print_result
from featurenet_dist.cli.scoring import IN_GRAPH, add_scoring_options, groups_to_use, read_test, require_scorable
from featurenet_dist.errors import InputError
from featurenet_dist.settings import SPECS, read_toml, setting_name

if TYPE_CHECKING:
    from featurenet_dist.search import SearchResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="samples with labels")
    parser.add_argument("--run", required=True, metavar="DIR", help="a folder for the progress and the results")
    add = parser.add_argument_group("search").add_argument
    add("--grid", metavar="paper|FILE.toml", help="try every combination, in place of a budgeted search")
    add("--trials", type=int, metavar="N", help="graphs for Optuna to propose (default: 20)")
    add("--time", type=float, metavar="SECONDS", help="stop after this long; the same command goes on")
    add("--no-dashboard", action="store_true", help="save the memory and time of Ray's dashboard")
    add_scoring_options(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.search import tune

    space = _space(args)
    use_groups = space.pop("groups", True)
    if not isinstance(use_groups, bool):
        raise InputError("In a search's file, groups must be true or false. Name the groups with --groups.")
    dataset = read_data(args.data, args)
    require_scorable(dataset)
    test = read_test(args, dataset)
    result = tune(
        dataset.X,
        dataset.labels,
        args.run,
        groups=groups_to_use(dataset, args.no_groups or not ((use_groups and args.grid != "paper") or args.groups)),
        grid="paper" if args.grid == "paper" else bool(args.grid),
        trials=args.trials,
        time=args.time,
        test=None if test is None else (test.X, test.labels),
        n_folds=args.folds,
        dashboard=not args.no_dashboard,
        **space,
    )
    print_result(args, result.as_dict(), _text(result, args.run))


def _space(args: argparse.Namespace) -> dict[str, Any]:
    """Flags win over the grid's file, and that over the config."""
    space = {}
    for path in (args.config, None if args.grid == "paper" else args.grid):
        for key, value in read_toml(path).items() if path else ():
            space[{"c": "C", "groups": "groups"}.get(key.lower()) or setting_name(key)] = value
    return space | {name: value for name in (*SPECS, "C") if (value := getattr(args, name)) is not None}


def _text(result: "SearchResult", folder: str) -> str:
    spread = "" if result.test else f" ± {result.nested_f1_micro_std:.3f}"
    failed = f", and {result.n_failed} failed" if result.n_failed else ""
    lines = [
        f"estimate_f1_micro   {result.estimate_f1_micro:.3f}{spread}  (tuned; by {result.estimate_method})",
        f"selection_f1_micro  {result.selection_f1_micro:.3f}  (tuned; the winner's own score, inflated by the choice)",
        f"best_params         {', '.join(f'{name} = {value}' for name, value in result.best_params.items())}",
        IN_GRAPH[result.test_rows_in_graph],
        f"{result.n_embeddings} embeddings were scored{failed}. {folder} has trials.csv, best.toml and heat_map.png.",
    ]
    return "\n".join(lines if result.complete else [*lines, "The time ran out. The same command goes on from here."])
