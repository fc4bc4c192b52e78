"""Link the rows of a data file, and keep the K-τ graph in a run. `walk` and `train` go on from there.

examples:
  featurenet graph expression.csv --run run.zarr
  featurenet graph reuters.npz --recipe paper --tau 0.5 --k 50 --run run.zarr --edges links.edg
"""

import argparse

from featurenet_dist.cli.data_options import add_data_options, read_data
from featurenet_dist.cli.exports import inputs_of, source_of, tell_notes
from featurenet_dist.cli.options import add_force, add_settings, print_result, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a table, a matrix or a folder of documents")
    parser.add_argument("--run", metavar="RUN.zarr", required=True, help="where the graph is kept")
    parser.add_argument("--edges", metavar="FILE", help="also write the graph as an edge list")
    add_force(parser)
    add_data_options(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist import pipeline
    from featurenet_dist.io import write_edges
    from featurenet_dist.io.outputs import EDGES, check_destination
    from featurenet_dist.pipeline.results import finished
    from featurenet_dist.store.run import read_run

    settings = read_settings(args)
    if args.edges:
        check_destination(args.edges, inputs_of(args), EDGES, args.force)
    data = read_data(args.data, args, lazy=True)
    if args.edges:
        check_destination(args.edges, data.companions)
    with pipeline.linking(data, settings, args.run, source_of(args)) as graph:
        if args.edges:
            write_edges(args.edges, graph, force=args.force)
    record = finished(read_run(args.run), "graph")
    tell_notes(record["notes"])
    nodes, links = record["n_nodes"], record["n_links"]
    result = {"run": args.run, "nodes": nodes, "links": links, "settings": record["settings"]}
    text = f"Wrote a graph of {nodes} distinct rows and {links} stored links to {args.run}"
    print_result(args, result, f"{text}, the edges to {args.edges}" if args.edges else text)
