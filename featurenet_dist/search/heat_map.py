"""The K × τ heat map of the paper's Figure 3."""

from typing import Any

import numpy as np

MAX_CELLS_WITH_NUMBERS = 120


def plot_heat_map(trials: Any, ax: Any) -> Any:
    """Draw the best F1-micro at each K and τ of a table of trials. A cell that was not scored stays blank."""
    best = trials.groupby(["k", "tau"])["f1_micro"].max().unstack()
    image = ax.imshow(best.to_numpy(float), origin="lower", aspect="auto", cmap="RdYlBu_r")
    ax.set_xticks(range(best.shape[1]), [f"{tau:g}" for tau in best.columns])
    ax.set_yticks(range(best.shape[0]), [f"{k:g}" for k in best.index])
    ax.set(xlabel="threshold τ", ylabel="density K")
    ax.figure.colorbar(image, ax=ax, label="best F1-micro (tuned, so optimistic)")
    if best.size <= MAX_CELLS_WITH_NUMBERS:
        for row, column in np.argwhere(best.notna()):
            value = best.iat[row, column]
            colour = "white" if abs(image.norm(value) - 0.5) > 0.35 else "black"
            ax.text(column, row, f"{value:.3f}", ha="center", va="center", fontsize=7, color=colour)
    return ax
