"""The rules by which the default recipe fills in the settings that were left open. None of them sees a label."""

from dataclasses import dataclass

import numpy as np

from featurenet_dist.settings import Settings

#: From the first of these numbers of rows to the second, each pair below moves from its first value to its second.
CROWDED_ROWS = (5_000, 50_000)
WHITENINGS, GRAPH_WEIGHTS, SMOOTHINGS = (0.75, 0.5), (0.7, 2.0), (0, 60)
#: The share of its weight that a link keeps if only one end chose it. Among many rows, such links often cross classes.
ONE_SIDED_SHARES = (1 / 2, 1 / 8)
#: The graph also takes over as the features asked for fall through this range.
FEW_FEATURES = (4, 8)
#: With fewer rows than this, later components and neighbours are mostly noise, and the recipe leans toward plain PCA.
ENOUGH_ROWS = 200
#: Where neighbours share few neighbours the graph has no communities, and skip-gram's vectors are mostly noise. Their
#: weight is in proportion to the cohesion over this range.
COHESIONS = (0.04, 0.2)
BORROWED = 0.5


@dataclass(frozen=True)
class Choices:
    settings: Settings
    n_nodes: int
    scaling: str
    #: See `blend.cohesion`. The rules that come before the neighbours do not use it.
    cohesion: float

    @property
    def evening(self) -> float:
        """How far the columns are evened out, from 0 to 1."""
        return 1 - self._crowding

    @property
    def whiten(self) -> float:
        if self.settings.whiten is not None:
            return self.settings.whiten
        return round(_between(WHITENINGS, self._crowding) * self._plenty, 3)

    @property
    def graph_weight(self) -> float:
        earned = self._plenty**0.5 * np.interp(self.cohesion, COHESIONS, np.divide(COHESIONS, COHESIONS[1]))
        given, ends = self.settings.graph_weight, (GRAPH_WEIGHTS[0] * earned, GRAPH_WEIGHTS[1])
        return round(_between(ends, self._trust), 3) if given is None else given

    @property
    def borrowed(self) -> float:
        """The share of a row's components that is replaced by its neighbours' mean, which averages noise away."""
        return BORROWED * self._plenty

    @property
    def one_sided(self) -> float:
        return _between(ONE_SIDED_SHARES, self._crowding)

    @property
    def smoothing(self) -> int:
        given = self.settings.smoothing
        return round(_between(SMOOTHINGS, self._trust)) if given is None else given

    @property
    def _plenty(self) -> float:
        return min(1, self.n_nodes / ENOUGH_ROWS)

    @property
    def _crowding(self) -> float:
        """From 0 to 1: how densely the rows cover their space, so that the graph knows more than any projection.

        Counts of words or genes vary in too many directions ever to be covered.
        """
        return float(np.interp(np.log(self.n_nodes), np.log(CROWDED_ROWS), [0, 1])) * (self.scaling != "counts")

    @property
    def _trust(self) -> float:
        """From 0 to 1: how far the graph should rule, because rows are many or too few features hold a projection."""
        return max(self._crowding, float(np.interp(self.settings.n_components, FEW_FEATURES, [1, 0])))


def _between(ends: tuple[float, float], share: float) -> float:
    return float(np.interp(share, [0, 1], ends))
