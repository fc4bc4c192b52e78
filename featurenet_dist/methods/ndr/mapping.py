"""The estimator: supports, their graph, the images of their centres, and a local map for each."""

from typing import Any, Self

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.sparse.csgraph import connected_components, csgraph_from_dense, dijkstra
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_scalar

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.methods.base import LeadingComponents, Reducer
from featurenet_dist.methods.ndr.layout import place_among, place_together
from featurenet_dist.methods.ndr.supports import Support, anneal_centres
from featurenet_dist.progress import log

PCA_COMPONENTS = 50
LEAST_ROWS_PER_SUPPORT = 5
MOST_SAMPLED_ROWS = 10_000
LINKING_NEIGHBOURS = 5


class NDRMapping(Reducer):
    """Unrolls a curved sheet of data, and maps new rows without keeping the training rows.

    At most `n_supports` overlapping boxes cover the leading 50 principal components. Shortest paths between their
    centres fix the centres' `images_`, and a row is placed by its distances from the centres around it.
    `pieces_` numbers the connected piece of each support; pieces are laid side by side.
    """

    def __init__(self, n_components: int = 2, n_supports: int = 60, random_state: int = 0) -> None:
        self.n_components = n_components
        self.n_supports = n_supports
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        check_scalar(self.n_components, "n_components", int, min_val=1)
        check_scalar(self.n_supports, "n_supports", int, min_val=1)
        X = self._training_rows(X)
        self.components_ = LeadingComponents(X, max(PCA_COMPONENTS, self.n_components), self.random_state)
        X = self.components_(X)
        with serial_blas():
            rng = np.random.default_rng(self.random_state)
            sample = X[rng.permutation(len(X))[:MOST_SAMPLED_ROWS]]
            count = max(1, min(self.n_supports, len(X) // LEAST_ROWS_PER_SUPPORT))
            self.supports_ = self._find_supports(X, anneal_centres(sample, count, rng))
            self.centres_ = np.array([support.centre for support in self.supports_])
            self.links_ = self._link_supports(X, sample)
            self._lay_out_centres(reach=cdist(X, self.centres_).min(axis=1).max())
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        X = self._new_rows(X)
        X = self.components_(X)
        features = np.empty((len(X), self.n_components))
        with serial_blas():
            firing, distances = self._firing(X), cdist(X, self.centres_)
            outside = ~np.any(firing, axis=1)
            homes = np.where(firing | outside[:, None], distances, np.inf).argmin(axis=1)
            for home in np.unique(homes):
                rows = homes == home
                features[rows] = self._map_locally(home, X[rows], distances[rows])
        if outside.any():
            log.warning("NDR: %d of %d rows lie in no support, and use the nearest one.", outside.sum(), len(X))
        return features * self.components_.unit

    def covers(self, X: Any) -> np.ndarray:
        """Whether each row lies in some support. The features of the others are extrapolated."""
        X = self._new_rows(X)
        return np.any(self._firing(self.components_(X)), axis=1)

    def _find_supports(self, X: np.ndarray, centres: np.ndarray) -> list[Support]:
        homes = cdist(X, centres).argmin(axis=1)
        return [Support.around(X[homes == home], centres[home], max(self.n_components, 3)) for home in np.unique(homes)]

    def _link_supports(self, X: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Link supports that share a row, or that hold a row and one of its nearest rows.

        In many dimensions boxes almost never overlap, and the first rule alone would leave each one a piece.
        """
        firing = self._firing(X).astype(np.float32)
        links = firing.T @ firing > 0
        homes = cdist(sample, self.centres_).argmin(axis=1)
        search = NearestNeighbors(n_neighbors=min(LINKING_NEIGHBOURS, len(sample) - 1)).fit(sample)
        links[homes[:, None], homes[search.kneighbors(return_distance=False)]] = True
        return links | links.T

    def _firing(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([support.fires(X) for support in self.supports_])

    def _lay_out_centres(self, reach: float) -> None:
        graph = csgraph_from_dense(np.where(self.links_, cdist(self.centres_, self.centres_), np.inf), np.inf)
        geodesics = dijkstra(graph, directed=False)
        n_pieces, self.pieces_ = connected_components(graph, directed=False)
        if n_pieces > 1:
            log.warning("NDR: the data falls into %d pieces. Distances between pieces mean nothing.", n_pieces)
        self.images_, edge = np.empty((len(self.centres_), self.n_components)), 0.0
        for piece in range(n_pieces):
            inside = self.pieces_ == piece
            images = place_together(geodesics[np.ix_(inside, inside)], self.n_components)
            images[:, 0] += edge - images[:, 0].min()
            # Rows lie up to `reach` from their centre, on both sides of the gap.
            self.images_[inside], edge = images, images[:, 0].max() + 3 * reach

    def _map_locally(self, home: int, X: np.ndarray, distances: np.ndarray) -> np.ndarray:
        support, near = self.supports_[home], self.links_[home]
        axes = support.axes[:, : self.n_components]
        axes = np.pad(axes, ((0, 0), (0, self.n_components - axes.shape[1])))
        anchors = self.images_[near] - self.images_[home]
        rotation = orthogonal_procrustes((self.centres_[near] - support.centre) @ axes, anchors)[0]
        offsets = (X - support.centre) @ axes @ rotation
        if len(anchors) > self.n_components:  # fewer distances do not fix a point
            offsets = place_among(offsets, anchors, distances[:, near])
        return self.images_[home] + offsets
