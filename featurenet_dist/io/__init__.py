"""Users' file formats, in and out. docs/formats.md describes them."""

from featurenet_dist.io.converting import convert
from featurenet_dist.io.dataset import Dataset, ReadOptions
from featurenet_dist.io.edge_lists import read_edge_list
from featurenet_dist.io.outputs import check_destination
from featurenet_dist.io.reading import read
from featurenet_dist.io.writing import check_output, write_edges, write_features

__all__ = [
    "Dataset",
    "ReadOptions",
    "check_destination",
    "check_output",
    "convert",
    "read",
    "read_edge_list",
    "write_edges",
    "write_features",
]
