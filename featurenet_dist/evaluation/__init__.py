"""Cross-validated scores of features."""

from featurenet_dist.evaluation.design import PAPER_C
from featurenet_dist.evaluation.links import evaluate_links
from featurenet_dist.evaluation.results import Score, TargetScore
from featurenet_dist.evaluation.score import evaluate, evaluate_held_out, evaluate_refitting

__all__ = ["PAPER_C", "Score", "TargetScore", "evaluate", "evaluate_held_out", "evaluate_links", "evaluate_refitting"]
