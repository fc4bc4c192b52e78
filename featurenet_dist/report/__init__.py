"""What people see: an HTML report of a run, and its plots for matplotlib. See docs/report.md."""

from featurenet_dist.report.communities import find_communities
from featurenet_dist.report.layout import map_rows
from featurenet_dist.report.writing import write_report

__all__ = ["find_communities", "map_rows", "write_report"]
