"""node2vec for a graph that the user brings."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from featurenet_dist import pipeline
from featurenet_dist.errors import InputError, require_library
from featurenet_dist.estimator import settings_of
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.networks import as_network
from featurenet_dist.settings import GRAPH_DEFAULTS, Settings
from featurenet_dist.steps.node2vec import Walks
from featurenet_dist.walks import walk_tables
from featurenet_dist.walks.tables import ENDED


class Node2Vec(ClassNamePrefixFeaturesOutMixin, BaseEstimator):
    """A vector for each node of a graph, by biased random walks and skip-gram.

    A self-link is a step that stays. A repeated link counts once, with its largest weight, and a weight of 0 is no
    link. A walk ends at a node that no link leaves. A node without any link gets a vector of zeros.

    Parameters
    ----------
    n_components : int, default=128
        The length of each vector.
    p, q : float, default=1
        The return and in-out parameters. A low `p` keeps a walk near its start, and a low `q` sends it outward.
    n_walks, walk_length, window : int, default=160, 20, 5
        The walks from each node, the nodes in each walk, and skip-gram's reach on each side.
    negative : int, default=5
        Negatives for each pair of nearby nodes.
    ns_exponent : float, default=0.75
        Negatives are drawn in proportion to their visits to this power, so 0 draws them evenly.
    epochs : int, default=1
        Passes over the same walks. More walks cost the same, and teach more.
    directed : bool, optional
        Whether walks follow the links' directions. By default they do for a directed NetworkX or igraph graph and for
        a matrix that is not symmetric, but not for an edge table.
    weight : str or None, default="auto"
        The column or attribute that holds the weights. "auto" takes the one called weight, or a table's only other
        numeric column. None gives every link the weight 1.
    trainer, random_state, engine, n_jobs, memory, dask, ray
        As for `FeatureNet`.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_nodes, n_components)
        float32 vectors: the principal components of skip-gram's input and output vectors, strongest first.
    nodes_ : ndarray of shape (n_nodes,)
        The name of each row. They are in a matrix's or a graph's own order, and sorted for an edge table.
    graph_ : sparse CSR array of shape (n_nodes, n_nodes)
        The weights that were walked, from row to column.
    settings_ : Settings
        The settings, with the seed that was used.

    References
    ----------
    Grover and Leskovec, "node2vec: Scalable Feature Learning for Networks", KDD 2016.

    Examples
    --------
    >>> model = Node2Vec(8).fit([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")])
    >>> model.nodes_.tolist(), model.embedding_.shape
    (['a', 'b', 'c', 'd'], (4, 8))
    """

    def __init__(
        self,
        n_components: int = GRAPH_DEFAULTS["n_components"],
        *,
        p: float = Settings.p,
        q: float = Settings.q,
        n_walks: int = GRAPH_DEFAULTS["n_walks"],
        walk_length: int = GRAPH_DEFAULTS["walk_length"],
        window: int = GRAPH_DEFAULTS["window"],
        negative: int = Settings.negative,
        ns_exponent: float = Settings.ns_exponent,
        epochs: int = Settings.epochs,
        directed: bool | None = None,
        weight: str | None = "auto",
        trainer: str = Settings.trainer,
        random_state: Any = Settings.random_state,
        engine: str = Settings.engine,
        n_jobs: int | None = Settings.n_jobs,
        memory: str | int | None = None,
        dask: Any = None,
        ray: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.p = p
        self.q = q
        self.n_walks = n_walks
        self.walk_length = walk_length
        self.window = window
        self.negative = negative
        self.ns_exponent = ns_exponent
        self.epochs = epochs
        self.directed = directed
        self.weight = weight
        self.trainer = trainer
        self.random_state = random_state
        self.engine = engine
        self.n_jobs = n_jobs
        self.memory = memory
        self.dask = dask
        self.ray = ray

    def fit(self, X: Any, y: Any = None, *, run: Any = None) -> Self:
        """Walk a graph and train on the walks.

        Parameters
        ----------
        X : graph
            A SciPy, NumPy or pandas matrix of shape (n_nodes, n_nodes); a table or list of tuples with a source, a
            target and perhaps a weight for each link; a NetworkX or igraph graph; or what `io.read_edge_list` returns.
        y : ignored
        run : str or path, optional
            A zarr location that keeps the work, so that the same call resumes it.

        Returns
        -------
        self
        """
        params = {name: value for name, value in self.get_params().items() if name not in ("directed", "weight")}
        settings = settings_of(params | {"recipe": "node2vec"})
        network = as_network(X, self.directed, self.weight)
        names = [str(name) for name in network.names] if run else None
        fitted = pipeline.fit(Dataset(network.adjacency, names), settings, run)
        self.embedding_, self.graph_, self.nodes_ = fitted.features, fitted.graph, network.names
        self.settings_, self._n_features_out = Settings(**settings.algorithm()), self.n_components
        self.n_features_in_ = len(network.names)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, run: Any = None) -> np.ndarray:
        """Fit as `fit` does, and return a copy of `embedding_`, of shape (n_nodes, n_components)."""
        return self.fit(X, run=run).embedding_.copy()

    def vectors_of(self, nodes: Iterable[Any]) -> np.ndarray:
        """Look nodes up by name.

        Parameters
        ----------
        nodes : iterable of n names

        Returns
        -------
        ndarray of shape (n, n_components)
        """
        check_is_fitted(self)
        row_of = {name: row for row, name in enumerate(self.nodes_.tolist())}
        try:
            return self.embedding_[[row_of[name] for name in nodes]]
        except KeyError as error:
            raise InputError(f"The graph has no node {error}. Its names are like {self.nodes_[0]!r}.") from None

    def walks(self, names: bool = False) -> Any:
        """The very walks that the vectors were trained on. They are not kept, but made again from the seed.

        Parameters
        ----------
        names : bool, default=False
            Return a list of the nodes' names for each walk, as gensim takes sentences.

        Returns
        -------
        ndarray of shape (n_nodes × n_walks, walk_length), or list of lists
            Each entry is a row of `embedding_`. A walk that met a dead end is padded with -1.
        """
        check_is_fitted(self)
        planned = Walks.of(self.settings_, len(self.nodes_))
        tables = planned.walker.with_starts(walk_tables(self.graph_))
        walks = planned.walker(tables, (0, len(planned)))
        return [self.nodes_[walk[walk != ENDED]].tolist() for walk in walks] if names else walks

    def to_gensim(self) -> Any:
        """The vectors as gensim's `KeyedVectors`, under the nodes' names as text."""
        check_is_fitted(self)
        require_library("gensim", "to_gensim", "Python 3.14", "Use embedding_ and nodes_, or an older Python.")
        from gensim.models import KeyedVectors

        keyed = KeyedVectors(self.embedding_.shape[1])
        keyed.add_vectors([str(name) for name in self.nodes_], self.embedding_)
        return keyed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags
