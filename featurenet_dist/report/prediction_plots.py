"""Pictures of out-of-fold predictions, on matplotlib axes."""

from typing import Any

import numpy as np

from featurenet_dist.evaluation.metrics import class_metrics, target_metrics
from featurenet_dist.evaluation.predictions import Predictions
from featurenet_dist.report.classes import Classes

#: With more classes than these, cells hold no counts, and then the axes no names.
MAX_COUNTED, MAX_NAMED = 15, 40


def plot_predictions(predictions: Predictions, ax: Any) -> Any:
    """Draw the confusion matrix, or for a continuous target, predicted against measured values. Returns `ax`."""
    return (_plot_values if predictions.classes is None else _plot_confusion)(predictions, ax)


def _plot_values(predictions: Predictions, ax: Any) -> Any:
    measured, predicted = predictions.truth[predictions.scored], predictions.predicted[predictions.scored]
    found = target_metrics(predictions)
    ax.axline((measured.mean(), measured.mean()), slope=1, color="0.6", linewidth=1, zorder=0)
    ax.scatter(measured, predicted, s=14, alpha=0.7, linewidths=0, rasterized=len(measured) > 2000)
    ax.text(0.04, 0.96, f"R² = {found.r2:.3f}\nRMSE = {found.rmse:.4g}", va="top", transform=ax.transAxes)
    ax.set(xlabel="Measured", ylabel="Predicted")
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _plot_confusion(predictions: Predictions, ax: Any) -> Any:
    found = class_metrics(predictions)
    counts = np.array(found.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="Share of the true class", shrink=0.7)
    ax.set(xlabel="Predicted class", ylabel="True class", xticks=[], yticks=[])
    if len(counts) <= MAX_NAMED:
        names = Classes(np.arange(len(counts)), found.classes).short_names()
        style = {"parse_math": False, "fontsize": 9 if len(names) <= MAX_COUNTED else 6}
        ax.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) * len(names) > 30 else 0, **style)
        ax.set_yticks(range(len(names)), names, **style)
    if len(counts) <= MAX_COUNTED:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    return ax
