"""What `embed`, `evaluate` and `tune` do with a graph that the user brings."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from featurenet_dist.cli.data_options import read_options
from featurenet_dist.cli.options import given_settings, print_result
from featurenet_dist.errors import InputError
from featurenet_dist.progress import log
from featurenet_dist.settings import GRAPH_DEFAULTS, Settings

if TYPE_CHECKING:
    from featurenet_dist.io import Dataset

#: The flags for tables, and the settings that link their rows.
FOR_TABLES = ("names", "columns", "ignore", "keep", "transpose", "matrix", "k", "tau", "supervised", "remove_batch")
FOR_CLASSES = ("target", "batch", "test", "cluster", "predictions", "plot", "permutations", "supervised")


def add_graph_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "a graph as DATA", "Its defaults are -d 128 --n-walks 160 --walk-length 20 --window 5. See docs/graphs.md."
    ).add_argument
    add("--edge-list", action="store_true", help="DATA has a line for each link (default: follow its name and lines)")
    add("--directed", action="store_true", help="a link leads only from its first node to its second")
    add("--weights", metavar="COLUMN|none", help="the links' weights (default: the third column, or weight or score)")


def is_graph(args: argparse.Namespace) -> bool:
    from featurenet_dist.io.edge_detection import is_edge_list

    return bool(args.edge_list or args.directed or args.weights) or is_edge_list(args.data, read_options(args))


def graph_settings(args: argparse.Namespace) -> Settings:
    return Settings(**GRAPH_DEFAULTS | given_settings(args)).replace(metric="precomputed")


def read_graph_data(args: argparse.Namespace, with_labels: bool = True) -> "Dataset":
    """A row for each node, and the user is told what was read."""
    from featurenet_dist.io.edge_lists import read_graph

    refuse_flags(args, FOR_TABLES, "a graph")
    options = read_options(args) if with_labels else replace(read_options(args), labels=None)
    network, data = read_graph(args.data, args.directed, args.weights or "auto", options)
    kind = "directed" if network.directed else "undirected"
    facts = [f"{len(network.names)} nodes and {network.n_links} {kind} links", *data.notes, *data.doubts]
    (log.warning if data.doubts else log.info)("Read %s: %s", args.data, "; ".join(facts))
    return data


def refuse_flags(args: argparse.Namespace, names: Iterable[str], what: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name in names if getattr(args, name, None)]:
        raise InputError(f"{' and '.join(given)} cannot be used with {what}. Leave that out.")


def evaluate_graph(args: argparse.Namespace) -> None:
    """Score a graph's vectors on its nodes' labels, or without any on hidden links."""
    from featurenet_dist import pipeline
    from featurenet_dist.evaluation.links import HELD_OUT_SHARE, evaluate_links

    refuse_flags(args, FOR_CLASSES, "a graph, whose vectors can be written with `embed` and scored as a table")
    if args.labels and args.links is not None:
        raise InputError("One thing is predicted at a time. Leave out --labels or --links.")
    settings, data = graph_settings(args), read_graph_data(args, with_labels=False)
    if args.labels:
        labels = label_sets(args, data)
        _score_label_sets(args, replace(data, X=pipeline.fit(data, settings).features), labels)
    else:
        share = args.links or HELD_OUT_SHARE
        score = evaluate_links(data.X, share=share, directed=args.directed, **vars(settings))
        print_result(args, score.as_dict(), score.describe())


def evaluate_label_sets(args: argparse.Namespace) -> None:
    """Score a file of features whose rows have several labels each."""
    from featurenet_dist.cli.data_options import read_data
    from featurenet_dist.cli.scoring import require_scorable

    refuse_flags(args, (*FOR_CLASSES, "embed"), "--multilabel")
    if not args.labels:
        raise InputError("--multilabel needs --labels FILE, with a name and its labels on each line.")
    data = read_data(args.data, args, options=replace(read_options(args), labels=None))
    if data.supervised:
        require_scorable(data)
    _score_label_sets(args, data, label_sets(args, data))


def label_sets(args: argparse.Namespace, data: "Dataset") -> list[set[str]]:
    from featurenet_dist.io.label_sets import read_label_sets

    names = data.row_names or [str(row) for row in range(data.X.shape[0])]
    labels = read_label_sets(args.labels, names, args.encoding)
    if unlabelled := labels.count(set()):
        log.warning("%d of %d rows have no label in %s, and are not scored.", unlabelled, len(labels), args.labels)
    return labels


def _score_label_sets(args: argparse.Namespace, data: "Dataset", labels: list[set[str]]) -> None:
    from featurenet_dist.evaluation import PAPER_C, evaluate
    from featurenet_dist.rows import in_memory

    settings, groups = Settings(**given_settings(args)), False if args.no_groups else data.groups
    options = {"n_folds": args.folds, "seed": settings.random_state, "threads": settings.n_jobs}
    score = evaluate(in_memory(data.X), labels, groups=groups, C=args.C or PAPER_C, **options)
    print_result(args, score.as_dict(), score.describe())
