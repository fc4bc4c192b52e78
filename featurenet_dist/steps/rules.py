"""The rules by which the default recipe fills in the settings that were left open. None of them sees a label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from featurenet_dist.graph.links import LinkRule
from featurenet_dist.settings import Settings

DEFAULT_LINKS, PAPER_LINKS = LinkRule(15, 1.0), LinkRule(7, 0.7)
#: Above this many distinct rows, neighbours are found approximately.
MAX_EXACT_NODES = 50_000
#: A row is placed among this many nodes. The next one marks where the weights reach zero.
PLACED_AMONG = 8
MIN_LINEAR, MAX_LINEAR = 50, 128
#: Once noise is taken off, the last components fade, so more are kept until rows are plenty and searching them is dear.
MIN_DENOISED = 64
#: This share of the variance of the first component that is left out counts as noise in each one that is kept. Among
#: few rows, signal lies under the noise too, so the share rises from nothing over this range of rows.
NOISE_SHARE, ROWS_TO_DENOISE = 0.9, (200, 1000)
#: Skip-gram's dimensions fall over this range of rows. More make a refit steadier, but a large graph has many
#: communities, and fewer pack those into directions that the blend can keep.
GRAPH_DIMENSIONS, ROWS_TO_PACK = (48, 32), (2_000, 5_000)
#: Vectors that only start this much smoothing do as well in fewer dimensions, which nearly halves the training.
MUCH_SMOOTHING, STARTING_DIMENSIONS = 30, 16
#: From the first of these numbers of rows to the second, each pair below moves from its first value to its second.
CROWDED_ROWS = (5_000, 50_000)
WHITENINGS, GRAPH_WEIGHTS, SMOOTHINGS = (0.75, 0.5), (0.8, 2.0), (0, 90)
#: Rows crowd their space only as far as the components' share of the variance rises through this range.
CROWDED_VARIANCE = (0.3, 0.6)
#: The share of its weight that a link keeps if only one end chose it. Among many rows, such links often cross classes.
ONE_SIDED_SHARES = (1 / 2, 1 / 8)
#: The graph also takes over as the features asked for fall through this range.
FEW_FEATURES = (4, 8)
#: With fewer rows than these, later components and then neighbours are mostly noise.
ROWS_TO_WHITEN, ROWS_TO_LINK = 200, 100
#: Where neighbours share few neighbours the graph has no communities, and skip-gram's vectors are mostly noise. Trust
#: in the graph rises from none to full over a range of cohesion, which is lower among many rows.
COHESIONS, CROWDED_COHESIONS = (0.1, 0.3), (0.08, 0.16)
#: The share of a row's components that a trusted graph replaces by its neighbours' mean, which averages noise away.
BORROWED = 0.5


def link_rule(settings: Settings) -> LinkRule:
    is_default = settings.recipe == "auto" and settings.metric != "precomputed"
    default = DEFAULT_LINKS if is_default else PAPER_LINKS
    return LinkRule(settings.k or default.k, default.tau if settings.tau is None else settings.tau)


def paper_settings(settings: Settings) -> Settings:
    """With the paper's choices filled in."""
    links, neighbors = link_rule(settings), "exact" if settings.neighbors == "auto" else settings.neighbors
    return settings.replace(k=links.k, tau=links.tau, neighbors=neighbors)


@dataclass(frozen=True)
class ViewRule:
    centred: bool
    #: How far the columns are brought to one deviation, from 0 to 1.
    standardization: float
    whiten: float
    noise_share: float
    #: The components that are kept, at least and at most, and those that are computed to choose from.
    n_least: int
    n_most: int
    n_computed: int


@dataclass(frozen=True)
class BlendRule:
    d: int
    graph_weight: float
    borrowed: float
    #: The power to which the components' deviations are raised. Above 1, it undoes some of their whitening.
    contrast: float


