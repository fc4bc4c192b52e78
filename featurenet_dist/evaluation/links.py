"""Link prediction: hide some of a graph's links, embed the rest, and tell the hidden ones from unlinked pairs."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from featurenet_dist import pipeline
from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.logistic import fit_margins
from featurenet_dist.io.networks import as_network
from featurenet_dist.settings import GRAPH_DEFAULTS, Settings, setting_name

HELD_OUT_SHARE, FEWEST_LINKS, MOST_LINKS = 0.2, 10, 20_000
LINK_C = 0.1


@dataclass(frozen=True)
class LinkScore:
    """Areas under the ROC curve, where 0.5 is chance, for hidden links against as many unlinked pairs."""

    auc: float
    average_precision: float
    #: Two rules that need no vectors: shared neighbours, weighted to the rare ones, and the product of the degrees.
    adamic_adar_auc: float
    degree_auc: float
    n_held_out: int
    n_links: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        return (
            f"auc                {self.auc:.3f}  (shared neighbours score {self.adamic_adar_auc:.3f}, "
            f"and degrees {self.degree_auc:.3f})\n"
            f"average_precision  {self.average_precision:.3f}\n"
            f"{self.n_held_out} of {self.n_links} links were hidden, and told from as many unlinked pairs."
        )


@dataclass(frozen=True)
class HeldOutLinks:
    #: The graph without the hidden links.
    remaining: sp.csr_array
    #: (pairs, 2): hidden links, and as many pairs that the whole graph does not link.
    pairs: np.ndarray
    is_link: np.ndarray
    n_links: int

    def features(self, vectors: np.ndarray) -> np.ndarray:
        """The paper's Hadamard product of each pair's vectors."""
        return vectors[self.pairs[:, 0]] * vectors[self.pairs[:, 1]]


def hold_out_links(adjacency: sp.csr_array, share: float, seed: int) -> HeldOutLinks:
    """A pair loses both its directions. A random spanning forest stays, so that no node is cut off."""
    if not 0 < share < 1:
        raise InputError(f"The share of links to hide must be between 0 and 1, not {share}.")
    n, generator = adjacency.shape[0], np.random.default_rng(seed)
    linked = sp.triu(adjacency.maximum(adjacency.T), k=1, format="csr").tocoo()
    keys = linked.row.astype(np.int64) * n + linked.col
    ranks = generator.permutation(len(keys)) + 1.0
    in_forest = minimum_spanning_tree(sp.csr_array((ranks, linked.coords), shape=(n, n))).data
    spare = np.flatnonzero(~np.isin(ranks, in_forest))
    count = min(round(share * len(keys)), len(spare), MOST_LINKS, n * (n - 1) // 2 - len(keys))
    if count < FEWEST_LINKS:
        raise InputError(
            f"Only {count} of the graph's {len(keys)} links can be hidden, and scoring takes {FEWEST_LINKS}. It needs "
            "links that no node depends on to stay connected, and as many unlinked pairs."
        )
    hidden = generator.choice(keys[spare], count, replace=False)
    pairs = np.column_stack(np.divmod(np.r_[hidden, _unlinked(n, keys, count, generator)], n))
    mask = sp.csr_array((np.ones(count, bool), tuple(pairs[:count].T)), shape=(n, n))
    remaining = sp.csr_array(adjacency - adjacency.multiply(mask + mask.T))
    return HeldOutLinks(remaining, pairs, np.repeat([1, 0], count), len(keys))


def _unlinked(n: int, links: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Keys of random pairs that are not among the sorted `links`, found by rank, so a dense graph takes no longer."""
    row_starts = np.r_[0, np.cumsum(np.arange(n - 1, 0, -1))]
    rows, columns = np.divmod(links, n)
    taken = row_starts[rows] + columns - rows - 1
    ranks = generator.choice(row_starts[-1] - len(links), count, replace=False)
    places = ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, "right")
    rows = np.searchsorted(row_starts, places, "right") - 1
    return rows * n + rows + 1 + places - row_starts[rows]


def evaluate_links(
    graph: Any, *, share: float = HELD_OUT_SHARE, directed: bool | None = None, weight: Any = "auto", **settings: Any
) -> LinkScore:
    """Score how well a graph's vectors predict links that their walks never saw.

    A logistic regression on the products of the two nodes' vectors learns from half of the hidden links and unlinked
    pairs, and is scored on the other half, and then the other way round.

    Parameters
    ----------
    graph : matrix, edge table, or NetworkX or igraph graph
    share : float, default=0.2
        Of the links to hide, up to 20,000. Fewer are hidden if a node would otherwise be cut off.
    directed, weight, **settings
        As for `Node2Vec`. The score asks whether two nodes are linked, in either direction.

    Returns
    -------
    LinkScore
    """
    from sklearn.metrics import average_precision_score, roc_auc_score

    chosen = Settings(**GRAPH_DEFAULTS | {setting_name(name): value for name, value in settings.items()})
    held = hold_out_links(as_network(graph, directed, weight).adjacency, share, chosen.random_state)
    features, truth = held.features(pipeline.fit(held.remaining, chosen).features), held.is_link
    margins, even = np.empty(len(truth)), np.arange(len(truth)) % 2 == 0
    with serial_blas():
        for test in (even, ~even):
            margins[test] = fit_margins(features[~test], truth[~test], features[test], [LINK_C], 2)[0, :, 1]
    auc, shared, degrees = (float(roc_auc_score(truth, scores)) for scores in (margins, *_simple_rules(held)))
    return LinkScore(
        auc, float(average_precision_score(truth, margins)), shared, degrees, len(truth) // 2, held.n_links
    )


def _simple_rules(held: HeldOutLinks) -> tuple[np.ndarray, np.ndarray]:
    neighbours = (held.remaining + held.remaining.T).astype(bool)
    degrees = np.diff(neighbours.indptr).astype(float)
    rarity = 1 / np.log(np.maximum(degrees, 2))
    batches = np.array_split(held.pairs, -(-len(held.pairs) // 512))  # a hub's row is copied for each of its pairs
    shared = [neighbours[pairs[:, 0]].multiply(neighbours[pairs[:, 1]]) @ rarity for pairs in batches]
    return np.concatenate(shared), degrees[held.pairs].prod(axis=1)
