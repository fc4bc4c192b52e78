"""Cross-validated scores of features."""

from featurenet_dist.evaluation.score import PAPER_C, Score, evaluate, evaluate_held_out, evaluate_refitting

__all__ = ["PAPER_C", "Score", "evaluate", "evaluate_held_out", "evaluate_refitting"]
