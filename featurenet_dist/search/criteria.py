"""What a search maximises. Each criterion gives every row a share, and the score is their mean.

So a score splits into the scores of parts, and the difference of two has a standard error, whatever the criterion.
"""

import numpy as np

from featurenet_dist.errors import InputError, suggestion
from featurenet_dist.evaluation.logistic import probabilities_of
from featurenet_dist.evaluation.metrics import auc_with_influence

CRITERIA = ("f1_micro", "balanced_accuracy", "auc", "r2")
#: These count the rows that are right.
COUNTING = ("f1_micro", "balanced_accuracy")
#: scikit-learn's names for the same.
SYNONYMS = {"accuracy": "f1_micro", "roc_auc": "auc", "roc_auc_ovr": "auc"}


def criterion_name(scoring: str | None, continuous: bool) -> str:
    if scoring is None:
        return "r2" if continuous else "f1_micro"
    name = SYNONYMS.get(scoring, scoring)
    if name not in CRITERIA:
        raise InputError(f"Unknown scoring {scoring!r}. {suggestion(str(scoring), CRITERIA)}")
    if continuous != (name == "r2"):
        raise InputError("A continuous --target is scored by r2, and classes by the others. Change --scoring.")
    return name


def row_shares(criterion: str, answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of shape (len(C), rows). `answers` are values, class numbers, or margins with a last axis for the classes."""
    if criterion == "r2":
        return 1 - (answers - truth) ** 2 / (truth.var() or 1.0)
    if criterion == "auc":
        return np.array([_auc_pseudo_values(probabilities_of(margins), truth) for margins in answers])
    predicted = answers.argmax(axis=-1) if answers.ndim == 3 else answers
    return (predicted == truth) * _weights(criterion, truth)


def brier_shares(criterion: str, margins: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's share of the negative Brier score, at the C that is best by it.

    Right or wrong says little about one row. How near its probabilities came tells a true lead from luck on fewer rows.
    """
    shares = []
    for at_one_C in margins:
        errors = probabilities_of(at_one_C)
        errors[np.arange(len(truth)), truth] -= 1
        shares.append(-np.einsum("ij,ij->i", errors, errors) * _weights(criterion, truth))
    return max(shares, key=np.mean)


def _weights(criterion: str, truth: np.ndarray) -> np.ndarray:
    if criterion == "f1_micro":
        return np.ones(len(truth))
    sizes = np.bincount(truth)
    return len(truth) / (np.count_nonzero(sizes) * sizes[truth])


def _auc_pseudo_values(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """As the jackknife defines them. Their mean over a part is not flattered by a choice made on the other rows."""
    present = np.unique(truth)
    if len(present) < 2:
        return np.full(len(truth), 0.5)
    found = [auc_with_influence(probabilities[:, label], truth == label) for label in present]
    return np.mean([auc + len(truth) * influence for auc, influence in found], axis=0)
