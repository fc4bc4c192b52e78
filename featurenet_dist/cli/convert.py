"""Stream data files into one zarr matrix, which every other command reads block by block.

Several files are shards of one matrix, and their rows are stacked in the order given.

examples:
  featurenet convert counts.csv.gz --labels diagnosis -o counts.zarr
  featurenet convert part-*.parquet --float32 -o s3://bucket/data.zarr
"""

import argparse

from featurenet_dist.cli.data_options import add_data_options, read_options, tell_what_was_read
from featurenet_dist.cli.options import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", help="a data file, or the shards of one matrix")
    parser.add_argument("-o", "--output", required=True, metavar="OUT.zarr", help="a new folder, or an s3:// address")
    parser.add_argument("--float32", action="store_true", help="round to 7 digits, which halves the size of a table")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    from featurenet_dist.io import convert

    dataset = convert(args.data, args.output, read_options(args), args.float32)
    tell_what_was_read(dataset)
    rows = dataset.X
    kind = f"{'sparse' if rows.sparse else 'dense'} {rows.dtype}"
    result = {"output": args.output, "samples": len(rows), "features": rows.shape[1]}
    result |= {"sparse": rows.sparse, "dtype": str(rows.dtype)}
    print_result(args, result, f"Wrote {len(rows)} samples of {rows.shape[1]} features ({kind}) to {args.output}")
