"""95% confidence intervals, from each row's influence on a metric.

A row's influence is how much it moves the metric, to first order. The squared influences of independent draws add up
to the variance that a bootstrap would find, in one pass and with no seed. Related rows are one draw.
"""

import numpy as np

LEVEL = 0.95

Interval = tuple[float, float]


class Draws:
    """The independent draws behind the scored rows: each group, or else each row."""

    def __init__(self, groups: np.ndarray | None, n_rows: int) -> None:
        from scipy.special import stdtrit

        self.of_row = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.count = int(self.of_row.max()) + 1
        self._quantile = float(stdtrit(max(self.count - 1, 1), (1 + LEVEL) / 2))

    def variance(self, influence: np.ndarray) -> float:
        if self.count == 1:
            return np.inf
        totals = np.bincount(self.of_row, influence)
        return float(totals @ totals) * self.count / (self.count - 1)

    def of_mean(self, values: np.ndarray) -> Interval:
        reach = self._quantile * self.variance((values - values.mean()) / len(values)) ** 0.5
        return float(values.mean() - reach), float(values.mean() + reach)

    def of_share(self, share: float, influence: np.ndarray, trials: float, at_most: bool = True) -> Interval:
        """Wilson's interval for a metric between 0 and 1, on as many trials as would give the same variance.

        `trials` is the count if rows were independent. It stands in for a perfect score, which has no variance to go
        by. With `at_most` it is also a limit, since a small class that was all right hides its variance too.
        """
        variance = self.variance(influence)
        if variance > 1e-20:
            limit = trials * min(1.0, float(influence @ influence) / variance) if at_most else np.inf
            trials = min(limit, share * (1 - share) / variance)
        else:
            trials *= self.count / len(self.of_row)
        if trials <= 0:
            return 0.0, 1.0
        prior = self._quantile**2
        centre = (share * trials + prior / 2) / (trials + prior)
        reach = self._quantile * np.sqrt(trials * share * (1 - share) + prior / 4) / (trials + prior)
        return max(0.0, min(share, float(centre - reach))), min(1.0, max(share, float(centre + reach)))

    def of_positive(self, value: float, relative_influence: np.ndarray) -> Interval:
        """For an error, whose uncertainty is in proportion to its size. The influences are on its logarithm."""
        factor = float(np.exp(min(self._quantile * np.sqrt(self.variance(relative_influence)), 50)))
        return value / factor, value * factor