@dataclass(frozen=True)
class Rules:
    """The last four fields are measured in turn, and a rule uses only those that are known when it is needed."""

    settings: Settings
    n_nodes: int
    #: Of the scaling, the view and the neighbours.
    exactness: float = 0.0
    sparsity: float = 0.0
    explained: float = 1.0
    cohesion: float = 1.0

    @property
    def view(self) -> ViewRule:
        given = self.settings.n_linear
        denoising = log_ramp(self.n_nodes, ROWS_TO_DENOISE)
        least = round(_between((MIN_LINEAR, MIN_DENOISED), denoising * (1 - self._plenty)))
        least = max(least, self.settings.n_components * 3 // 2)
        most = max(least, min(MAX_LINEAR, int(1.5 * math.sqrt(self.n_nodes))), given or 0)
        return ViewRule(
            centred=self.settings.metric != "cosine",
            standardization=(1 - self._plenty) * (1 - self.exactness),
            whiten=self.whiten,
            noise_share=NOISE_SHARE * denoising,
            n_least=given or least,
            n_most=given or most,
            n_computed=most,
        )

    @property
    def whiten(self) -> float:
        if self.settings.whiten is not None:
            return self.settings.whiten
        return round(_between(WHITENINGS, self._plenty) * max(self.exactness, min(1, self.n_nodes / ROWS_TO_WHITEN)), 3)

    @property
    def approximate(self) -> bool:
        if self.settings.neighbors == "auto":
            return self.n_nodes > MAX_EXACT_NODES
        return self.settings.neighbors == "approximate"

    @property
    def links(self) -> LinkRule:
        return link_rule(self.settings).among(self.n_nodes)

    def n_neighbors(self, widest: LinkRule | None) -> int:
        """Enough to link a row, and to place it without itself."""
        return max(PLACED_AMONG + 2, (widest or self.links).list_length)

    @property
    def one_sided(self) -> float:
        return _between(ONE_SIDED_SHARES, self._crowding)

    def dimensions(self, n_linear: int) -> int:
        """Of skip-gram's vectors."""
        d = self.settings.n_components
        only_a_start = self.smoothing >= MUCH_SMOOTHING and d <= STARTING_DIMENSIONS
        usual = round(_between(GRAPH_DIMENSIONS, log_ramp(self.n_nodes, ROWS_TO_PACK)))
        return max(STARTING_DIMENSIONS if only_a_start else usual, d - n_linear)

    @property
    def smoothing(self) -> int:
        given = self.settings.smoothing
        return round(_between(SMOOTHINGS, self._dominance)) if given is None else given

    @property
    def graph_weight(self) -> float:
        if self.settings.graph_weight is not None:
            return self.settings.graph_weight
        return round(_between((GRAPH_WEIGHTS[0] * self.trust, GRAPH_WEIGHTS[1]), self._dominance), 3)

    @property
    def blend(self) -> BlendRule:
        """Whitening serves the graph. As far as that is not used, the strong components come first again."""
        use = min(1, self.graph_weight / GRAPH_WEIGHTS[0])
        whiten = min(self.whiten, WHITENINGS[0])
        contrast = (1 - whiten * max(use, self.exactness)) / (1 - whiten)
        return BlendRule(self.settings.n_components, self.graph_weight, BORROWED * use, contrast)

    @property
    def trust(self) -> float:
        """From 0 to 1: how much the graph is likely to add to the components."""
        cohesions = [_between(ends, self._crowding) for ends in zip(COHESIONS, CROWDED_COHESIONS, strict=True)]
        return ramp(self.cohesion, cohesions) * min(1, self.n_nodes / ROWS_TO_LINK) * (1 - self.exactness)

    def resolved(self, scaling: str, n_linear: int) -> Settings:
        """The settings, with every choice filled in."""
        links = link_rule(self.settings)
        return self.settings.replace(
            k=links.k,
            tau=links.tau,
            neighbors="approximate" if self.approximate else "exact",
            scaling=scaling,
            n_linear=n_linear,
            whiten=self.whiten,
            graph_weight=self.graph_weight,
            smoothing=self.smoothing,
        )

    @property
    def _plenty(self) -> float:
        """Counts of words or genes vary in too many directions for any number of rows to be plenty."""
        return log_ramp(self.n_nodes, CROWDED_ROWS) * (1 - self.sparsity)

    @property
    def _crowding(self) -> float:
        """From 0 to 1: how densely the rows cover their space, so that the graph knows more than any projection."""
        return self._plenty * ramp(self.explained, CROWDED_VARIANCE)

    @property
    def _dominance(self) -> float:
        """From 0 to 1: how far the graph should rule, because rows are many or too few features hold a projection."""
        return max(self._crowding * self.trust, 1 - ramp(self.settings.n_components, FEW_FEATURES))


def ramp(value: float, ends: Sequence[float]) -> float:
    """0 up to the first of two `ends`, 1 from the second, and a straight line between them."""
    return float(min(max((value - ends[0]) / (ends[1] - ends[0]), 0), 1))


def log_ramp(value: float, ends: Sequence[float]) -> float:
    return ramp(math.log(value), [math.log(end) for end in ends])


def _between(ends: tuple[float, float], share: float) -> float:
    return (1 - share) * ends[0] + share * ends[1]
