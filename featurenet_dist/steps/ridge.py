"""Ridge regression onto the classes, with its strength and its blend of inputs chosen by leave-one-out error."""

from itertools import chain, product
from typing import NamedTuple

import numpy as np

from featurenet_dist.kernels.parallel import on_threads
from featurenet_dist.steps.eigen import leading_eigenvectors

#: Relative to the mean squared length of a row's components.
PENALTIES = np.logspace(-3, 2, 11)
#: How far components are evened out, and the weight of the graph's features beside them.
WHITENINGS, GRAPH_WEIGHTS = (0, 0.25), (0, 0.25, 0.5, 1)


class Fit(NamedTuple):
    #: Of the leave-one-out predictions: their squared error, and how they covary with the targets.
    error: float
    agreement: np.ndarray
    coefficients: np.ndarray


def class_directions(
    scores: np.ndarray, lengths: np.ndarray, graph: np.ndarray, classes: np.ndarray, d: int, threads: int
) -> np.ndarray:
    """Coefficients, shape (columns, at most d), of the combinations of `scores` and `graph` that predict the classes.

    Fits are averaged by their leave-one-out error, which is steadier than taking the best when rows are few.
    """
    _, classes = np.unique(classes, return_inverse=True)
    targets = np.eye(classes.max() + 1)[classes]
    ridge, n = Ridge(scores, graph, targets - targets.mean(axis=0)), len(classes)
    priors = [sizes**2 / np.sum(sizes**2) for sizes in (lengths ** (1 - whiten) for whiten in WHITENINGS)]
    graph_priors = np.square(GRAPH_WEIGHTS) / (np.sum(graph**2) or 1)
    tasks = [(prior * n / penalty, graph_priors * n / penalty) for prior, penalty in product(priors, PENALTIES)]
    found = on_threads(lambda task: ridge.fits(*task), tasks, min(threads, 4))  # each holds copies of the targets
    errors, agreements, solutions = map(np.array, zip(*chain(*found), strict=True))
    # The error's own uncertainty falls with the root of n.
    trust = np.exp(-3 * np.sqrt(n) * (errors / errors.min() - 1))
    coefficients, agreement = np.tensordot(trust, solutions, 1), np.tensordot(trust, agreements, 1)
    contrasts, _ = leading_eigenvectors(agreement + agreement.T, min(d, targets.shape[1] - 1))
    return coefficients @ contrasts


def class_directions_bytes(n_rows: int, n_columns: int, n_classes: int) -> tuple[float, float]:
    """What `class_directions` holds once, and for each thread."""
    n_fits = len(PENALTIES) * len(WHITENINGS) * len(GRAPH_WEIGHTS)
    results = 16 * n_fits * n_classes * (n_classes + n_columns)
    return results + 16 * n_rows * (n_columns + n_classes), 40 * n_rows * (n_classes + 32)


class Ridge:
    """From many orthonormal `scores` and a few `graph` columns onto `targets`, all centred.

    The scores need no solve, and the graph's columns are fitted to what they leave (Frisch and Waugh 1933).
    """

    def __init__(self, scores: np.ndarray, graph: np.ndarray, targets: np.ndarray) -> None:
        self.scores, self.squares, self.graph, self.targets = scores, scores**2, graph, targets
        self.of_graph, self.of_targets = scores.T @ graph, scores.T @ targets

    def fits(self, prior: np.ndarray, graph_priors: np.ndarray) -> list[Fit]:
        """A prior is the inverse of a penalty: one for each score, and in each fit one for all the graph's columns."""
        kept = (prior / (1 + prior))[:, None]
        graph_left = self.graph - self.scores @ (kept * self.of_graph)
        targets_left = self.targets - self.scores @ (kept * self.of_targets)
        variances, turn = np.linalg.eigh(self.graph.T @ graph_left)
        turned = graph_left @ turn
        moments, linear_leverage = turned.T @ self.targets, 1 / len(turned) + self.squares @ kept
        fits = []
        for graph_prior in graph_priors:
            shrunk = (graph_prior / (1 + graph_prior * np.maximum(variances, 0)))[:, None]
            leverage = np.minimum(linear_leverage + turned**2 @ shrunk, 1 - 1e-9)
            residuals = (targets_left - turned @ (shrunk * moments)) / (1 - leverage)
            of_graph = turn @ (shrunk * moments)
            coefficients = np.vstack([kept * (self.of_targets - self.of_graph @ of_graph), of_graph])
            agreement = (self.targets - residuals).T @ self.targets
            fits.append(Fit(float(np.sum(residuals**2)) + 1e-12, agreement, coefficients))
        return fits
