"""The K × τ heat map of the paper's Figure 3."""

from typing import Any

import numpy as np

MAX_CELLS_WITH_NUMBERS = 120
#: The first of these that a table has is what its search maximised.
FIGURE_NAMES = {"r2": "R²", "auc": "AUC", "balanced_accuracy": "balanced accuracy", "f1_micro": "F1-micro"}


def figure_of(trials: Any) -> str:
    return next((name for name in FIGURE_NAMES if name in trials), "f1_micro")


def plot_heat_map(trials: Any, ax: Any) -> Any:
    """Draw the best score at each K and τ, or for a given graph each p and q. An unscored cell stays blank."""
    figure = figure_of(trials)
    axes = {"k": "density K", "tau": "threshold τ"} if "k" in trials else {"p": "return p", "q": "in-out q"}
    best = trials.groupby(list(axes))[figure].max().unstack()
    image = ax.imshow(best.to_numpy(float), origin="lower", aspect="auto", cmap="RdYlBu_r")
    ax.set_xticks(range(best.shape[1]), [f"{tau:.3g}" for tau in best.columns])
    ax.set_yticks(range(best.shape[0]), [f"{k:g}" for k in best.index])
    ax.set(xlabel=axes[best.columns.name], ylabel=axes[best.index.name])
    ax.figure.colorbar(image, ax=ax, label=f"best {FIGURE_NAMES[figure]} (tuned, so optimistic)")
    if best.size <= MAX_CELLS_WITH_NUMBERS:
        for row, column in np.argwhere(best.notna()):
            value = best.iat[row, column]
            colour = "white" if abs(image.norm(value) - 0.5) > 0.35 else "black"
            ax.text(column, row, f"{value:.3f}", ha="center", va="center", fontsize=7, color=colour)
    return ax
