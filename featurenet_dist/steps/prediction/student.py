"""A fit to the stack's own predictions for unlabelled rows, which carries what the graph knows back to the columns.

The graph misplaces a few rows among other classes. A smooth function of a wide view cannot follow those mistakes.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from featurenet_dist.steps.prediction.ensemble import Views
from featurenet_dist.steps.prediction.points import Points
from featurenet_dist.steps.prediction.ridge import KernelRidges
from featurenet_dist.steps.prediction.selection import NARROW_VIEWS, Choice
from featurenet_dist.values import Value

TAUGHT_ROWS = 2000
#: Its share of a prediction, if the stack rests on the graph alone.
MOST_SHARE = 0.5
KERNEL = ("cosine", 0.3)


@dataclass(frozen=True)
class Student(Value):
    view: str
    points: Points
    ridges: KernelRidges
    share: float

    def blend(self, stacked: np.ndarray, queries: Views) -> np.ndarray:
        own = self.ridges.predict(self.points, queries[self.view], np.float64)[0]
        return (1 - self.share) * stacked + self.share * own


def count_taught(n_rows: int, n_labelled: int) -> int:
    """None are taught unless they outnumber the labelled rows."""
    count = min(n_rows - n_labelled, TAUGHT_ROWS)
    return count if count > n_labelled else 0


def taught_rows(n_rows: int, labelled: np.ndarray) -> np.ndarray:
    unlabelled = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(n_rows), labelled))
    return np.sort(unlabelled[: count_taught(n_rows, len(labelled))])


def fit_student(
    choice: Choice, read: Callable[[Collection[str]], Views], teach: Callable[[Views], np.ndarray]
) -> Student | None:
    """`read` gives the taught rows in the named views, and `teach` the stack's predictions for them."""
    on_graph = sum(weight for each, weight in zip(choice.local, choice.weights, strict=False) if each.view == "graph")
    if not on_graph:
        return None
    view = min((name for name in choice.view_errors if name not in NARROW_VIEWS), key=choice.view_errors.__getitem__)
    views = read({view, *choice.used_views})
    ridges = KernelRidges.fit(views[view], None, teach(views), [KERNEL])
    return Student(view, views[view], ridges, MOST_SHARE * float(on_graph / choice.weights.sum()))
